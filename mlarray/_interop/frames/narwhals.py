"""narwhals' own wrappers, and the frames that only narwhals reads."""

from collections.abc import Sequence
from typing import Any

from mlarray._convert.cast import Array
from mlarray._convert.engine import Source
from mlarray._convert.table import Column
from mlarray._interop.arrays.column import Names
from mlarray._interop.frames import arrow
from mlarray._interop.frames.columns import Frames, text_names
from mlarray._interop.library import READ_ONLY, OutputLabels, imported, library_of, read_any
from mlarray._memory.view import View


class Narwhals(Frames):
    kind = "narwhals"
    floor = ("narwhals", "2")
    order = "F"
    types = (
        *("narwhals.dataframe:DataFrame", "narwhals.series:Series"),
        *("modin.pandas:DataFrame", "modin.pandas:Series"),
    )

    def unwrap(self, data: Any) -> Any:
        """Return the frame under a wrapper if mlarray reads it, and else its columns in Arrow."""
        frame = imported("narwhals").from_native(data, allow_series=True)
        native = frame.to_native()
        library = library_of(type(native))
        return native if library.is_frame and library is not self else frame.to_arrow()

    def read(self, data: Any, dtype: Any) -> Source:
        return read_any(self.unwrap(data), dtype)

    def column(self, names: Names, series: Any, dtype: Any) -> Column:
        native = self.unwrap(series)
        library = library_of(type(native))
        if isinstance(library, Frames):
            return library.column(names, native, dtype)
        return arrow.column(names, native.to_arrow(), dtype)  # cuDF

    def columns(self, data: Any) -> Sequence[object] | None:
        return list(data.columns) if len(data.shape) == 2 else None

    def index(self, data: Any) -> Any:
        nw = imported("narwhals")
        return nw.maybe_get_index(nw.from_native(data, allow_series=True))

    def copy_reason(self, view: View) -> str:
        return READ_ONLY if view.readonly else ""

    def wrap(self, values: Array, labels: OutputLabels) -> Any:
        nw, like = imported("narwhals"), labels.like
        backend = nw.get_native_namespace(nw.from_native(like, allow_series=True))
        if values.ndim == 1:
            result = nw.new_series("", values, backend=backend)
        else:
            names = text_names(labels.columns, values.shape[1])
            result = nw.from_numpy(values, names, backend=backend)
        if labels.index is not None:
            result.to_native().index = labels.index
        return result if isinstance(like, nw.DataFrame | nw.Series) else result.to_native()
