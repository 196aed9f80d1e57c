"""Reading Parquet files and Arrow datasets, in only the columns that are needed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from mlarray._batches.readers import Chunk, Grouped, Reader, numbered
from mlarray._interop.frames.arrow import feature_names
from mlarray._interop.library import imported

_BUFFER_BYTES = 1 << 16  # for each column; with none, Arrow loads a whole row group


class ParquetFile(Grouped):
    def __init__(self, file: Any) -> None:
        self._file, metadata = file, file.metadata
        self.lengths = [metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)]
        self.length = metadata.num_rows
        _describe(self, file.schema_arrow)

    @classmethod
    def at(cls, path: str) -> ParquetFile:
        parquet = imported("pyarrow.parquet")
        reader = cls(parquet.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False))
        reader.suits_any_thread = True
        return reader

    def read_group(self, number: int, rows: int, names: Sequence[Any] | None) -> Iterable[Any]:
        return self._file.iter_batches(rows, [number], names)  # type: ignore[no-any-return]


class ParquetDataset(Grouped):
    """Several files, whose folders' names may be columns too."""

    suits_any_thread = True

    def __init__(self, dataset: Any) -> None:
        files = list(dataset.get_fragments())
        self._groups = [group for file in files for group in file.split_by_row_group()]
        self._schema = _widened(dataset.schema, [file.physical_schema for file in files])
        self.lengths = [group.row_groups[0].num_rows for group in self._groups]
        self.length = sum(self.lengths)
        _describe(self, self._schema)

    def read_group(self, number: int, rows: int, names: Sequence[Any] | None) -> Iterable[Any]:
        return _scan(self._groups[number], rows, names, schema=self._schema)


class Dataset(Reader):
    """A dataset that is filtered or in another format, and so is read in order."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self.samples = [dataset.head(1)]
        self.may_have_nulls = any(field.nullable for field in dataset.schema)

    def chunks(
        self, rows: int, names: Sequence[Any] | None, rng: np.random.Generator | None
    ) -> Iterator[Chunk]:
        return numbered(_scan(self._dataset, rows, names))


def open_folder(path: str) -> Reader:
    """Unlike a dataset that the caller made, a folder does not say which columns are meant."""
    dataset = imported("pyarrow.dataset").dataset(path, format="parquet", partitioning="hive")
    first: tuple[str, set[str]] | None = None
    for file in dataset.get_fragments():
        names = set(feature_names(file.physical_schema))
        first = first or (file.path, names)
        if differing := names ^ first[1]:
            raise ValueError(
                f"Only one of {first[0]} and {file.path} has the column {min(differing)!r}. To "
                "choose the columns, pass pyarrow.dataset.dataset(folder, schema=...)."
            )
    return ParquetDataset(dataset)


def open_dataset(dataset: Any) -> Reader:
    formats = imported("pyarrow.dataset")
    if isinstance(getattr(dataset, "format", None), formats.ParquetFileFormat):
        try:
            dataset.get_fragments()
        except ValueError:  # the only public sign of a filter
            _check_wide_enough(dataset)
            return Dataset(dataset)
        return ParquetDataset(dataset)
    return Dataset(dataset)


def _widened(schema: Any, files: Iterable[Any]) -> Any:
    """Return `schema` with types that hold every file's: Arrow would cast all to the first's."""
    pa = imported("pyarrow")
    for found in files:
        for field in () if found.equals(schema) else found:
            place = schema.get_field_index(field.name)
            if place < 0 or field.type == schema.field(place).type:
                continue
            both = [pa.schema([each]) for each in (schema.field(place), field)]
            try:
                schema = schema.set(place, pa.unify_schemas(both, promote_options="permissive")[0])
            except pa.ArrowTypeError:  # numbers would be cast to booleans, and others raise or fit
                if pa.types.is_boolean(schema.field(place).type):
                    schema = schema.set(place, field.with_nullable(True))
    return schema


def _check_wide_enough(dataset: Any) -> None:
    for path in dataset.files:
        found = dataset.format.inspect(path, dataset.filesystem)
        for wide, field in zip(_widened(dataset.schema, [found]), dataset.schema):
            if wide.type != field.type:
                raise ValueError(
                    f"{path} needs {wide.type} for the column {field.name!r}, but the dataset "
                    f"reads it as {field.type}. Give the dataset a schema that holds every file's."
                )


def _describe(reader: Grouped, schema: Any) -> None:
    """Take a real row as the sample: the schema does not say how long lists are."""
    numbers = (number for number, length in enumerate(reader.lengths) if length)
    rows = (row for number in numbers for row in reader.read_group(number, 1, None) if len(row))
    reader.samples = [next(rows, None) or schema.empty_table()]
    reader.may_have_nulls = any(field.nullable for field in schema)


def _scan(source: Any, rows: int, names: Sequence[Any] | None, **options: Any) -> Iterable[Any]:
    """Yield record batches, reading no further ahead than Arrow must."""
    return source.to_batches(  # type: ignore[no-any-return]
        columns=names, batch_size=rows, batch_readahead=1, fragment_readahead=1, **options
    )
