"""Reading Parquet files and Arrow datasets, in only the columns that are needed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from mlarray._batches.readers import Chunk, Grouped, Reader, numbered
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
        return cls(parquet.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False))

    def read_group(self, number: int, rows: int, names: Sequence[Any] | None) -> Iterable[Any]:
        return self._file.iter_batches(rows, [number], names)  # type: ignore[no-any-return]


class ParquetDataset(Grouped):
    """Several files, whose folders' names may be columns too."""

    def __init__(self, dataset: Any) -> None:
        self._schema = dataset.schema
        self._groups = [
            group for file in dataset.get_fragments() for group in file.split_by_row_group()
        ]
        self.lengths = [group.row_groups[0].num_rows for group in self._groups]
        self.length = sum(self.lengths)
        _describe(self, dataset.schema)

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


def open_dataset(dataset: Any) -> Reader:
    formats = imported("pyarrow.dataset")
    if isinstance(getattr(dataset, "format", None), formats.ParquetFileFormat):
        try:
            dataset.get_fragments()
        except ValueError:  # the only public sign of a filter
            return Dataset(dataset)
        return ParquetDataset(dataset)
    return Dataset(dataset)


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
