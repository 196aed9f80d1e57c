"""Finding and describing the first bad value, once a pass has seen that there is one."""

from collections.abc import Iterable, Iterator

import numpy as np

from mlarray._convert.deferred import Piece
from mlarray._core.dtypes import DType
from mlarray._core.layout import Shape
from mlarray._core.rules import NO_NAN, violations

_IMPUTE = "Impute or drop the missing values first."
_MESSAGES = {
    "missing": "Input {name}contains NaN: a missing value{where}. " + _IMPUTE,
    "missing integer": "Input {name}contains a missing value{where}, which {dtype} cannot hold. "
    "Ask for a float dtype, or impute or drop the missing values first.",
    "nan": "Input {name}contains NaN{where}. " + _IMPUTE,
    "infinity": "Input {name}contains infinity{where}. Replace or drop such values first.",
    "negative": "Negative values in data: input {name}has one{where}. Shift or clip them first.",
    "imaginary": "Input {name}contains a complex value{where}, whose imaginary part {dtype} "
    "would lose. Take the real part first, or ask for a complex dtype.",
    "fraction": "Input {name}contains a fraction{where}, which {dtype} cannot hold. "
    "Round the values first, or ask for a float dtype.",
    "overflow": "Input {name}contains a value outside the range of {dtype}{where}. "
    "Ask for a dtype with a wider range, or rescale the values first.",
    "rounded": "Input {name}contains an integer{where} that {dtype} would round. To allow that, "
    "cast the data to floats first, or name that dtype, as in {option}='{dtype}'; otherwise "
    "subtract an offset.",
    "changed": "Input {name}changed while it was being converted. Convert it again.",
}


class BadValueError(ValueError):
    """A value breaks a rule. Callers that know more of the data add it to the message."""

    name = ""
    """The argument that held the data."""
    column: tuple[object, ...] = ()
    """The name of the value's column, if it has one."""
    first_row = 0
    """The row of the whole data set at which the converted part starts."""

    def __init__(self, problem: str, position: Shape, dtype: DType) -> None:
        self.problem, self.dtype = problem, dtype
        self.position = position

    def __setattr__(self, attribute: str, value: object) -> None:
        super().__setattr__(attribute, value)
        if attribute in ("position", "name", "column", "first_row"):
            self._compose()

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.problem, self.position, self.dtype), vars(self)

    def _compose(self) -> None:
        name = f"{self.name} " if self.name else ""
        option = "y_dtype" if self.name == "y" else "dtype"
        template = _MESSAGES[self.problem]
        self.args = (
            template.format(name=name, where=self._where(), dtype=self.dtype, option=option),
        )

    def _where(self) -> str:
        if not self.position:
            return ""
        row, *rest = self.position
        row += self.first_row
        if len(rest) > 1:
            return f" at position {(row, *rest)}"
        column = self.column or rest
        return f" at row {row}, column {column[0]!r}" if column else f" at row {row}"


def first_fault(pieces: Iterable[Piece], dtype: DType, rules: int) -> BadValueError:
    """Return the error for the first value, in C order, that breaks `rules` as `dtype`."""
    first: tuple[Shape, str] | None = None
    with np.errstate(all="ignore"):
        for piece in pieces:
            if first is None or piece[0] < first[0]:
                for fault in _faults(piece, dtype, rules):
                    if first is None or fault[0] < first[0]:
                        first = fault
    position, problem = first or ((), "changed")
    return BadValueError(problem, position, dtype)


def _faults(piece: Piece, dtype: DType, rules: int) -> Iterator[tuple[Shape, str]]:
    origin, values, missing = piece
    masks = list(violations(np, values, dtype, rules))
    if missing is not None:
        masks = [(problem, mask & ~missing) for problem, mask in masks]
        if dtype.kind not in "fc":
            masks.append(("missing integer", missing))
        elif rules & NO_NAN:
            masks.append(("missing", missing))
    for problem, mask in masks:
        if mask.any():
            within = np.unravel_index(mask.argmax(), mask.shape)
            yield tuple(start + int(step) for start, step in zip(origin, within)), problem
