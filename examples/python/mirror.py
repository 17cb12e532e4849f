"""Keeps a SQLite file in step with the newest cells of a table that has the setting HISTORY.

Usage: mirror.py TABLE FILE [HOST:PORT]. It can be stopped at any time, since each batch of changes is stored with its
token in one transaction. Give the table its HISTORY before its first write, or the file lacks the earlier ones.
"""

import sqlite3
import sys
import time

import grpc
from staffa.v1 import changes_pb2 as pb
from staffa.v1 import row_pb2, table_pb2_grpc

SCHEMA = """
create table if not exists cells (row, family, qualifier, timestamp, value, primary key (row, family, qualifier));
create table if not exists position (id integer primary key, token);
"""
PUT = """
insert into cells values (:row, :family, :qualifier, :timestamp, :value)
on conflict do update set timestamp = :timestamp, value = :value where timestamp <= :timestamp
"""
DELETE = "delete from cells where row = :row and family = :family and "
STATEMENTS = {
    row_pb2.DELETE_MARKER_UNSPECIFIED: PUT,
    row_pb2.DELETE_MARKER_DELETE: DELETE + "qualifier = :qualifier and timestamp = :timestamp",
    row_pb2.DELETE_MARKER_DELETE_COLUMN: DELETE + "qualifier = :qualifier and timestamp <= :timestamp",
    row_pb2.DELETE_MARKER_DELETE_FAMILY_VERSION: DELETE + "timestamp = :timestamp",
    row_pb2.DELETE_MARKER_DELETE_FAMILY: DELETE + "timestamp <= :timestamp",
}
# The last is for a table that is disabled.
PASSING = {"UNAVAILABLE", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION"}


def apply(store: sqlite3.Connection, change: pb.Change) -> None:
    if change.kind == pb.CHANGE_KIND_RESTORE:
        sys.exit("the table was restored from a snapshot, whose rows are not in the stream")
    if change.kind in (pb.CHANGE_KIND_TRUNCATE, pb.CHANGE_KIND_DROP):
        keys = {"start": change.range.start, "stop": change.range.stop}
        store.execute("delete from cells where row >= :start and (:stop = x'' or row < :stop)", keys)
    for row in change.rows:
        # A marker also hides the values of its own write.
        for cell in sorted(row.cells, key=lambda cell: cell.delete_marker):
            column = {"row": row.key, "family": cell.family, "qualifier": cell.qualifier}
            store.execute(STATEMENTS[cell.delete_marker], {**column, "timestamp": cell.timestamp, "value": cell.value})


def follow(tables: table_pb2_grpc.TableServiceStub, table: str, store: sqlite3.Connection) -> None:
    """Returns once the table has been dropped."""
    (token,) = store.execute("select token from position").fetchone() or (b"",)
    for batch in tables.ReadChanges(pb.ReadChangesRequest(table=table, token=token, follow=True)):
        with store:
            for change in batch.changes:
                apply(store, change)
            store.execute("replace into position values (1, ?)", [batch.token])


def main(table: str, file: str, address: str = "127.0.0.1:16020") -> None:
    store = sqlite3.connect(file)
    store.executescript(SCHEMA)
    # A change is as large as its write.
    channel = grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)])
    while True:
        try:
            return follow(table_pb2_grpc.TableServiceStub(channel), table, store)
        except grpc.RpcError as error:
            if error.code().name not in PASSING:
                sys.exit(error.details())
            time.sleep(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
