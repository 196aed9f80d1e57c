"""Arrays that add labels, units or structure to another library's array."""

from collections.abc import Sequence
from typing import Any

from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._convert.engine import Source
from mlarray._interop.library import Library, library_of, read_any


class _Wrapper(Library):
    """Read through the array inside, since their protocols would drop its mask or download it."""

    is_writer = False

    def read(self, data: Any, dtype: Any) -> Source:
        return read_any(self.unwrap(data), dtype)

    def split(self, data: Any) -> None:
        return None

    def backend_of(self, data: Any) -> Backend:
        inner = self.unwrap(data)
        return library_of(type(inner)).backend_of(inner)


class Xarray(_Wrapper):
    types = ("xarray:DataArray",)
    floor = ("xarray", "2024.7")

    def unwrap(self, data: Any) -> Any:
        return data.data

    def columns(self, data: Any) -> Sequence[object] | None:
        names = data.indexes.get(data.dims[1]) if data.ndim == 2 else None
        return None if names is None else names.tolist()

    def index(self, data: Any) -> Any:
        return data.indexes.get(data.dims[0]) if data.ndim else None


class Awkward(_Wrapper):
    types = ("awkward:Array",)

    def unwrap(self, data: Any) -> Any:
        # Unlike ``__array__``, ``to_numpy`` gives missing values a mask.
        return {name: data[name] for name in data.fields} or data.to_numpy()

    def columns(self, data: Any) -> Sequence[object] | None:
        return list(data.fields) or None

    def backend_of(self, data: Any) -> Backend:
        return HOST


class Pint(_Wrapper):
    types = ("pint.facets.plain:PlainQuantity",)

    def unwrap(self, data: Any) -> Any:
        return data.magnitude
