"""Which rows and cells a read wants."""

from collections.abc import Iterable
from typing import Any, TypedDict

from staffa._rows import Text, to_bytes
from staffa.v1 import filter_pb2, row_pb2, table_pb2

Filter = str | filter_pb2.Filter


class Select(TypedDict, total=False):
    columns: Text | Iterable[Text]
    """Each a family, or `family:qualifier`."""
    filter: Filter
    """In HBase's filter language, or as a message."""
    versions: int
    min_timestamp: int
    """Included."""
    max_timestamp: int
    """Excluded."""


class SelectRows(Select, total=False):
    start: Text
    """The lowest key, included."""
    stop: Text
    """Excluded."""
    prefix: Text


class SelectScan(SelectRows, total=False):
    limit: int
    reversed: bool


def quote(text: str) -> str:
    """`text` as a string of the filter language, whatever it holds."""
    return "'" + text.replace("'", "''") + "'"


def listed(names: Text | Iterable[Text]) -> list[bytes]:
    return [to_bytes(name) for name in ([names] if isinstance(names, str | bytes) else names)]


def check_options(options: Iterable[str], known: Any) -> None:
    """Only a type checker would notice a mistyped name in `**options`, and the read would then select too much."""
    if unknown := set(options) - known.__optional_keys__:
        raise TypeError(f"unknown option {min(unknown)!r}; there are {', '.join(sorted(known.__optional_keys__))}")


def filter_message(filter: Filter) -> filter_pb2.Filter:
    return filter_pb2.Filter(text=filter) if isinstance(filter, str) else filter


def selection_message(options: Select) -> table_pb2.Selection:
    times = row_pb2.TimeRange(min=options.get("min_timestamp"), max=options.get("max_timestamp"))
    message = table_pb2.Selection(versions=options.get("versions"), time_range=times)
    for column in listed(options.get("columns", ())):
        family, colon, qualifier = column.partition(b":")
        message.columns.add(family=family, qualifier=qualifier if colon else None)
    if filter := options.get("filter"):
        message.filter.CopyFrom(filter_message(filter))
    return message


def scan_message(options: SelectScan) -> table_pb2.Scan:
    check_options(options, SelectScan)
    return table_pb2.Scan(
        range=row_pb2.KeyRange(start=to_bytes(options.get("start", b"")), stop=to_bytes(options.get("stop", b""))),
        prefix=to_bytes(options.get("prefix", b"")),
        select=selection_message(options),
        limit=options.get("limit"),
        reversed=options.get("reversed", False),
    )
