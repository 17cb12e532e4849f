"""A tour of Staffa's gRPC API. docs/api.md says how to generate the stubs and run it."""

import sys
import uuid

import grpc
from staffa.v1 import admin_pb2, admin_pb2_grpc, table_pb2_grpc
from staffa.v1 import table_pb2 as pb
from staffa.v1.filter_pb2 import Filter

TABLE = "python_users"


def put(row: bytes, qualifier: bytes, value: bytes) -> pb.Mutation:
    edit = pb.Edit(put=pb.Put(family=b"info", qualifier=qualifier, value=value))
    return pb.Mutation(row=row, edits=[edit])


def tour(channel: grpc.Channel) -> None:
    admin = admin_pb2_grpc.AdminServiceStub(channel)
    tables = table_pb2_grpc.TableServiceStub(channel)

    schema = admin_pb2.TableSchema(name=TABLE, families=[admin_pb2.Family(name=b"info")])
    admin.CreateTable(admin_pb2.CreateTableRequest(schema=schema))

    tables.Mutate(pb.MutateRequest(table=TABLE, mutation=put(b"ada", b"city", b"London")))
    row = tables.Get(pb.GetRequest(table=TABLE, get=pb.Get(row=b"ada")), timeout=10).row
    print("ada lives in", row.cells[0].value.decode())

    # A batch succeeds even if some of its items fail, so look at each result.
    cities = {b"alan": b"London", b"grace": b"New York"}
    operations = [pb.Operation(mutation=put(name, b"city", city)) for name, city in cities.items()]
    for result in tables.Batch(pb.BatchRequest(table=TABLE, operations=operations)).results:
        if result.HasField("error"):
            sys.exit(result.error.message)

    # With a nonce, a write is safe to send again: this counts one visit, not two.
    increment = pb.Increment(family=b"info", qualifier=b"visits", amount=1)
    visit = pb.Mutation(row=b"ada", edits=[pb.Edit(increment=increment)], nonce=uuid.uuid4().bytes)
    for _ in range(2):
        counter = tables.Mutate(pb.MutateRequest(table=TABLE, mutation=visit)).row.cells[0]
    print("visits:", int.from_bytes(counter.value, "big", signed=True))

    scan = pb.Scan(select=pb.Selection(filter=Filter(text="ValueFilter(=, 'binary:London')")))
    for response in tables.Scan(pb.ScanRequest(table=TABLE, scan=scan)):
        for row in response.rows:
            print("in London:", row.key.decode())
    print("rows:", tables.Count(pb.CountRequest(table=TABLE)).rows)

    admin.DisableTable(admin_pb2.DisableTableRequest(table=TABLE))
    admin.DropTable(admin_pb2.DropTableRequest(table=TABLE))
    try:
        tables.Get(pb.GetRequest(table=TABLE, get=pb.Get(row=b"ada")))
    except grpc.RpcError as error:
        trailers = {entry.key: entry.value for entry in error.trailing_metadata()}
        print("after the drop:", trailers["staffa-error-kind"])


if __name__ == "__main__":
    with grpc.insecure_channel(sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:16020") as channel:
        tour(channel)
