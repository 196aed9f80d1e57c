"""The keywords of `check_array` and `validate_data`, as type checkers see them."""

from collections.abc import Sequence
from typing import Literal, TypeAlias, TypedDict

from mlarray._core.device import DeviceLike
from mlarray._core.dtypes import DTypeRequest

OrderRequest: TypeAlias = Literal["A", "C", "F"] | None
FiniteRule: TypeAlias = bool | Literal["allow-nan"]
SparseFormats: TypeAlias = bool | str | Sequence[str]


class _Checks(TypedDict, total=False):
    dtype: DTypeRequest
    order: OrderRequest
    device: DeviceLike | None
    accept_large_sparse: bool
    copy: bool
    force_writeable: bool
    ensure_all_finite: FiniteRule
    ensure_non_negative: bool
    ensure_2d: bool
    allow_nd: bool
    ensure_min_samples: int
    ensure_min_features: int
    input_name: str


class ArrayOptions(_Checks, total=False):
    """For `check_array`."""

    estimator: object


class _DataOptions(_Checks, total=False):
    reset: bool
    inverse: bool
    labels: bool
    classes: object
    multi_output: bool
    y_dtype: DTypeRequest


class DenseOptions(_DataOptions, total=False):
    """For `validate_data`, where X comes back dense."""

    accept_sparse: Literal[False]


class SparseOptions(_DataOptions, total=False):
    """For `validate_data`, where X may come back sparse."""

    accept_sparse: SparseFormats
