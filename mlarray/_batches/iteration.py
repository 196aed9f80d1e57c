"""Streaming rows to a device, one batch ahead of the caller."""

import operator
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from contextvars import copy_context
from functools import partial
from importlib import import_module
from typing import Any

from mlarray._array.array import MLArray, wrap
from mlarray._backends.base import Backend
from mlarray._convert.engine import Source
from mlarray._convert.faults import BadValueError
from mlarray._core.device import DeviceLike, backend_of
from mlarray._core.dtypes import DType, DTypeRequest, choose, with_missing
from mlarray._core.layout import ORDERS, check_order
from mlarray._interop.ingest import convert_input, place, read, shape_of
from mlarray._interop.registry import PROTOCOLS, library_of
from mlarray._memory.view import View


def iter_batches(
    data: Any,
    batch_size: int,
    *,
    dtype: DTypeRequest = None,
    order: str | None = None,
    device: DeviceLike | None = None,
) -> "Batches":
    """Yield MLArrays of consecutive rows, converting the next while the caller uses this one.

    All batches have one dtype, and one that the caller keeps is never overwritten. Leaving the
    loop early stops the work. The result has a length, and can be iterated again, unless `data`
    is a stream.

    Parameters
    ----------
    data : array, memmap, frame or Arrow stream
        It may be larger than the device's memory. A stream cannot say whether nulls will come,
        so its nullable integer columns become float64 unless `dtype` is given.
    batch_size : int
        The rows in every batch but the last.
    dtype, order, device
        As for `MLArray`. A batch that needs no conversion is a view of `data`.

    Examples
    --------
    >>> [batch.tolist() for batch in iter_batches([1, 2, 3], 2, dtype="float32")]
    [[1.0, 2.0], [3.0]]
    """
    if operator.index(batch_size) < 1:
        raise ValueError(f"batch_size must be at least 1; got {batch_size}.")
    check_order(order, ORDERS)
    is_stream = library_of(type(data)) is PROTOCOLS and hasattr(data, "__arrow_c_stream__")
    backend = None if device is None else backend_of(device)
    kind = _StreamBatches if is_stream else _SizedBatches
    return kind(data, operator.index(batch_size), dtype, order, backend)


class Batches:
    """What `iter_batches` returns."""

    def __init__(
        self, data: Any, size: int, dtype: Any, order: str | None, backend: Backend | None
    ) -> None:
        self._data, self._size, self._order = data, size, order
        source, found = self._open(dtype)
        self._backend = backend or place(data, source)
        self._dtype = choose(found, dtype, self._backend.dtypes)

    def _open(self, dtype: Any) -> tuple[Source, DType]:
        """Return the data or a sample of it, and the dtype that the whole would take."""
        raise NotImplementedError

    def _parts(self) -> Iterator[tuple[Any, Source]]:
        """Yield each batch's source, after the object that it was read from."""
        raise NotImplementedError

    def __iter__(self) -> Iterator[MLArray]:
        from concurrent.futures import ThreadPoolExecutor  # slow to import

        worker = ThreadPoolExecutor(1, thread_name_prefix="mlarray-batches")
        queued = []
        try:
            for number, task in enumerate(self._tasks()):
                queued.append(worker.submit(copy_context().run, self._run, task, number))
                if number:
                    yield queued.pop(0).result()
            if queued:
                yield queued.pop().result()
        finally:
            queued.clear()
            worker.shutdown(cancel_futures=True)

    def _tasks(self) -> Iterator[Callable[[], View]]:
        """Read on the caller's thread, to which a stream may be tied, and yield what is left."""
        try:
            for origin, source in self._parts():
                yield partial(
                    convert_input, origin, source, self._dtype, self._order, self._backend
                )
        except Exception as error:
            yield partial(_fail, error)  # in its turn, after the batch that was read before it

    def _run(self, task: Callable[[], View], number: int) -> MLArray:
        backend = self._backend
        beside = nullcontext if backend.is_host else backend.side_stream
        try:
            with backend.activate(), beside():
                return wrap(task(), self._order)
        except BadValueError as error:
            error.first_row = number * self._size
            raise


def _fail(error: Exception) -> View:
    raise error


class _SizedBatches(Batches):
    def _open(self, dtype: Any) -> tuple[Source, DType]:
        self._source = source = read(self._data, dtype)
        if not shape_of(source):
            raise ValueError("A single value has no rows to batch. Pass an array or a frame.")
        return source, source.array.dtype if isinstance(source, View) else source.dtype

    def __len__(self) -> int:
        return -(-shape_of(self._source)[0] // self._size)

    def _parts(self) -> Iterator[tuple[Any, Source]]:
        source, shape = self._source, shape_of(self._source)
        for start in range(0, shape[0], self._size):
            rows = (slice(start, start + self._size), *[slice(None)] * (len(shape) - 1))
            part = (
                source.follow(operator.itemgetter(rows))
                if isinstance(source, View)
                else source[rows]
            )
            yield self._data, part


class _StreamBatches(Batches):
    def _open(self, dtype: Any) -> tuple[Source, DType]:
        self._reader = import_module("pyarrow").RecordBatchReader.from_stream(self._data)
        self._spent = False
        sample = read(self._reader.schema.empty_table(), dtype)
        found = sample.array.dtype if isinstance(sample, View) else sample.dtype
        nullable = any(field.nullable for field in self._reader.schema)
        return sample, with_missing(found) if nullable else found

    def _parts(self) -> Iterator[tuple[Any, Source]]:
        if self._spent:
            raise RuntimeError("A stream can be read only once. Open it again for another pass.")
        self._spent = True
        first = None
        for number, table in enumerate(self._tables()):
            source = read(table, self._dtype)
            row = shape_of(source)[1:]
            if first not in (None, row):
                raise ValueError(
                    f"Rows have shape {row} from row {number * self._size}, but {first} before "
                    "it. Give all lists in a column one length."
                )
            first = row
            yield table, source

    def _tables(self) -> Iterator[Any]:
        """Regroup the stream's record batches, without copying them."""
        to_table = import_module("pyarrow").Table.from_batches
        held: list[Any] = []
        rows = 0
        for batch in self._reader:
            while rows + len(batch) >= self._size:
                yield to_table([*held, batch[: self._size - rows]])
                batch, held, rows = batch[self._size - rows :], [], 0
            if len(batch):
                held.append(batch)
                rows += len(batch)
        if held:
            yield to_table(held)
