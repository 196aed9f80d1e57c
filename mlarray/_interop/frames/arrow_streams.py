"""Objects of any library that export an Arrow stream."""

from collections.abc import Sized
from typing import Any

from mlarray._interop.frames.arrow import feature_names
from mlarray._interop.library import imported


def names_of(data: Any) -> list[str] | None:
    """Return a stream's column names, without opening it: it may be readable only once."""
    pa = imported("pyarrow")
    schema = getattr(data, "schema", None)
    if isinstance(schema, pa.Schema):
        return feature_names(schema)
    names = getattr(schema, "names", None) or getattr(data, "columns", None)
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        return list(names)
    described = data if hasattr(data, "__arrow_c_schema__") else schema
    if hasattr(described, "__arrow_c_schema__") and pa.types.is_struct(pa.field(described).type):
        return feature_names(pa.schema(described))
    return None


def collect(data: Any) -> Any:
    """Read a whole stream: as a table if it is known to have columns, and else as one column."""
    pa = imported("pyarrow")
    if names_of(data) is None:
        whole = pa.chunked_array(data)
        is_spent = not whole.num_chunks
    else:
        reader = pa.RecordBatchReader.from_stream(data)
        batches = list(reader)
        whole, is_spent = pa.Table.from_batches(batches, reader.schema), not batches
    if is_spent and not isinstance(data, Sized):
        raise ValueError(
            "The Arrow stream gave no rows. A stream can be read only once: open it again, or "
            "collect it first with pyarrow.table(...)."
        )
    return whole
