"""What a call raises."""

from typing import TYPE_CHECKING

import grpc

from staffa.v1 import error_pb2

if TYPE_CHECKING:
    from staffa._operations import Result

_PASSING = {"UNAVAILABLE", "NOT_SERVING", "BUSY"}
# Without the server's trailer, these codes mean that the connection or the stream broke.
_BROKEN = {"UNAVAILABLE", "CANCELLED", "INTERNAL", "RESOURCE_EXHAUSTED", "UNKNOWN"}


class StaffaError(Exception):
    """A failed call. `kind` is a name from `error.proto` without its prefix, such as `TABLE_NOT_FOUND`.

    After `UNAVAILABLE` or `DEADLINE_EXCEEDED`, a write may or may not have taken effect.
    """

    def __init__(self, kind: str, message: str, retry_after_ms: int = 0) -> None:
        super().__init__(kind, message, retry_after_ms)
        self.kind = kind
        self.message = message
        self.retry_after_ms = retry_after_ms

    def __str__(self) -> str:
        return self.message

    @property
    def is_retryable(self) -> bool:
        return self.kind in _PASSING


class BatchError(Exception):
    """Some items of a batch failed. The others took effect, and `results` has an entry for each item."""

    def __init__(self, results: "list[Result | StaffaError]") -> None:
        super().__init__(results)
        self.results = results
        self.errors = {index: error for index, error in enumerate(results) if isinstance(error, StaffaError)}

    def __str__(self) -> str:
        index, first = next(iter(self.errors.items()))
        return f"{len(self.errors)} of {len(self.results)} items failed; item {index}: {first}"


def of_call(error: grpc.RpcError, address: str) -> StaffaError:
    trailers = dict[str, str](tuple(error.trailing_metadata() or ()))  # type: ignore[arg-type]
    if kind := trailers.get("staffa-error-kind"):
        retry_after_ms = int(trailers.get("staffa-retry-after-ms", 0))
        return StaffaError(kind.removeprefix("ERROR_KIND_"), error.details() or "", retry_after_ms)
    code = error.code().name
    return StaffaError("UNAVAILABLE" if code in _BROKEN else code, f"no answer from {address}: {error.details()}")


def of_item(error: error_pb2.Error) -> StaffaError:
    kind = error_pb2.ErrorKind.DESCRIPTOR.values_by_number.get(error.kind)
    name = kind.name.removeprefix("ERROR_KIND_") if kind else "INTERNAL"
    return StaffaError(name, error.message, error.retry_after_ms)
