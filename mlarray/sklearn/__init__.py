"""Running scikit-learn's estimators and pipelines on a device. This needs scikit-learn."""

from mlarray.sklearn._on_device import OnDevice

__all__ = ["OnDevice"]
