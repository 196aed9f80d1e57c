"""What a fitted estimator records, under names that stored models rely on."""

import sys
from importlib.util import find_spec
from typing import Any

from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._core.device import backend_of
from mlarray._estimator import conventions
from mlarray._interop.library import Library
from mlarray._interop.output import library_like, library_named
from mlarray._interop.registry import BY_KIND, NUMPY, OWN, array_library, native_library
from mlarray._sparse.matrix import dense_stand_in

DEVICE = "_mlarray_device"
"""The attribute that holds the device on which the estimator computes."""
INPUT_KIND, INPUT_DEVICE = "_mlarray_input_kind", "_mlarray_input_device"
"""The attributes that say what data was given to ``fit``."""
PRIVATE_NAMES = "_mlarray_columns"
"""The attribute for column names that ``feature_names_in_`` cannot hold."""


def check_is_fitted(estimator: object) -> None:
    """Raise NotFittedError unless `estimator` is fitted, or its tags say that it need not be.

    Its ``__sklearn_is_fitted__`` method decides, if it has one. Otherwise it is fitted once
    `validate_data` has recorded on it, or it has an attribute whose name ends in an underscore.

    Examples
    --------
    >>> class Model: ...
    >>> model = Model()
    >>> model.coef_ = 1.0
    >>> check_is_fitted(model)
    """
    if isinstance(estimator, type):
        raise TypeError(f"{estimator.__name__} is a class. Pass an instance of it.")
    if hasattr(estimator, "__sklearn_is_fitted__"):
        is_fitted = estimator.__sklearn_is_fitted__()
    else:
        is_fitted = (
            hasattr(estimator, DEVICE)
            or hasattr(estimator, "n_features_in_")
            or any(name.endswith("_") and not name.startswith("__") for name in vars(estimator))
        )
    if not is_fitted and conventions.needs_fit(estimator):
        raise not_fitted(estimator, "is not fitted yet. Call 'fit' first.")


def not_fitted(estimator: object, complaint: str) -> Exception:
    error: type[Exception] = conventions.counterpart(conventions.NotFittedError)
    return error(f"This {conventions.name_of(estimator)} instance {complaint}")


def record(estimator: object, name: str, value: object) -> bool:
    """Set a public attribute, or remove it if `value` is None. Say whether it now has that value.

    A read-only property, as on a wrapper that reports its inner estimator's, is left alone.
    """
    if value is None:
        vars(estimator).pop(name, None)
        return False
    declared = getattr(type(estimator), name, None)
    if isinstance(declared, property) and declared.fset is None:
        return False
    setattr(estimator, name, value)
    return True


def record_input_type(estimator: object, data: Any) -> None:
    library, backend = library_like(dense_stand_in(data))
    setattr(estimator, INPUT_KIND, array_library(library).kind)
    setattr(estimator, INPUT_DEVICE, backend.device)


def move_records(estimator: object, backend: Backend) -> None:
    """Record that the estimator is now on `backend`.

    Attributes that were handed out on the model's device follow it, in a type that can.
    """
    records = vars(estimator)
    if DEVICE in records:
        records[DEVICE] = backend.device
    library, old = BY_KIND[records.get(INPUT_KIND, "numpy")], records.get(INPUT_DEVICE)
    if old is None or (old.kind == "cpu" and library is not OWN):
        return
    if library.needs_device and old.kind != backend.device.kind:
        library = native_library(backend)
    records[INPUT_KIND], records[INPUT_DEVICE] = library.kind, library.place(backend).device


def input_type(estimator: object) -> tuple[Library, Backend]:
    """Return the array type of the data given to ``fit``, or NumPy if this machine lacks it."""
    kind = getattr(estimator, INPUT_KIND, "numpy")
    backend = backend_of(getattr(estimator, INPUT_DEVICE, "cpu"))
    is_installed = kind in sys.modules or find_spec(kind)
    if not is_installed or (BY_KIND[kind].needs_device and backend.is_host):
        return NUMPY, HOST
    return library_named(kind), backend
