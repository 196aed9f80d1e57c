"""The installed containers, each filled and read by its own library."""

from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlarray._array.array import MLArray
from mlarray._core.device import Device, DeviceLike, backend_of
from mlarray._interop.arrays.jax import keeping_64_bits


class Container(NamedTuple):
    """One way to hold data.

    Attributes
    ----------
    kind : str
        The `to_output` kind.
    device : Device
    wrap : callable
        Puts a NumPy array's values in this container. A frame takes one or two dimensions.
    unwrap : callable
        Returns such a container's values in NumPy.
    """

    kind: str
    device: Device
    wrap: Callable[[NDArray[Any]], Any]
    unwrap: Callable[[Any], NDArray[Any]] = np.asarray

    @property
    def is_frame(self) -> bool:
        """Whether it is a frame or series."""
        return self.kind in ("pandas", "polars", "pyarrow", "cudf")

    def __repr__(self) -> str:
        return f"{self.kind} on {self.device}"


def containers(devices: Iterable[DeviceLike] = ("cpu",)) -> list[Container]:
    """Return a Container for each installed library that can hold data on one of `devices`."""
    return [
        container
        for device in devices
        for container in _candidates(backend_of(device).device)
        if find_spec(container.kind) and _reaches(container)
    ]


def _candidates(device: Device) -> list[Container]:
    found: dict[str, Any] = {"mlarray": (partial(MLArray, device=device), np.asarray)}
    if device.kind == "sycl":
        found["dpnp"] = partial(_to_native, device), lambda array: array.asnumpy()
    else:
        found["torch"] = partial(_to_torch, device), lambda tensor: tensor.cpu().numpy()
        found["jax"] = partial(_to_jax, device), np.asarray
    if device.kind == "cuda":
        found["cupy"] = partial(_to_native, device), lambda array: array.get()
        found["numba"] = partial(_to_numba, device), lambda array: array.copy_to_host()
        found["cudf"] = _to_cudf, lambda frame: frame.to_numpy()
    if device.kind == "cpu":
        found["numpy"] = np.asarray, np.asarray
        found["pandas"] = _to_pandas, np.asarray
        found["polars"] = _to_polars, np.asarray
        found["pyarrow"] = _to_arrow, np.asarray
    return [Container(kind, device, *functions) for kind, functions in found.items()]


def _reaches(container: Container) -> bool:
    """Say whether the library was built for the container's device."""
    if container.device.kind != "cuda":
        return True
    if container.kind == "jax":
        return bool(import_module("jax").default_backend() == "gpu")
    if container.kind == "torch":
        return bool(import_module("torch").cuda.is_available())
    return container.kind != "numba" or bool(import_module("numba.cuda").is_available())


def _tame(values: NDArray[Any]) -> NDArray[Any]:
    """Return a native, aligned, writable copy with the same order of axes."""
    return values.astype(values.dtype.newbyteorder("="), "K")


def _to_native(device: Device, values: NDArray[Any]) -> Any:
    backend = backend_of(device)
    with backend.activate():
        return backend.library.asarray(_tame(values), **backend.placement)


def _to_numba(device: Device, values: NDArray[Any]) -> Any:
    return import_module("numba.cuda").as_cuda_array(_to_native(device, values))


def _to_torch(device: Device, values: NDArray[Any]) -> Any:
    flags = values.flags
    takes = flags.behaved and values.dtype.isnative and min(values.strides, default=0) >= 0
    return import_module("torch").from_numpy(values if takes else _tame(values)).to(str(device))


def _to_jax(device: Device, values: NDArray[Any]) -> Any:
    jax = import_module("jax")
    with keeping_64_bits():
        return jax.device_put(_tame(values), jax.devices(device.kind)[device.index])


def _columns(values: NDArray[Any]) -> dict[str, NDArray[Any]]:
    return {f"c{place}": _tame(column) for place, column in enumerate(values.T)}


def _to_pandas(values: NDArray[Any]) -> Any:
    pd, index = import_module("pandas"), np.arange(len(values))[::-1] * 3
    if values.ndim == 1:
        return pd.Series(_tame(values), index)
    return pd.DataFrame(_columns(values), index)


def _to_cudf(values: NDArray[Any]) -> Any:
    return import_module("cudf").from_pandas(_to_pandas(values))


def _to_polars(values: NDArray[Any]) -> Any:
    pl = import_module("polars")
    return pl.Series(_tame(values)) if values.ndim == 1 else pl.DataFrame(_columns(values))


def _to_arrow(values: NDArray[Any]) -> Any:
    pa = import_module("pyarrow")
    return pa.array(_tame(values)) if values.ndim == 1 else pa.table(_columns(values))
