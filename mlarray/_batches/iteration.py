"""`iter_batches`, and what it returns."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Sized
from functools import partial
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    Literal,
    TypeAlias,
    TypedDict,
    TypeVar,
    Unpack,
    cast,
    overload,
)

import numpy as np
from numpy.typing import NDArray

from mlarray._array.array import MLArray
from mlarray._batches import blocks
from mlarray._batches.feed import Feed
from mlarray._batches.prefetch import one_ahead, wholly_ahead
from mlarray._core.device import DeviceLike, backend_of
from mlarray._core.dtypes import DTypeRequest
from mlarray._core.layout import ORDERS, Order, check_order
from mlarray._estimator.features import NamedColumns
from mlarray._sparse.foreign import SparseMatrix
from mlarray._sparse.matrix import SparseMLArray

T_co = TypeVar("T_co", covariant=True)

Values: TypeAlias = int | Sized | SparseMatrix
"""An array, or the name of a column."""
Targets: TypeAlias = MLArray | NDArray[Any]
"""A batch of y: NumPy holds labels that are not numbers."""
Seed: TypeAlias = "int | np.random.Generator | np.random.RandomState | None"


class Options(TypedDict, total=False):
    columns: Sequence[Hashable] | None
    shuffle: bool
    random_state: Seed
    dtype: DTypeRequest
    order: Order | Literal["A"] | None
    device: DeviceLike | None


@overload
def iter_batches(  # type: ignore[overload-overlap]
    data: SparseMatrix,
    batch_size: int,
    *,
    y: None = ...,
    sample_weight: None = ...,
    **options: Unpack[Options],
) -> Batches[SparseMLArray]: ...
@overload
def iter_batches(  # type: ignore[overload-overlap]
    data: SparseMatrix,
    batch_size: int,
    *,
    y: Values,
    sample_weight: None = ...,
    **options: Unpack[Options],
) -> Batches[tuple[SparseMLArray, Targets]]: ...
@overload
def iter_batches(  # type: ignore[overload-overlap]
    data: SparseMatrix,
    batch_size: int,
    *,
    y: None = ...,
    sample_weight: Values,
    **options: Unpack[Options],
) -> Batches[tuple[SparseMLArray, MLArray]]: ...
@overload
def iter_batches(  # type: ignore[overload-overlap]
    data: SparseMatrix,
    batch_size: int,
    *,
    y: Values,
    sample_weight: Values,
    **options: Unpack[Options],
) -> Batches[tuple[SparseMLArray, Targets, MLArray]]: ...
@overload
def iter_batches(
    data: object,
    batch_size: int,
    *,
    y: None = ...,
    sample_weight: None = ...,
    **options: Unpack[Options],
) -> Batches[MLArray]: ...
@overload
def iter_batches(
    data: object,
    batch_size: int,
    *,
    y: Values,
    sample_weight: None = ...,
    **options: Unpack[Options],
) -> Batches[tuple[MLArray, Targets]]: ...
@overload
def iter_batches(
    data: object,
    batch_size: int,
    *,
    y: None = ...,
    sample_weight: Values,
    **options: Unpack[Options],
) -> Batches[tuple[MLArray, MLArray]]: ...
@overload
def iter_batches(
    data: object, batch_size: int, *, y: Values, sample_weight: Values, **options: Unpack[Options]
) -> Batches[tuple[MLArray, Targets, MLArray]]: ...
def iter_batches(
    data: object,
    batch_size: int,
    *,
    y: Values | None = None,
    sample_weight: Values | None = None,
    columns: Sequence[Hashable] | None = None,
    shuffle: bool = False,
    random_state: Seed = None,
    dtype: DTypeRequest = None,
    order: Order | Literal["A"] | None = None,
    device: DeviceLike | None = None,
) -> Batches[Any]:
    """Yield batches of rows, converting the next block of them while the caller uses this one.

    Each item is X; or a tuple of X, `y` and `sample_weight`, without any that was not given. All
    batches have one dtype, and one that the caller keeps is never overwritten. Leaving the loop
    early stops the work. The result has X's names as `columns`. Unless `data` is a stream, it
    has a length and can be iterated again.

    Parameters
    ----------
    data : object
        An array, frame or sparse matrix; anything with a `shape` that can be sliced, such as an
        HDF5 or zarr array; a Parquet file, folder or dataset; an Arrow stream; or an iterable of
        frames, record batches or matrices. It may be larger than memory. Where nulls may yet
        come, integer features become float64 unless `dtype` is given.
    batch_size : int
        The rows in every batch but the last.
    y, sample_weight : array or column name, optional
        They go to X's device. `y` keeps its dtype, and stays in NumPy if it is not numeric.
        The weights are floats, as wide as X's.
    columns : sequence, optional
        The names of X's columns, or their positions where there are no names. By default, all
        but `y` and `sample_weight`.
    shuffle : bool
        Give each pass a new random order. Data that is not in memory is shuffled by blocks.
    random_state : int, numpy.random.Generator or RandomState, optional
        Fixes the orders of all passes, on any device.
    dtype, order, device
        As for `MLArray`. A batch that needs no conversion is a view of `data`.

    Examples
    --------
    >>> [batch.tolist() for batch in iter_batches([1, 2, 3], 2, dtype="float32")]
    [[1.0, 2.0], [3.0]]
    >>> table = {"age": [30, 40, 50], "sick": [0, 1, 1]}
    >>> [(X.tolist(), y.tolist()) for X, y in iter_batches(table, 2, y="sick")]
    [([[30], [40]], [0, 1]), ([[50]], [1])]
    """
    if (size := operator.index(batch_size)) < 1:
        raise ValueError(f"batch_size must be at least 1; got {batch_size}.")
    check_order(order, ORDERS)
    rng = _generator(random_state) if shuffle else None
    backend = None if device is None else backend_of(device)
    given = {"y": y, "sample_weight": sample_weight}
    extras = {name: value for name, value in given.items() if value is not None}
    feed = Feed(data, size, extras, columns, dtype, order, backend)
    return (Batches if feed.length is None else _SizedBatches)(feed, size, rng)


class Batches(NamedColumns, Generic[T_co]):
    """What `iter_batches` returns."""

    def __init__(self, feed: Feed, size: int, rng: np.random.Generator | None) -> None:
        self._feed, self._size, self._rng = feed, size, rng

    @property
    def columns(self) -> list[Hashable] | None:
        """The names of X's columns, if it has any."""
        names = self._feed.selection.features
        return None if names is None else list(names)

    if TYPE_CHECKING:  # only a stream has none, which its type does not show

        def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[T_co]:
        # A generator for each pass, so that how far one got has no bearing on the next.
        rng = None if self._rng is None else np.random.default_rng(self._rng.integers(2**63))
        ahead = wholly_ahead if self._feed.suits_any_thread else one_ahead
        for batches in ahead(self._tasks(rng)):
            yield from cast("Iterable[T_co]", batches)

    def _tasks(
        self, rng: np.random.Generator | None
    ) -> Iterator[Callable[[], Iterable[blocks.Item]]]:
        feed, size = self._feed, self._size
        mixer = None if feed.is_in_memory else rng
        if mixer is not None:
            values = blocks.MIXED_VALUES
        else:
            values = blocks.HOST_VALUES if feed.targets[0].backend.is_host else blocks.DEVICE_VALUES
        segments = feed.segments(values, rng)
        for block in blocks.regroup(segments, size, values, fill=mixer is not None):
            length = sum(len(segment.rows) for segment in block)
            mix = None if mixer is None else mixer.permutation(length)
            yield partial(blocks.convert_block, block, feed.targets, size, mix)


class _SizedBatches(Batches[T_co]):
    def __len__(self) -> int:
        return -(-(self._feed.length or 0) // self._size)


def _generator(seed: Seed) -> np.random.Generator:
    if isinstance(seed, np.random.RandomState):
        return np.random.default_rng(seed.randint(2**31, size=4))
    return np.random.default_rng(seed)
