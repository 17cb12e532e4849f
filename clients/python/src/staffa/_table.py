"""The calls on one table's rows."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack, cast

from staffa import _batches
from staffa._calls import Endpoint, Plan, Stream
from staffa._changes import ChangeBatch, ChangeStream, Since
from staffa._errors import BatchError, StaffaError
from staffa._operations import Get, Mutation, Result
from staffa._rows import Row, Text, to_bytes
from staffa._scans import ColumnScan, RowScan
from staffa._selection import Select, SelectRows, SelectScan, check_options, listed, scan_message
from staffa.v1 import admin_pb2, changes_pb2, row_pb2
from staffa.v1 import table_pb2 as pb

Values = Mapping[str, Text] | Mapping[bytes, Text]


class TableCalls:
    def __init__(self, endpoint: Endpoint, name: str) -> None:
        self._endpoint = endpoint
        self._name = name

    def get(self, row: Text, **options: Unpack[Select]) -> Plan[Row]:
        """Reads one row, which is empty if it does not exist."""
        request = pb.GetRequest(table=self._name, get=Get(row, **options).to_operation().get)
        return Row((yield from self._endpoint.call(request)).row)

    def mutate(self, mutation: Mutation) -> Plan[Result]:
        request = pb.MutateRequest(table=self._name, mutation=mutation.to_operation().mutation)
        response = yield from self._endpoint.call(request)
        return Result(response.applied, Row(response.row))

    def put(self, row: Text, values: Values, *, timestamp: int | None = None, ttl_ms: int | None = None) -> Plan[None]:
        """Writes `values`, by `family:qualifier`, together."""
        mutation = Mutation(row)
        for column, value in values.items():
            mutation.put(column, value, timestamp=timestamp, ttl_ms=ttl_ms)
        yield from self.mutate(mutation)

    def delete(self, row: Text, columns: Text | Iterable[Text] | None = None) -> Plan[None]:
        """Deletes the row, or only these families and columns."""
        mutation = Mutation(row).delete() if columns is None else Mutation(row)
        for column in listed(() if columns is None else columns):
            mutation.delete(column)
        yield from self.mutate(mutation)

    def increment(self, row: Text, column: Text, amount: int = 1) -> Plan[int]:
        """Returns the counter's new value."""
        return (yield from self.mutate(Mutation(row).increment(column, amount))).row.counter(column)

    def batch(self, items: Iterable[Get | Mutation]) -> Plan[list[Result]]:
        """Runs any number of items, those of one row in order. It is not atomic: if some fail, it raises BatchError."""
        results: _batches.Results = []
        failure = None
        for operations in _batches.requests(items):
            if failure:
                results += [StaffaError("CANCELLED", f"it was not sent, after: {failure}")] * len(operations)
            else:
                done, failure = yield from _batches.run(self._endpoint, self._name, operations)
                results += done
        if failure and not any(isinstance(result, Result) for result in results):
            raise failure
        if any(isinstance(result, StaffaError) for result in results):
            raise BatchError(results)
        return cast(list[Result], results)

    def write_frame(self, frame: Any, *, family: Text | None = None, key: str | None = None) -> Plan[int]:
        """Writes a DataFrame or an Arrow table, and returns how many rows had a value. It stops at the first failure.

        `key` is the column of row keys: by default the index if it has a name, or else `row_key`. Without `family`,
        each other column is named `family:qualifier`. A null makes no cell, and other types than bytes become text.
        """
        from staffa import _frames

        written = 0
        for operations in _batches.requests(_frames.mutations(frame, family, key)):
            results, _ = yield from _batches.run(self._endpoint, self._name, operations)
            for operation, result in zip(operations, results, strict=True):
                if isinstance(result, StaffaError):
                    raise StaffaError(result.kind, f"row {operation.mutation.row!r:.100}: {result}")
            written += len(results)
        return written

    def count(self, **options: Unpack[SelectScan]) -> Plan[int]:
        """Counts the rows that a scan would give, on the servers."""
        request = pb.CountRequest(table=self._name, scan=scan_message(options))
        return int((yield from self._endpoint.call(request, is_long=True)).rows)

    def scan(self, **options: Unpack[SelectScan]) -> Stream[Row]:
        """Gives rows in key order. After a lost server it goes on from the same place."""
        return RowScan(pb.ScanRequest(table=self._name, scan=scan_message(options)))

    def changes(
        self,
        since: Since = "start",
        *,
        follow: bool = False,
        start: Text = b"",
        stop: Text = b"",
        families: Text | Iterable[Text] = (),
        shard: int = 0,
        shards: int = 1,
    ) -> Stream[ChangeBatch]:
        """Gives the writes of a table that has the setting HISTORY. Without `follow`, it ends at the present."""
        keys = row_pb2.KeyRange(start=to_bytes(start), stop=to_bytes(stop))
        select = changes_pb2.ChangeSelection(range=keys, families=listed(families), shard=shard, shards=shards)
        return ChangeStream(changes_pb2.ReadChangesRequest(table=self._name, select=select, follow=follow), since)

    def region_scans(self, options: SelectRows) -> Plan[list[ColumnScan]]:
        """A scan for each region's share of the rows, in key order."""
        check_options(options, SelectRows)
        whole = pb.ScanRequest(table=self._name, scan=scan_message(cast(SelectScan, options)), columnar=True)
        whole.scan.select.no_cache = True
        regions = (yield from self._endpoint.call(admin_pb2.ListRegionsRequest(table=self._name))).regions
        start, stop = whole.scan.range.start, whole.scan.range.stop
        # Only the boundaries are used, so a split or a merge meanwhile loses no row.
        starts = {location.region.range.start for location in regions}
        cuts = sorted(key for key in starts if key > start and (not stop or key < stop))
        scans = []
        for low, high in zip([start, *cuts], [*cuts, stop], strict=True):
            request = pb.ScanRequest()
            request.CopyFrom(whole)
            request.scan.range.start, request.scan.range.stop = low, high
            scans.append(ColumnScan(request))
        return scans
