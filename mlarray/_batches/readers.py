"""Reading data a chunk at a time, in its own library's type."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, zip_longest
from typing import Any, TypeAlias

import numpy as np

from mlarray._interop.library import imported
from mlarray._interop.registry import library_of
from mlarray._sparse.matrix import is_sparse

Chunk: TypeAlias = tuple[int, Any]
"""Where some consecutive rows start in the whole data, and an array or frame of them."""

_RUNS_IN_BLOCK = 8
_OPEN_GROUPS = 4


class Reader(ABC):
    """A way to go through some data."""

    samples: Sequence[Any]
    """Chunks that show the columns and the dtypes."""
    length: int | None = None
    """The number of rows, if it is known."""
    may_have_nulls = False
    """Whether chunks other than the samples may have missing values."""
    suits_any_thread = False
    """Whether another thread may read it. The caller's file or stream may be tied to theirs."""

    @abstractmethod
    def chunks(
        self, rows: int, names: Sequence[Any] | None, rng: np.random.Generator | None
    ) -> Iterator[Chunk]:
        """Yield all the data, where it can choose in chunks of about `rows`.

        Only the columns `names` are needed. With `rng`, the chunks come in a random order if they
        can, and are smaller, so that a block mixes several parts of the data.
        """


class InMemory(Reader):
    def __init__(self, data: object) -> None:
        self.samples = [data]

    def chunks(
        self, rows: int, names: Sequence[Any] | None, rng: np.random.Generator | None
    ) -> Iterator[Chunk]:
        yield 0, self.samples[0]


class Sliced(Reader):
    """A memmap, an HDF5 or zarr array, or anything else that loads the rows in a slice."""

    length: int

    def __init__(self, data: Any) -> None:
        self._data, self.length = data, int(data.shape[0])
        self.samples = [data[0 : min(self.length, 1)]]
        is_masked = isinstance(self.samples[0], np.ma.MaskedArray)
        self.may_have_nulls = is_masked or not hasattr(data, "dtype")

    def chunks(
        self, rows: int, names: Sequence[Any] | None, rng: np.random.Generator | None
    ) -> Iterator[Chunk]:
        run = run_length(rows, rng)
        stored = getattr(self._data, "chunks", None)
        if isinstance(stored, tuple) and isinstance(stored[0], int) and stored[0] <= 4 * rows:
            run = max(1, run // stored[0]) * stored[0]  # or each would be decompressed again
        for start in shuffled(range(0, self.length, run), rng):
            yield start, self._data[start : min(start + run, self.length)]


class Grouped(Reader):
    """Groups of rows whose lengths are known, and which can be read in any order."""

    lengths: Sequence[int]

    @abstractmethod
    def read_group(self, number: int, rows: int, names: Sequence[Any] | None) -> Iterable[Any]:
        """Yield a group's chunks in order."""

    def chunks(
        self, rows: int, names: Sequence[Any] | None, rng: np.random.Generator | None
    ) -> Iterator[Chunk]:
        starts, run = [0, *accumulate(self.lengths)], run_length(rows, rng)
        order = shuffled(range(len(self.lengths)), rng)
        step = 1 if rng is None else _OPEN_GROUPS
        for place in range(0, len(order), step):
            groups = [
                numbered(self.read_group(number, run, names), starts[number])
                for number in order[place : place + step]
            ]
            yield from filter(None, chain.from_iterable(zip_longest(*groups)))


class Listed(Grouped):
    """A list of frames or record batches."""

    def __init__(self, frames: Sequence[Any]) -> None:
        self.samples, self.lengths = frames, list(map(count_rows, frames))
        self.length = sum(self.lengths)

    def read_group(self, number: int, rows: int, names: Sequence[Any] | None) -> Iterable[Any]:
        return [self.samples[number]]

    def row_labels(self) -> object:
        """Return a frame without columns that has the labels of all the rows, if they have any."""
        if any(library_of(type(frame)).kind != "pandas" for frame in self.samples):
            return None
        first, *others = (frame.index for frame in self.samples)
        return imported("pandas").DataFrame(index=first.append(others))


class Iterated(Reader):
    """Any iterable of frames, record batches or matrices."""

    may_have_nulls = True

    def __init__(self, data: Iterable[Any]) -> None:
        self._data = data
        self._begun: Iterator[Any] | None = self._begin()
        self.samples = [next(self._begun)]
        count_rows(self.samples[0])

    def _begin(self) -> Iterator[Any]:
        chunks = iter(self._data)
        if (first := next(chunks, None)) is None:
            raise _no_rows()
        return chain([first], chunks)

    def chunks(
        self, rows: int, names: Sequence[Any] | None, rng: np.random.Generator | None
    ) -> Iterator[Chunk]:
        begun, self._begun = self._begun, None
        if begun is None and isinstance(self._data, Iterator):
            raise _read_already()
        return numbered(self._begin() if begun is None else chain(self.samples, begun))


class ArrowStream(Reader):
    """Record batches that can be read once."""

    def __init__(self, reader: Any, size: int, *, may_be_spent: bool) -> None:
        self._reader, self._size, self._may_be_spent = reader, size, may_be_spent
        self.samples = [reader.schema.empty_table()]
        self.may_have_nulls = any(field.nullable for field in reader.schema)

    def chunks(
        self, rows: int, names: Sequence[Any] | None, rng: np.random.Generator | None
    ) -> Iterator[Chunk]:
        reader, self._reader = self._reader, None
        if reader is None:
            raise _read_already()
        return numbered(self._tables(reader))

    def _tables(self, reader: Any) -> Iterator[Any]:
        """Regroup the record batches, without copying them, so that no batch spans two tables."""
        to_table = imported("pyarrow").Table.from_batches
        held: list[Any] = []
        rows, batch = 0, None
        for batch in reader:
            held.append(batch)
            rows += len(batch)
            if rows >= self._size:
                rows %= self._size
                cut = len(batch) - rows
                yield to_table([*held[:-1], batch[:cut]])
                held = [batch[cut:]] if rows else []
        if rows:
            yield to_table(held)
        if batch is None and self._may_be_spent:
            raise _no_rows()


def is_chunk(data: Any) -> bool:
    """Say whether an item of an iterable is clearly several rows, and not one."""
    if isinstance(data, Sequence):
        return False
    return library_of(type(data)).is_frame or len(getattr(data, "shape", ())) > 1


def count_rows(chunk: Any) -> int:
    if not is_chunk(chunk):
        raise TypeError(
            "An iterable must give frames, record batches or matrices of rows, not a "
            f"{type(chunk).__name__}. If it gives single rows, collect it with list(...) first."
        )
    return int(chunk.shape[0]) if is_sparse(chunk) else len(chunk)


def numbered(chunks: Iterable[Any], first_row: int = 0) -> Iterator[Chunk]:
    for chunk in chunks:
        if rows := count_rows(chunk):
            yield first_row, chunk
            first_row += rows


def run_length(rows: int, rng: np.random.Generator | None) -> int:
    return rows if rng is None else max(1, rows // _RUNS_IN_BLOCK)


def shuffled(numbers: range, rng: np.random.Generator | None) -> Sequence[int]:
    return numbers if rng is None else [numbers[place] for place in rng.permutation(len(numbers))]


def _read_already() -> RuntimeError:
    return RuntimeError("A stream can be read only once. Open it again for another pass.")


def _no_rows() -> ValueError:
    return ValueError(
        "The stream gave no rows: it is empty, or was read already. A stream can be read only "
        "once, so open it again for another pass."
    )
