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


def run(endpoint: Endpoint, table: str, operations: list[pb.Operation]) -> Plan[list[Result | StaffaError]]:
    results: dict[int, Result | StaffaError] = {}
    left, backoff = list(range(len(operations))), Backoff(endpoint.timeout)
    while True:
        response = yield from endpoint.call(pb.BatchRequest(table=table, operations=[operations[at] for at in left]))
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
            return [results[index] for index in range(len(operations))]
        yield pause
