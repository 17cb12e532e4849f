"""The calls of a client that are not of one table's rows. Each returns once its change is complete."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from google.protobuf.message import Message

from staffa._calls import Endpoint, Plan
from staffa._changes import milliseconds
from staffa._errors import StaffaError
from staffa._rows import Text
from staffa._schema import Families, Schema, Settings, family_messages, schema_of, spelled
from staffa._selection import listed
from staffa.v1 import admin_pb2 as pb


class AdminCalls:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    def call(self, request: Message) -> Plan[Any]:
        """Sends a request of `staffa.v1` that has no method here, such as a grant, and returns its response."""
        return self._endpoint.call(request, is_long=True)

    def _change(self, request: Message) -> Plan[None]:
        yield from self.call(request)

    def create_table(
        self,
        name: str,
        families: Families,
        *,
        settings: Settings | None = None,
        split_keys: Iterable[Text] = (),
        exist_ok: bool = False,
    ) -> Plan[None]:
        """`families` is their names, or their settings by name. `exist_ok` leaves a table that exists as it is."""
        schema = pb.TableSchema(name=name, families=family_messages(families), settings=spelled(settings))
        try:
            yield from self.call(pb.CreateTableRequest(schema=schema, split_keys=listed(split_keys)))
        except StaffaError as error:
            if not (exist_ok and error.kind == "TABLE_EXISTS"):
                raise

    def alter_table(
        self,
        name: str,
        families: Families = (),
        *,
        settings: Settings | None = None,
        delete_families: Text | Iterable[Text] = (),
    ) -> Plan[None]:
        """Adds or changes `families`, changes the named `settings`, and deletes families with their data."""
        changes = [pb.SchemaChange(set_family=family) for family in family_messages(families)]
        changes += [pb.SchemaChange(delete_family=family) for family in listed(delete_families)]
        if settings:
            changes.append(pb.SchemaChange(set_table=pb.SetTableSettings(settings=spelled(settings))))
        return self._change(pb.AlterTableRequest(table=name, changes=changes))

    def describe_table(self, name: str) -> Plan[Schema]:
        return schema_of((yield from self._endpoint.call(pb.DescribeTableRequest(table=name))).table)

    def list_tables(self, namespace: str | None = None) -> Plan[list[str]]:
        response = yield from self._endpoint.call(pb.ListTablesRequest(namespace=namespace))
        return [table.schema.name for table in response.tables]

    def disable_table(self, name: str) -> Plan[None]:
        return self._change(pb.DisableTableRequest(table=name))

    def enable_table(self, name: str) -> Plan[None]:
        return self._change(pb.EnableTableRequest(table=name))

    def truncate_table(self, name: str, *, preserve_splits: bool = False) -> Plan[None]:
        return self._change(pb.TruncateTableRequest(table=name, preserve_splits=preserve_splits))

    def drop_table(self, name: str) -> Plan[None]:
        """The table must be disabled."""
        return self._change(pb.DropTableRequest(table=name))

    def flush_table(self, name: str) -> Plan[None]:
        return self._change(pb.FlushTableRequest(table=name))

    def compact_table(self, name: str, *, major: bool = False) -> Plan[None]:
        return self._change(pb.CompactTableRequest(table=name, major=major, wait=True))

    def clone_table(self, source: str, name: str, *, at: datetime | None = None) -> Plan[None]:
        """`at` must lie within the source's history."""
        return self._change(pb.CloneTableRequest(source=source, table=name, at_ms=milliseconds(at) if at else None))

    def create_namespace(self, name: str) -> Plan[None]:
        return self._change(pb.CreateNamespaceRequest(namespace=pb.Namespace(name=name)))

    def drop_namespace(self, name: str) -> Plan[None]:
        return self._change(pb.DropNamespaceRequest(namespace=name))

    def create_snapshot(self, table: str, snapshot: str) -> Plan[None]:
        return self._change(pb.CreateSnapshotRequest(table=table, snapshot=snapshot))

    def list_snapshots(self) -> Plan[list[str]]:
        return [snapshot.name for snapshot in (yield from self._endpoint.call(pb.ListSnapshotsRequest())).snapshots]

    def clone_snapshot(self, snapshot: str, table: str) -> Plan[None]:
        return self._change(pb.CloneSnapshotRequest(snapshot=snapshot, table=table))

    def restore_snapshot(self, snapshot: str) -> Plan[None]:
        """Its table must be disabled, and stays so."""
        return self._change(pb.RestoreSnapshotRequest(snapshot=snapshot))

    def delete_snapshot(self, snapshot: str) -> Plan[None]:
        return self._change(pb.DeleteSnapshotRequest(snapshot=snapshot))
