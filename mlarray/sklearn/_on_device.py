"""The `OnDevice` meta-estimator."""

import copy
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin, clone
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils.metadata_routing import UNUSED, get_routing_for_object
from sklearn.utils.metaestimators import available_if

from mlarray._array.array import MLArray
from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._convert.cast import Array
from mlarray._core.device import Device, DeviceLike, backend_of, default_device, using_device
from mlarray._core.dtypes import NotNumericError
from mlarray._estimator import conventions, features
from mlarray._estimator.fitted import DEVICE, check_is_fitted
from mlarray._estimator.labels import Labels
from mlarray._estimator.moving import Movable
from mlarray._estimator.reflection import reflect
from mlarray._estimator.shapes import home_of, width_of
from mlarray._interop.registry import library_of
from mlarray._namespace.creation import asnumpy
from mlarray._sparse.matrix import is_sparse
from mlarray.sklearn import _arrays, _inputs
from mlarray.sklearn._steps import check_runs_on, host_steps, reads_any_container, running, steps_of
from mlarray.sklearn._workers import chosen_device, device_for_clone

Class = TypeVar("Class", bound=type)

_OPTIONAL_METHODS = (
    *("partial_fit", "fit_predict", "fit_transform", "transform", "inverse_transform"),
    *("predict", "predict_proba", "predict_log_proba", "decision_function"),
    *("score", "score_samples", "get_feature_names_out"),
)


def _offers(name: str, wrapper: "OnDevice") -> bool:
    estimator = getattr(wrapper, "estimator_", wrapper.estimator)
    # A pipeline has this one even if a step lacks it.
    is_chained = name == "get_feature_names_out" and isinstance(estimator, Pipeline | FeatureUnion)
    return all(hasattr(step, name) for step in (steps_of(estimator) if is_chained else [estimator]))


class _WithInnerSignature:
    """`fit`, with the estimator's signature: scikit-learn reads it before passing on weights."""

    def __init__(self, fit: Callable[..., Any]) -> None:
        self._fit = fit

    def __get__(self, wrapper: "OnDevice | None", owner: type | None = None) -> Any:
        if wrapper is None:
            return self._fit
        inner = getattr(wrapper.estimator, "fit", self._fit)
        return update_wrapper(partial(self._fit, wrapper), inner, updated=())


def _mirroring_its_estimator(cls: Class) -> Class:
    """Applied to the finished class, since ``set_output``'s wrappers would hide the conditions."""
    for name in _OPTIONAL_METHODS:
        setattr(cls, name, available_if(partial(_offers, name))(vars(cls)[name]))
    cls.fit = _WithInnerSignature(vars(cls)["fit"])  # type: ignore[attr-defined]
    return cls


@_mirroring_its_estimator
class OnDevice(Movable, MetaEstimatorMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Run a scikit-learn estimator or pipeline on a device, from and to any container.

    The data is uploaded once and stays there between steps. Labels may be strings. Results come
    back as from any `reflect` method: in the caller's type and, for a frame, with its row index.
    It has the methods that `estimator` has.

    Parameters
    ----------
    estimator : object
        Off the host, each step must support the Array API or be built on mlarray, and the former
        need ``SCIPY_ARRAY_API=1`` in the environment.
    device : Device or str, optional
        Where to fit. By default where `MLArray` would put X.

    Attributes
    ----------
    estimator_ : object
        The fitted clone of `estimator`. It knows labels that are not numbers by their places in
        `classes_`.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> model = OnDevice(GaussianNB(), "cpu").fit([[1], [2], [8], [9]], ["low"] * 2 + ["high"] * 2)
    >>> model.predict([[7]]).tolist()
    ['high']
    """

    __module__ = "mlarray.sklearn"

    # Metadata is requested on the estimator, so this class gets no ``set_fit_request``.
    __metadata_request__fit = __metadata_request__score = {"sample_weight": UNUSED}  # noqa: RUF012
    __metadata_request__partial_fit = {"classes": UNUSED}  # noqa: RUF012

    _inherited_device: Device | None = None
    """The default device where this clone was made, for a worker that has none of its own."""
    _classes: Array | None = None
    """A classifier's labels, if it was given their codes."""
    _reads_text = False
    """Whether X is not numeric, and so goes as it is to the first step."""
    _keeps_frames = False
    """Whether it can never leave the host and was given a frame, with its names and categories."""

    def __init__(self, estimator: Any, device: DeviceLike | None = None) -> None:
        self.estimator = estimator
        self.device = device

    @reflect(data="X")
    def fit(self, X: object, y: object = None, sample_weight: object = None, **params: Any) -> Self:
        """Fit a clone of the estimator. `params` go to it, and any weights to the device."""
        self._fit("fit", X, y, _with_weights(params, sample_weight))
        return self

    @reflect(data="X")
    def partial_fit(
        self, X: object, y: object = None, classes: object = None, **params: Any
    ) -> Self:
        """Fit on one more batch, on the device of the first."""
        if not self.__sklearn_is_fitted__():
            self._fit("partial_fit", X, y, params, classes)
            return self
        if classes is not None:
            params["classes"] = _inputs.target_like(self._backend(), classes, self._classes)
        self._call("partial_fit", X, params, y)
        return self

    @reflect(data="X")
    def fit_transform(self, X: object, y: object = None, **params: Any) -> MLArray:
        """Fit, and return `X` transformed, with one upload for both."""
        return self._fit("fit_transform", X, y, params)  # type: ignore[no-any-return]

    @reflect(data="X")
    def fit_predict(self, X: object, y: object = None, **params: Any) -> MLArray | Labels:
        """Fit, and return the predictions for `X`, with one upload for both."""
        return self._decoded(self._fit("fit_predict", X, y, params))

    @reflect(data="X")
    def predict(self, X: object, **params: Any) -> MLArray | Labels:
        """Return the estimator's predictions; labels in their own type."""
        return self._decoded(self._call("predict", X, params))

    @reflect(data="X")
    def predict_proba(self, X: object, **params: Any) -> MLArray:
        """Return the probability of each of `classes_`."""
        return self._call("predict_proba", X, params)  # type: ignore[no-any-return]

    @reflect(data="X")
    def predict_log_proba(self, X: object, **params: Any) -> MLArray:
        """Return the logarithm of the probability of each of `classes_`."""
        return self._call("predict_log_proba", X, params)  # type: ignore[no-any-return]

    @reflect(data="X")
    def decision_function(self, X: object, **params: Any) -> MLArray:
        """Return the estimator's confidence scores."""
        return self._call("decision_function", X, params)  # type: ignore[no-any-return]

    @reflect(data="X")
    def score_samples(self, X: object, **params: Any) -> MLArray:
        """Return the estimator's score for each row."""
        return self._call("score_samples", X, params)  # type: ignore[no-any-return]

    @reflect(data="X")
    def transform(self, X: object, **params: Any) -> MLArray:
        """Return `X` transformed. A frame gives a frame, with its index."""
        return self._call("transform", X, params)  # type: ignore[no-any-return]

    @reflect(data="X")
    def inverse_transform(self, X: object, **params: Any) -> MLArray:
        """Undo `transform`. A frame gets back the names that were fitted on."""
        backend = self._backend()
        features.check_names_out(self, library_of(type(X)).columns(X))
        with running(self.estimator_, backend):
            data = _inputs.matrix_on(backend, X, self.estimator_)
            return self.estimator_.inverse_transform(data, **params)  # type: ignore[no-any-return]

    def score(
        self, X: object, y: object = None, sample_weight: object = None, **params: Any
    ) -> float:
        """Return the estimator's score. A label that it never saw counts as a wrong prediction."""
        return float(self._call("score", X, _with_weights(params, sample_weight), y))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return the names of the columns that `transform` gives."""
        check_is_fitted(self)
        fitted = getattr(self, "feature_names_in_", None)
        if input_features is None:
            input_features = fitted
        elif fitted is not None and not np.array_equal(input_features, fitted):
            raise ValueError("input_features is not equal to feature_names_in_. Leave it out.")
        return self.estimator_.get_feature_names_out(input_features)  # type: ignore[no-any-return]

    @property
    def classes_(self) -> Any:
        """A classifier's sorted labels, in NumPy and their own dtype."""
        classes = self.estimator_.classes_ if self._classes is None else self._classes
        return asnumpy(classes) if isinstance(classes, MLArray) else classes

    @property
    def device_(self) -> Device:
        """Where the fitted estimator is."""
        return self._backend().device

    def _backend(self) -> Backend:
        check_is_fitted(self)
        return backend_of(getattr(self, DEVICE))

    def _backend_for_fit(self, X: object) -> Backend:
        if self.device is not None:
            return backend_of(self.device)
        with using_device(chosen_device() or self._inherited_device or default_device()):
            backend = home_of(X)
        if is_sparse(X) and not (backend.has_sparse and reads_any_container(self.estimator)):
            return HOST
        return backend

    def _fit(
        self, method: str, X: object, y: object, params: dict[str, Any], classes: object = None
    ) -> Any:
        """Call a fitting method on a new clone. If that fails, an earlier fit stays whole."""
        backend = self._backend_for_fit(X)
        estimator = clone(self.estimator, safe=False)
        check_runs_on(estimator, backend)
        stays_on_host = bool(host_steps(estimator))
        if not stays_on_host:
            for step in steps_of(estimator):  # a frame between steps would be on the host
                vars(step).pop("_sklearn_output_config", None)
        keeps_frames = stays_on_host and _inputs.is_named_frame(X)
        names = library_of(type(X)).columns(X)
        with running(estimator, backend):
            params = _inputs.params_on(backend, X, y, params)
            data, reads_text = X, False
            try:
                if not keeps_frames:
                    data = _inputs.matrix_on(backend, X, estimator)
            except NotNumericError:
                if not (stays_on_host or reads_any_container(estimator)):
                    raise
                reads_text = True
            labels = None
            if classes is not None:
                params["classes"], labels = _inputs.target_on(backend, classes)
                target = _inputs.target_like(backend, y, labels)
            elif y is None or _is_regressor(estimator):
                target = _inputs.target_like(backend, y, None)
            else:
                target, labels = _inputs.target_on(backend, y)
            if labels is not None:
                _inputs.encode_class_weights(estimator, labels)
            result = _invoke(estimator, method, data, target, params)
        features.record_features(self, names, width_of(data, names))
        self.estimator_, self._reads_text, self._keeps_frames = estimator, reads_text, keeps_frames
        self._classes = labels if hasattr(estimator, "classes_") else None
        setattr(self, DEVICE, backend.device)
        return result

    def _call(self, method: str, X: object, params: dict[str, Any], y: object = None) -> Any:
        backend = self._backend()
        estimator = self.estimator_
        with running(estimator, backend):
            params = _inputs.params_on(backend, X, y, params)
            data = X
            if not (self._reads_text or (self._keeps_frames and _inputs.is_named_frame(X))):
                features.check_names(self, X, library_of(type(X)).columns(X))
                data = _inputs.matrix_on(backend, X, estimator)
                features.check_width(self, data.shape[1], getattr(self, "n_features_in_", None))
            if method not in ("score", "partial_fit"):
                return getattr(estimator, method)(data, **params)
            if y is None or hasattr(estimator, "classes_") or _is_regressor(estimator):
                unknown = -1 if method == "score" else None
                target = _inputs.target_like(backend, y, self._classes, unknown)
            else:
                target, _ = _inputs.target_on(backend, y)
            return _invoke(estimator, method, data, target, params)

    def _decoded(self, predictions: MLArray) -> MLArray | Labels:
        if self._classes is None:
            return predictions
        return Labels(MLArray(predictions, device=self.device_), self._classes)

    def get_metadata_routing(self) -> Any:
        """Return the estimator's requests for metadata."""
        return get_routing_for_object(self.estimator)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")

    def __sklearn_tags__(self) -> Any:
        tags = copy.deepcopy(conventions.tags_of(self.estimator)) or super().__sklearn_tags__()
        tags.requires_fit = True
        tags.array_api_support = False  # it takes any array, but does not compute in its namespace
        tags.target_tags.required |= tags.estimator_type in ("classifier", "regressor")
        if self.device not in (None, "cpu") and not reads_any_container(self.estimator):
            tags.input_tags.sparse = False
        return tags

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        if (device := device_for_clone(self) or self._inherited_device) is not None:
            twin._inherited_device = device
        return twin

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state.get(DEVICE) == "cpu":  # perhaps because this machine lacks the device
            _arrays.unwrap_host_arrays(self.estimator_)

    def _moved_arrays(self, backend: Backend) -> dict[int, object]:
        if not self.__sklearn_is_fitted__():
            return {}
        check_runs_on(getattr(self.estimator_, "best_estimator_", self.estimator_), backend)
        return _arrays.moved_arrays(self.estimator_, backend)

    def _arrive(self, backend: Backend) -> None:
        self._inherited_device = backend.device
        if self.device is not None:
            self.device = str(backend.device)


def _with_weights(params: dict[str, Any], sample_weight: object) -> dict[str, Any]:
    return params if sample_weight is None else params | {"sample_weight": sample_weight}


def _is_regressor(estimator: object) -> bool:
    return getattr(conventions.tags_of(estimator), "estimator_type", None) == "regressor"


def _invoke(estimator: object, method: str, X: object, y: object, params: dict[str, Any]) -> Any:
    takes_y = y is not None or conventions.needs_target(estimator)
    return getattr(estimator, method)(*((X, y) if takes_y else (X,)), **params)
