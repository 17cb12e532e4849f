"""Cuts a batch into requests, and sends the items again that can be retried."""

from collections.abc import Iterable, Iterator

from staffa._calls import Backoff, Endpoint, Plan
from staffa._errors import StaffaError, of_item
from staffa._operations import Get, Mutation, Result
from staffa._rows import Row
from staffa.v1 import table_pb2 as pb

_REQUEST_BYTES = 2 << 20
_REQUEST_ITEMS = 2000


def requests(items: Iterable[Get | Mutation]) -> Iterator[list[pb.Operation]]:
    """No request has a row twice, so a retry cannot pass a later item of its row."""
    operations: list[pb.Operation] = []
    keys: set[bytes] = set()
    size = 0
    for item in items:
        operation = item.to_operation()
        size += operation.ByteSize()
        if operations and (item.key in keys or size > _REQUEST_BYTES or len(operations) == _REQUEST_ITEMS):
            yield operations
            operations, keys, size = [], set(), operation.ByteSize()
        operations.append(operation)
        keys.add(item.key)
    if operations:
        yield operations


Results = list[Result | StaffaError]


def run(endpoint: Endpoint, table: str, operations: list[pb.Operation]) -> Plan[tuple[Results, StaffaError | None]]:
    """Also returns the error of a whole request, which is then that of each of its items too."""
    results: dict[int, Result | StaffaError] = {}
    left, backoff = list(range(len(operations))), Backoff(endpoint.timeout)
    while True:
        request = pb.BatchRequest(table=table, operations=[operations[at] for at in left])
        try:
            response = yield from endpoint.call(request)
        except StaffaError as failure:
            results.update(dict.fromkeys(left, failure))
            return [results[index] for index in range(len(operations))], failure
        passing: dict[int, StaffaError] = {}
        for index, result in zip(left, response.results, strict=True):
            if not result.HasField("error"):
                results[index] = Result(result.applied, Row(result.row))
                continue
            results[index] = error = of_item(result.error)
            if error.is_retryable:
                passing[index] = error
        # A large answer is cut short with BUSY, which is no reason to wait.
        has_progressed, left = len(passing) < len(left), list(passing)
        pause = None if not left else 0.0 if has_progressed else backoff.pause_after(passing[left[0]])
        if pause is None:
            return [results[index] for index in range(len(operations))], None
        yield pause
