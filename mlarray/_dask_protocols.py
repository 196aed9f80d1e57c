"""Teaching dask and distributed to measure, hash and send mlarray's objects without copies."""

from importlib import import_module
from typing import Any, TypeAlias

from dask.sizeof import sizeof
from dask.tokenize import normalize_token, tokenize
from distributed.protocol import cuda_deserialize, cuda_serialize, dask_deserialize, dask_serialize

from mlarray._array.array import MLArray
from mlarray._array.buffer import Buffer
from mlarray._core.import_hooks import when_imported
from mlarray._operations.serialization import Header, on_host
from mlarray._sparse.matrix import SparseMLArray

Sent: TypeAlias = Buffer | SparseMLArray

_CLASSES = Buffer, MLArray, SparseMLArray
_DASK_CUDA = "dask_cuda.is_device_object"


def _to_host(value: Sent) -> tuple[Header, list[memoryview]]:
    header, frames = value.serialize()
    writable = not (value.data if isinstance(value, SparseMLArray) else value).readonly
    sent = [memoryview(on_host(frame._view)) for frame in frames]
    return {"mlarray": header, "writable": writable}, sent


def _as_it_lies(value: Sent) -> tuple[Header, list[Buffer]]:
    """For links that carry device memory, such as UCX."""
    if not _is_on_cuda(value):
        raise NotImplementedError  # distributed then tries its next serializer
    header, frames = value.serialize()
    return {"mlarray": header}, frames


def _is_on_cuda(value: Sent) -> bool:
    return value.device.kind == "cuda"


def _token(value: Sent) -> tuple[str, str]:
    header, frames = value.serialize()
    return type(value).__name__, tokenize(header, [on_host(frame._view) for frame in frames])


def _register(cls: type[Sent]) -> None:
    def load(header: Header, frames: list[Any]) -> Sent:
        if header.get("writable") and memoryview(frames[0]).readonly:  # as bytes are
            frames = [bytearray(frames[0]), *frames[1:]]
        return cls.deserialize(header["mlarray"], frames)

    sizeof.register(cls, lambda value: value.nbytes)
    normalize_token.register(cls, _token)
    dask_serialize.register(cls, _to_host)
    cuda_serialize.register(cls, _as_it_lies)
    dask_deserialize.register(cls, load)
    cuda_deserialize.register(cls, load)


def _register_with_dask_cuda() -> None:
    """Its workers spill only device objects, which they otherwise tell by an array interface."""
    import_module(_DASK_CUDA).is_device_object.register(_CLASSES, _is_on_cuda)


for _cls in _CLASSES:
    _register(_cls)
when_imported(_DASK_CUDA, _register_with_dask_cuda)
