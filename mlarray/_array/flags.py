"""An array's layout, in the form in which other libraries ask NumPy and CuPy for it."""

from dataclasses import dataclass

from mlarray._memory.view import View

_NAMES = {
    **dict.fromkeys(["C_CONTIGUOUS", "CONTIGUOUS", "C"], "c_contiguous"),
    **dict.fromkeys(["F_CONTIGUOUS", "FORTRAN", "F"], "f_contiguous"),
    **dict.fromkeys(["WRITEABLE", "W"], "writeable"),
    **dict.fromkeys(["ALIGNED", "A"], "aligned"),
}


@dataclass(frozen=True, slots=True)
class Flags:
    """Read these as attributes, or by NumPy's keys, such as ``flags["C_CONTIGUOUS"]``."""

    c_contiguous: bool
    f_contiguous: bool
    writeable: bool
    aligned: bool

    def __getitem__(self, key: str) -> bool:
        if key not in _NAMES:
            raise KeyError(f"Unknown flag {key!r}. Use one of: {', '.join(_NAMES)}.")
        return bool(getattr(self, _NAMES[key]))


def flags_of(view: View) -> Flags:
    array = view.array
    if view.backend.is_host:
        aligned = array.flags.aligned
    else:
        aligned = not any(n % array.dtype.alignment for n in (view.address, *array.strides))
    return Flags(array.flags.c_contiguous, array.flags.f_contiguous, not view.readonly, aligned)
