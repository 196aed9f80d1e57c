"""Teaching dask and distributed to measure, hash and send mlarray's objects without copies."""

from typing import Any

from dask.sizeof import sizeof
from dask.tokenize import normalize_token, tokenize
from distributed.protocol import cuda_deserialize, cuda_serialize, dask_deserialize, dask_serialize

from mlarray._array.array import MLArray
from mlarray._array.buffer import Buffer
from mlarray._operations.serialization import on_host
from mlarray._sparse.matrix import SparseMLArray


def _to_host(value: Any) -> tuple[dict[str, Any], list[memoryview]]:
    header, frames = value.serialize()
    return {"mlarray": header}, [memoryview(on_host(frame._view)) for frame in frames]


def _as_it_lies(value: Any) -> tuple[dict[str, Any], list[Any]]:
    """For links that carry device memory, such as UCX."""
    if value.device.kind != "cuda":
        raise NotImplementedError  # distributed then tries its next serializer
    header, frames = value.serialize()
    return {"mlarray": header}, frames


def _token(value: Any) -> tuple[str, str]:
    header, frames = value.serialize()
    return type(value).__name__, tokenize(header, [on_host(frame._view) for frame in frames])


def _register(cls: Any) -> None:
    def load(header: dict[str, Any], frames: list[Any]) -> Any:
        return cls.deserialize(header["mlarray"], frames)

    sizeof.register(cls, lambda value: value.nbytes)
    normalize_token.register(cls, _token)
    dask_serialize.register(cls, _to_host)
    cuda_serialize.register(cls, _as_it_lies)
    dask_deserialize.register(cls, load)
    cuda_deserialize.register(cls, load)


for _cls in (Buffer, MLArray, SparseMLArray):
    _register(_cls)
