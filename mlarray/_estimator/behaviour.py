"""What a reflected function does: as its author declared, or else as its names suggest."""

import inspect
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple


class Columns(Enum):
    """Whose names a result's columns have."""

    NONE = auto()
    DATA = auto()
    """Those of the call's data argument."""
    FEATURES_IN = auto()
    """Those that the estimator was fitted on: the call is an inverse transform."""
    FEATURES_OUT = auto()
    """Those of ``get_feature_names_out``: the call is a transform, which ``set_output`` wraps."""


# scikit-learn's conventions. Nothing else depends on a function's name.
FITS = ("fit", "partial_fit", "fit_transform", "fit_predict")
PREDICTS = (
    *("predict", "fit_predict", "predict_proba", "predict_log_proba"),
    *("decision_function", "score_samples"),
)
TRANSFORMS = {
    "transform": Columns.FEATURES_OUT,
    "fit_transform": Columns.FEATURES_OUT,
    "inverse_transform": Columns.FEATURES_IN,
}


class Behaviour(NamedTuple):
    """All that `reflect` needs to know of a function, worked out once."""

    parameters: tuple[str, ...]
    """Their names, without ``self``."""
    is_method: bool
    data: str | None
    """The parameter that sets the output type. None takes the first argument that is data."""
    data_position: int | None
    """Its place among `parameters`, unless it is keyword-only."""
    fits: bool | None
    """Whether a call records its data's type. None says that it does if it returns ``self``."""
    gives_frames: bool
    """Whether a frame in gives a frame out, rather than an array."""
    keeps_labels: bool
    is_per_row: bool
    """Whether a result is known to have the data's rows. If not, its shape has to show that."""
    columns: Columns

    @classmethod
    def of(
        cls, function: Callable[..., Any], data: str | None, fit: bool | None, labels: bool | None
    ) -> "Behaviour":
        """Take the arguments of `reflect`, and guess those that are None."""
        name = getattr(function, "__name__", "")
        parameters = list(inspect.signature(function).parameters.values())
        is_method = bool(parameters) and parameters[0].name == "self"
        parameters = parameters[is_method:]
        if fit and not is_method:
            raise TypeError(f"fit=True needs a method, but {name} has no 'self' parameter.")
        is_transform = is_method and name in TRANSFORMS
        follows_data = labels or not is_method
        return cls(
            parameters=tuple(parameter.name for parameter in parameters),
            is_method=is_method,
            data=data,
            data_position=None if data is None else _position(data, parameters, name),
            fits=True if fit is None and is_method and name in FITS else fit,
            gives_frames=is_transform or follows_data,
            keeps_labels=labels is not False,
            is_per_row=bool(labels) or is_transform or (is_method and name in PREDICTS),
            columns=(
                TRANSFORMS[name] if is_transform else Columns.DATA if follows_data else Columns.NONE
            ),
        )


def _position(name: str, parameters: list[inspect.Parameter], function: str) -> int | None:
    for place, parameter in enumerate(parameters):
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if parameter.name == name and not is_variadic:
            return None if parameter.kind is parameter.KEYWORD_ONLY else place
    raise TypeError(f"data={name!r} must name a parameter of {function} that takes one argument.")
