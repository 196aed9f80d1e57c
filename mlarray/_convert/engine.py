"""The engine's entry points: `convert` plans and makes an array, `copy_into` fills one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from mlarray._backends.base import Backend, asynchronous
from mlarray._backends.host import HOST
from mlarray._convert import staging, trace
from mlarray._convert.cast import cast_anew
from mlarray._convert.deferred import Deferred, Piece
from mlarray._convert.faults import first_fault
from mlarray._convert.tiles import SMALL, copy_host, scan_host
from mlarray._core.dtypes import DType, choose
from mlarray._core.layout import axes_by_stride, axes_of, nearest_order, slabs
from mlarray._core.rules import EXACT, applicable, rules_for
from mlarray._memory.view import View, allocate, host_view, on_device

Source: TypeAlias = View | Deferred

_SEARCH_SIZE = 1 << 18


class PrivateCopy(View):
    """A private copy that reading a foreign object had to make, and that need not be made again."""

    __slots__ = ("reason",)

    reason: str

    @staticmethod
    def made_by(make: Callable[[], View], reason: str) -> PrivateCopy:
        started = trace.start()
        view = make()
        trace.record(view.backend, view, reason, started)
        fresh = PrivateCopy(view.array, view.backend, None, view.readonly, view.allocation)
        fresh.reason = reason
        return fresh


def convert(
    source: Source,
    dtype: Any = None,
    order: str | None = None,
    backend: Backend | None = None,
    copy: bool | None = None,
    rules: int = EXACT,
    reason: str = "",
) -> View:
    """Return `source` with a dtype, order and backend, sharing its memory or copying it once.

    Parameters
    ----------
    dtype : dtype, tuple of dtypes or None
    order : {"C", "F", "A", None}
        "A" takes either of C and F. None takes any strides, and a copy keeps the axis order.
    backend : Backend, optional
        By default the source's own.
    copy : bool, optional
        True always copies, and False raises rather than copy.
    rules : int
        What the values must obey, whether or not they are copied. With EXACT, integers may
        round only if `dtype` is a single dtype.
    reason : str
        A cause for copying that only the caller knows. It forces a copy.
    """
    if not isinstance(source, View):
        return _assemble(source, dtype, order, backend or HOST, copy, rules)
    array, home = source.array, source.backend
    backend = backend or home
    found = array.dtype
    dtype, casts, rules, needed = _plan(found, dtype, backend.dtypes, rules)
    if type(source) is PrivateCopy:
        if copy is False:
            raise _refusal(source.reason)
        source, copy = source.derive(array), None
    if not (casts or copy or reason) and backend is home and _suits(source, order):
        if needed and not (scan_host(array, needed) if home.is_host else _scan(source, needed)):
            raise first_fault(_pieces(source), dtype, rules)
        return source
    if copy is False:
        raise _refusal(_explain(source, dtype, order, backend, reason))

    started = trace.start()
    wanted = nearest_order(array.shape, array.strides) if order == "A" else order
    if backend.is_host and home.is_host and array.nbytes < SMALL:
        copied = cast_anew(array, dtype, wanted or "K", needed)
        if copied is None:
            raise first_fault(_pieces(source), dtype, rules)
        result = host_view(copied)
    else:
        axes = axes_of(wanted, array.ndim) if wanted else axis_order(array)
        result = allocate(backend, array.shape, dtype, axes)
        if not execute(result, source, rules):
            del result  # a traceback would hold it
            raise first_fault(_pieces(source), dtype, rules)
    if started is not None:
        trace.record(home, result, _explain(source, dtype, order, backend, reason), started)
    return result


def copy_into(target: View, source: View, reason: str) -> None:
    """Copy, with NumPy's unsafe casting, between arrays of one shape that do not overlap."""
    started = trace.start()
    execute(target, source, 0)
    trace.record(source.backend, target, reason, started)


def fill(target: View, value: Any) -> None:
    """Set every element to `value`, a 0-d NumPy array of the target's dtype."""
    array, backend = target.array, target.backend
    if backend.is_host:
        copy_host(array, np.broadcast_to(value, array.shape) if array.nbytes >= SMALL else value, 0)
    elif array.size:
        with on_device(backend, target):
            backend.fill(array, value)


@lru_cache(maxsize=1024)
def _plan(
    found: DType, request: Any, available: frozenset[DType], rules: int
) -> tuple[DType, bool, int, int]:
    """Return the dtype to hold, whether it differs, the rules, and those that could be broken."""
    dtype, rules = choose(found, request, available), rules_for(request, rules)
    return dtype, dtype != found, rules, applicable(rules, found, dtype)


def _scan(view: View, rules: int) -> bool:
    backend = asynchronous(view.backend)
    with on_device(backend, view):
        return not view.array.size or backend.obeys(view.array, view.array.dtype, rules)


def _suits(view: View, order: str | None) -> bool:
    flags = view.array.flags
    if view.backend.is_host and not flags.aligned:
        return False
    return (
        order is None
        or (order != "F" and flags.c_contiguous)
        or (order != "C" and flags.f_contiguous)
    )


def axis_order(array: Any) -> Sequence[int]:
    """Return the axes, slowest first, of a copy that keeps `array`'s layout."""
    if array.flags.c_contiguous or array.flags.f_contiguous:
        return axes_of("C" if array.flags.c_contiguous else "F", array.ndim)
    if 0 in array.strides:
        return axes_of(nearest_order(array.shape, array.strides), array.ndim)
    return axes_by_stride(array.strides)


def execute(target: View, source: View, rules: int) -> bool:
    """Copy between any two devices, untraced, and say whether the values obey `rules`."""
    into, array = target.array, source.array
    backend = target.backend
    if not array.size:
        return True
    if backend is not source.backend:
        if source.backend.is_host:
            return staging.upload(target, array, rules)
        if backend.is_host:
            return staging.download(into, source, rules)
        return staging.relay(target, source, rules)
    rules = applicable(rules, array.dtype, into.dtype)
    if backend.is_host:
        return copy_host(into, array, rules)
    with on_device(backend, target, source):
        return backend.convert(into, array, rules)


def _assemble(
    source: Deferred,
    dtype: Any,
    order: str | None,
    backend: Backend,
    copy: bool | None,
    rules: int,
) -> View:
    if copy is False:
        raise _refusal(source.reason)
    started = trace.start()
    dtype, rules = choose(source.dtype, dtype, backend.dtypes), rules_for(dtype, rules)
    axes = axes_of(order if order in ("C", "F") else source.order, len(source.shape))
    result = allocate(backend, source.shape, dtype, axes)
    if result.array.size and not (
        source.write(result.array, rules)
        if backend.is_host
        else staging.upload(result, source, rules)
    ):
        del result  # a traceback would hold it
        error = first_fault(source.pieces(), dtype, rules)
        error.column = source.column_at(error.position)
        raise error
    trace.record(HOST, result, source.reason, started)
    return result


def _pieces(view: View) -> Iterator[Piece]:
    array = view.array
    for region in slabs(array.shape, range(array.ndim), _SEARCH_SIZE):
        values = array[*region, ...]
        if not view.backend.is_host:
            part, values = view.derive(values), np.empty(values.shape, values.dtype)
            staging.download(values, part, 0)
        yield tuple(cut.start for cut in region), values, None


def _explain(source: View, dtype: DType, order: str | None, backend: Backend, reason: str) -> str:
    found = source.array.dtype
    causes = [reason] if reason else []
    if backend is not source.backend:
        causes.append(f"{source.backend.device} to {backend.device}")
    if found.name != dtype.name:
        causes.append(f"{found.name} to {dtype.name}")
    if not found.isnative:
        causes.append("to native byte order")
    if not _suits(source, None):
        causes.append("unaligned")
    elif not _suits(source, order):
        causes.append("to contiguous memory" if order == "A" else f"to {order} order")
    return ", ".join(causes) or "copy requested"


def _refusal(reason: str) -> ValueError:
    return ValueError(f"A copy is needed ({reason}), but copy=False. Pass copy=None to allow it.")
