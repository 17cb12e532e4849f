"""Rows as reads return them."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from staffa.v1 import row_pb2

Text = bytes | str
"""Bytes, or text that stands for its UTF-8."""


def to_bytes(value: Text) -> bytes:
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    raise TypeError(f"Staffa stores bytes: give bytes or str, not {type(value).__name__}")


def split_column(column: Text) -> tuple[bytes, bytes]:
    family, colon, qualifier = to_bytes(column).partition(b":")
    if not colon:
        raise ValueError(f"the column {column!r} must be named family:qualifier")
    return family, qualifier


class Cell(NamedTuple):
    """One version of one column. In a change, `marker` can name a delete, such as `DELETE_COLUMN`."""

    family: bytes
    qualifier: bytes
    timestamp: int
    value: bytes
    ttl_ms: int | None = None
    marker: str | None = None


def _cell(cell: row_pb2.Cell) -> Cell:
    marker = row_pb2.DeleteMarker.Name(cell.delete_marker).removeprefix("DELETE_MARKER_")
    ttl_ms = cell.ttl_ms if cell.HasField("ttl_ms") else None
    return Cell(cell.family, cell.qualifier, cell.timestamp, cell.value, ttl_ms, marker if cell.delete_marker else None)


class Row(Mapping[Text, bytes]):
    """Each column's newest value, by `family:qualifier`. A row that does not exist is empty, and so false."""

    def __init__(self, row: row_pb2.Row) -> None:
        self._row = row
        self.key: bytes = row.key

    @cached_property
    def cells(self) -> list[Cell]:
        """Every version that was read, in order of family, qualifier and falling timestamp."""
        return [_cell(cell) for cell in self._row.cells]

    @cached_property
    def _newest(self) -> dict[bytes, bytes]:
        newest: dict[bytes, bytes] = {}
        for cell in self._row.cells:
            if not cell.delete_marker:
                newest.setdefault(cell.family + b":" + cell.qualifier, cell.value)
        return newest

    def counter(self, column: Text) -> int:
        """The value of a column that increments wrote, or 0 if it is missing."""
        value = self.get(column, bytes(8))
        if len(value) != 8:
            raise ValueError(f"the column {column!r} has {len(value)} bytes, and a counter has 8")
        return int.from_bytes(value, signed=True)

    def __getitem__(self, column: Text) -> bytes:
        return self._newest[to_bytes(column)]

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._newest)

    def __len__(self) -> int:
        return len(self._newest)

    def __repr__(self) -> str:
        return f"Row({self.key!r}, {self._newest!r})"
