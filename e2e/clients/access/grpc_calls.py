"""Every method of proto/staffa/v1."""

import importlib
import os
from pathlib import Path

import grpc
from google.protobuf.message_factory import GetMessageClass

from rules import REPOSITORY, Need, Outcome, outcome_of

FILES = [importlib.import_module(f"staffa.v1.{it.stem}_pb2") for it in REPOSITORY.glob("proto/staffa/v1/*.proto")]
METHODS = {
    f"{service.name}/{method.name}": method
    for file in FILES
    for service in file.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}
ID = "00000000000000ff"


def reads(table, family):
    select = {"columns": [{"family": family}]} if family else {}
    return {"table": table, "get": {"row": b"r", "select": select}}, {"table": table, "scan": {"select": select}}


def rules(table, region):
    """Each request is fields, or makes them of a family."""
    of_table, snapshot, namespace = {"table": table}, {"snapshot": "kept"}, {"namespace": "made"}
    grant = {"grant": {"principal": "other", "table": table, "family": b"f", "rights": "R"}}
    (get_row, scan_rows), address = reads(table, None), {"server_address": "127.0.0.1:1"}

    def put(family):
        return {"row": b"r", "edits": [{"put": {"family": family, "qualifier": b"q", "value": b"v"}}]}

    def batch(family):
        return {**of_table, "operations": [{"get": get_row["get"]}, {"mutation": put(family)}]}

    def bulk_load(family):
        return {**of_table, "id": os.urandom(16), "start": b"r", "families": [family], "is_last": True}

    def changes(family=None):
        return {**of_table, "select": {"families": [family] if family else []}}

    def change_page(family):
        return {**changes(family), "page_bytes": 1000}

    def multiplexed(kind, request):
        return lambda family: {"calls": [{"id": 1, kind: request(family)}]}

    data = {
        "Get": ("get", lambda family: reads(table, family)[0]),
        "Scan": ("scan_page", lambda family: reads(table, family)[1]),
        "Count": ("count_page", lambda family: reads(table, family)[1]),
        "Mutate": ("mutate", lambda family: {**of_table, "mutation": put(family)}),
        "Batch": ("batch", batch),
        "MutateRows": ("mutate_rows", lambda family: {**of_table, "mutations": [put(family)]}),
    }
    for name, (kind, request) in data.items():
        yield f"TableService/{name}", Need.FAMILY, request
        yield f"MultiplexService/Multiplex {kind}", Need.FAMILY, multiplexed(kind, request)
    yield "MultiplexService/Multiplex bulk_load", Need.FAMILY, multiplexed("bulk_load", bulk_load)
    yield "MultiplexService/Multiplex change_page", Need.FAMILY, multiplexed("change_page", change_page)
    yield "TableService/ReadChanges", Need.FAMILY, changes
    yield "TableService/ReadChanges of rows", Need.SOME_FAMILY, changes()
    yield "TableService/Aggregate", Need.FAMILY, lambda family: {**reads(table, family)[1], "type": "NUMBER_TYPE_INT64"}
    yield "TableService/Get of a row", Need.SOME_FAMILY, get_row
    yield "TableService/Scan of rows", Need.SOME_FAMILY, scan_rows
    yield "MultiplexService/Multiplex a row", Need.SOME_FAMILY, {"calls": [{"get": get_row}]}
    as_full = {"get": get_row, "delegation": {"identity": {"user": "full"}}}
    yield "MultiplexService/Multiplex for another", Need.CLUSTER, {"calls": [as_full]}
    yield "LocatorService/Locate", Need.SOME_RIGHT, of_table

    for name in "DescribeTable", "ListRegions":
        yield f"AdminService/{name}", Need.SOME_RIGHT, of_table
    yield "AdminService/DescribeRegion", Need.SOME_RIGHT, {**of_table, "region_id": region}
    for name in "ListTables", "ListNamespaces", "ListSnapshots", "GetClusterStatus":
        yield f"AdminService/{name}", Need.IDENTITY, {}
    for name in "DrainServer", "ReportServerExit":
        yield f"AdminService/{name}", Need.CLUSTER, {"server_id": ID}
    commands = {
        "CreateTable": {"schema": {"name": "made", "families": [{"name": b"f"}]}},
        "AlterTable": {**of_table, "changes": [{"set_table": {"settings": {"METADATA.k": "v"}}}]},
        "CreateSnapshot": {**of_table, **snapshot},
        "CloneSnapshot": {"table": "clone", **snapshot},
        "CloneTable": {"source": table, "table": "twin"},
        "ReadDroppedChanges": {"page": of_table},
        "RestoreSnapshot": snapshot,
        "DeleteSnapshot": snapshot,
        "BeginSnapshotImport": {**of_table, "snapshot": "imported"},
        "FinishSnapshotImport": {"snapshot": "imported"},
        "CreateNamespace": {"namespace": {"name": "made"}},
        "AlterNamespace": namespace,
        "DropNamespace": namespace,
        "MergeRegions": {"region_ids": [ID, "00000000000000fe"]},
        "MoveRegion": {"region_id": ID},
        "TruncateRegion": {**of_table, "region_id": ID},
        "SetCompactions": {"on": True},
        "ClearBlockCache": of_table,
        "ListSlowRequests": {},
        "ClearSlowLog": {},
        "BalanceRegions": {},
        "SetSwitch": {"switch": "SWITCH_BALANCE", "on": True},
        "DecommissionServer": address,
        "RecommissionServer": address,
        "AbandonWalTail": {"server_id": "0000000000000001"},
        "SplitRegions": {**of_table, "key": b"m"},
        **{f"{verb}Table": of_table for verb in ("Flush", "Compact", "Enable", "Disable", "Truncate", "Drop")},
    }
    for name, request in commands.items():
        yield f"AdminService/{name}", Need.MORE, request

    for name in "WhoAmI", "ListGrants":
        yield f"AccessService/{name}", Need.IDENTITY, {}
    commands = {
        "GrantRights": grant,
        "RevokeRights": grant,
        "CreateToken": {"token": {"name": "made", "identity": {"user": "full"}}, "sha256": bytes(32)},
        "RevokeToken": {"name": "made"},
        "SetQuota": {"quota": {"user": "other", "amount": 1, "period_ms": 1000}},
        "SetUserEnabled": {"user": "other", "enabled": True},
        "ListTokens": {},
        "ListDisabledUsers": {},
        "ListQuotas": {},
    }
    for name, request in commands.items():
        yield f"AccessService/{name}", Need.MORE, request
    config = {"cluster_key": "staffa://127.0.0.1:1"}
    commands = {
        "AddPeer": {"peer": {"id": "absent", "config": config}},
        "UpdatePeer": {"id": "absent", "config": config},
        "SetPeerEnabled": {"id": "absent"},
        "RemovePeer": {"id": "absent"},
        "ListPeers": {},
        "EnableTableReplication": of_table,
    }
    for name, request in commands.items():
        yield f"ReplicationService/{name}", Need.MORE, request
    # One rule guards each of these services as a whole.
    internal = ("RegionHostService/", "JournalService/")
    yield from ((name, Need.CLUSTER, {}) for name in METHODS if name.startswith(internal))


def send(address, caller, name, fields):
    pem = Path(caller.pem).read_bytes() if caller.pem else None
    credentials = grpc.ssl_channel_credentials(Path(caller.authority).read_bytes(), pem, pem)
    headers = [("authorization", f"Bearer {caller.token}")] if caller.token else []
    with grpc.secure_channel(address, credentials) as channel:
        request = GetMessageClass(METHODS[name].input_type)(**fields).SerializeToString()
        try:
            answer = b"".join(channel.stream_stream(f"/staffa.v1.{name}")(iter([request]), 120, headers))
        except grpc.RpcError as error:
            codes = {"UNAUTHENTICATED": Outcome.UNKNOWN_CALLER, "PERMISSION_DENIED": Outcome.DENIED}
            return codes.get(error.code().name, Outcome.FAILED), error.details().encode()
    for inner in getattr(GetMessageClass(METHODS[name].output_type).FromString(answer), "answers", []):
        if inner.HasField("error"):
            return outcome_of(inner.error.message), answer
    return Outcome.DONE, answer


def calls(address, table, owner):
    def call(name, request):
        return lambda caller, family: send(address, caller, name, request(family) if callable(request) else request)

    listed = send(address, owner, "AdminService/ListRegions", {"table": table})[1]
    region = GetMessageClass(METHODS["AdminService/ListRegions"].output_type).FromString(listed).regions[0].region.id
    return METHODS, {name: (need, call(name.split()[0], request)) for name, need, request in rules(table, region)}
