"""A table's change stream."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal, NamedTuple

from staffa._rows import Row
from staffa.v1 import changes_pb2 as pb

Since = Literal["start", "now"] | datetime | bytes


class Change(NamedTuple):
    kind: str
    """`WRITE` or `BULK_LOAD`, which have rows; or `TRUNCATE`, `RESTORE` or `DROP` of the keys in a range."""
    commit_ms: int
    rows: list[Row]
    start: bytes
    stop: bytes


class ChangeBatch(NamedTuple):
    changes: list[Change]
    """A heartbeat has none."""
    token: bytes
    """Give it as `since` to go on after these changes."""
    watermark_ms: int
    """Every write that was committed by this time has now been given."""


def milliseconds(time: datetime) -> int:
    if time.tzinfo is None:
        raise ValueError("give the time a zone, as with tzinfo=datetime.UTC")
    return int(time.replace(microsecond=0).timestamp()) * 1000 + time.microsecond // 1000


class ChangeStream:
    def __init__(self, request: pb.ReadChangesRequest, since: Since) -> None:
        self.request = request
        if isinstance(since, bytes):
            request.token = since
        elif isinstance(since, datetime):
            request.after_ms = milliseconds(since)
        elif since == "now":
            request.now = True
        elif since != "start":
            raise ValueError("since must be 'start', 'now', a datetime or a token")

    def take(self, response: pb.ReadChangesResponse) -> Iterable[ChangeBatch]:
        self.request.token = response.token
        return [ChangeBatch([_change(change) for change in response.changes], response.token, response.watermark_ms)]


def _change(change: pb.Change) -> Change:
    kind = pb.ChangeKind.Name(change.kind).removeprefix("CHANGE_KIND_")
    return Change(kind, change.commit_ms, [Row(row) for row in change.rows], change.range.start, change.range.stop)
