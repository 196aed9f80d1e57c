"""Binding an expression to its arrays and its output."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from mlarray._array.array import MLArray
from mlarray._backends.base import Native
from mlarray._backends.host import HOST
from mlarray._namespace.creation import zeros_like
from mlarray._operations.dispatch import same_backend
from mlarray.stencil._compiled import Program, bind_cuda, bind_numba
from mlarray.stencil._expression import Expression, Term, bind

_MAX_COMPILED_TERMS = 256  # compiling more takes longer than most programs would gain
_OVERLAP_WORK: Any = 100_000  # an exact answer can take exponential time; past this, assume one


class Kernel:
    """An expression bound to its arrays, which it keeps alive. Call it to compute `out`.

    Only the interior is written: the cells whose every term lies inside the arrays.

    Parameters
    ----------
    expression : Expression
        Its fields have one shape, dtype and device.
    out : array, optional
        Like the fields, and overlapping no input. By default a zeroed array, made once.
    """

    def __init__(self, expression: Expression, out: Any = None) -> None:
        if not isinstance(expression, Expression):
            raise TypeError("A kernel needs an expression, such as u[-1] + u[1] for a field u.")
        self._expression, terms = expression, expression.terms
        model = terms[0].array
        self._returned = zeros_like(model) if out is None else out
        self.out: MLArray = bind(self._returned)
        self.out._view.check_writable()
        _check_arrays(terms, self.out)
        interior = _interior(terms, model.shape)
        _check_weights(terms, self.out[interior].shape)
        self._step: Callable[[], None] = partial(_by_slices, self.out, interior, terms)
        if len(terms) <= _MAX_COMPILED_TERMS:
            backend = model._view.backend
            if not backend.is_host and backend.runs_cuda_source:
                self._step = bind_cuda(Program(self.out, interior, terms), backend)
            elif backend.is_host and find_spec("numba"):
                self._step = bind_numba(Program(self.out, interior, terms))

    def __call__(self) -> Any:
        """Write the interior of `out` and return `out`. The first call compiles."""
        self._step()
        return self._returned

    def __reduce__(self) -> tuple[Any, ...]:
        # Bind again, or a deep copy's compiled step would still write to the original's arrays.
        return Kernel, (self._expression, self._returned)


def _check_arrays(terms: tuple[Term, ...], out: MLArray) -> None:
    inputs = {id(x): x for term in terms for x in (term.array, *term.multipliers, *term.divisors)}
    for array in inputs.values():
        same_backend(out._view.backend, array._view)
        if np.may_share_memory(_addresses(array), _addresses(out), _OVERLAP_WORK):
            raise ValueError(
                "out overlaps an input, so cells would read values that were already updated. "
                "Write to a second array, and swap the two between steps."
            )
    for array in (term.array for term in terms):
        if (array.shape, array.dtype) != (out.shape, out.dtype):
            raise ValueError(
                f"The fields and out must be alike, but one is {array.dtype} of shape "
                f"{array.shape} and another {out.dtype} of shape {out.shape}."
            )


def _addresses(x: MLArray) -> Native:
    """Return a NumPy array, never to be read, at `x`'s addresses on any device."""
    return HOST.array_at(x._view.address, x.shape, x.dtype, x.strides, None)


def _interior(terms: tuple[Term, ...], shape: tuple[int, ...]) -> tuple[slice, ...]:
    cuts = []
    for axis, offsets in enumerate(zip(*[term.offsets for term in terms])):
        before, after = -min(0, *offsets), max(0, *offsets)
        if before + after >= shape[axis]:
            raise ValueError(
                f"The stencil spans {before + after + 1} cells along axis {axis}, wider than the "
                f"array's {shape[axis]}. Use smaller offsets or a larger array."
            )
        cuts.append(slice(before, shape[axis] - after))
    return tuple(cuts)


def _check_weights(terms: tuple[Term, ...], shape: tuple[int, ...]) -> None:
    for weight in (weight for term in terms for weight in term.multipliers + term.divisors):
        if weight.size != 1 and weight.shape != shape:
            raise ValueError(
                f"A weight has one value, or one for each computed cell: shape {shape}, "
                f"not {weight.shape}. Slice it to the interior."
            )


def _by_slices(out: MLArray, interior: tuple[slice, ...], terms: tuple[Term, ...]) -> None:
    target = out[interior]
    for number, term in enumerate(terms):
        shifted = [slice(cut.start + by, cut.stop + by) for cut, by in zip(interior, term.offsets)]
        value = term.array[tuple(shifted)] * term.factor
        for weight in term.multipliers:
            value *= weight.reshape(()) if weight.size == 1 else weight
        for weight in term.divisors:
            value /= weight.reshape(()) if weight.size == 1 else weight
        if number:
            target += value
        else:
            target[...] = value
