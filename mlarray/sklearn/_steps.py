"""The steps of a composite estimator: which can run on a device, and what they need there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sklearn
from sklearn.base import BaseEstimator
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import RidgeClassifier, RidgeClassifierCV
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler

from mlarray._backends.base import Backend
from mlarray._core.device import using_device
from mlarray._estimator.context import using_output_type
from mlarray._estimator.conventions import name_of, tags_of
from mlarray._estimator.moving import contents_of
from mlarray._estimator.reflection import is_reflected

_SEARCHES = (GridSearchCV, RandomizedSearchCV)
# Their tags are silent, or look at their steps without knowing of those built on mlarray.
_RUN_WHATEVER_THEIR_TAGS = (
    *(Pipeline, FeatureUnion, *_SEARCHES),
    *(FunctionTransformer, MaxAbsScaler, RidgeClassifier, RidgeClassifierCV),
)


def is_built_on_mlarray(estimator: object) -> bool:
    methods = (getattr(type(estimator), name, None) for name in ("fit", "transform", "predict"))
    return any(map(is_reflected, methods))


def steps_of(estimator: Any) -> Iterator[Any]:
    """Yield `estimator` and, at any depth, each that it chains, joins or searches over."""
    if estimator is None or isinstance(estimator, str):  # "passthrough" or "drop"
        return
    yield estimator
    inner = []
    if isinstance(estimator, Pipeline):
        inner = [step for _, step in estimator.steps]
    elif isinstance(estimator, FeatureUnion):
        inner = [step for _, step in estimator.transformer_list]
    elif isinstance(estimator, _SEARCHES):
        grid = getattr(estimator, "param_grid", None) or getattr(
            estimator, "param_distributions", None
        )
        candidates = [item for item in contents_of(grid) if isinstance(item, BaseEstimator)]
        inner = [estimator.estimator, *candidates]
    for step in inner:
        yield from steps_of(step)


def reads_any_container(estimator: object) -> bool:
    """Say whether the step that gets X is built on mlarray."""
    first = next((step for step in steps_of(estimator) if not isinstance(step, Pipeline)), None)
    return is_built_on_mlarray(first)


def check_runs_on(estimator: object, backend: Backend) -> None:
    """Refuse a step that would fail on the device, or would quietly compute on the host."""
    if not backend.is_host and (steps := host_steps(estimator)):
        raise TypeError(
            f"{name_of(steps[0])} cannot run on {backend.device}: in scikit-learn "
            f"{sklearn.__version__} it does not support the Array API with these parameters, "
            "and it is not built on mlarray. Choose another solver or estimator, keep this "
            "step outside OnDevice, or pass device='cpu'. An estimator of your own declares "
            "its support with the array_api_support tag."
        )


def host_steps(estimator: object) -> list[object]:
    """Return the steps that can run only on the host."""
    steps = steps_of(estimator)
    return [step for step in steps if not (is_built_on_mlarray(step) or _supports_array_api(step))]


def _supports_array_api(step: Any) -> bool:
    if isinstance(step, LinearDiscriminantAnalysis) and step.solver != "svd":  # despite its tag
        return False
    is_tagged = getattr(tags_of(step), "array_api_support", False)
    return is_tagged or isinstance(step, _RUN_WHATEVER_THEIR_TAGS)


@contextmanager
def running(estimator: object, backend: Backend) -> Iterator[None]:
    """Make every step compute on `backend`, and pass its arrays on as they are.

    On the host those are NumPy's, so that scikit-learn is at full speed and needs no setting.
    """
    dispatches = not backend.is_host and not all(
        isinstance(step, Pipeline) or is_built_on_mlarray(step) for step in steps_of(estimator)
    )
    if dispatches and os.environ.get("SCIPY_ARRAY_API") != "1":
        raise RuntimeError(
            f"scikit-learn cannot run on {backend.device} without SciPy's Array API support. Set "
            "the environment variable SCIPY_ARRAY_API=1 before SciPy or scikit-learn is imported."
        )
    with (
        using_device(backend.device),
        using_output_type("numpy" if backend.is_host else "mlarray"),
        sklearn.config_context(array_api_dispatch=dispatches, transform_output="default"),
    ):
        try:
            yield
        except (TypeError, NotImplementedError) as error:
            if dispatches:
                error.add_note(
                    f"{name_of(estimator)} was running on {backend.device}. If this works with "
                    "device='cpu', one of its steps cannot run there with these parameters."
                )
            raise
