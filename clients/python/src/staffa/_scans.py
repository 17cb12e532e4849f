"""Scans that go on after a broken stream."""

from collections.abc import Iterable

from staffa._errors import StaffaError
from staffa._rows import Row
from staffa.v1 import table_pb2 as pb


class _Scan:
    def __init__(self, request: pb.ScanRequest) -> None:
        self.request: pb.ScanRequest | None = request

    def _advance(self, response: pb.ScanResponse) -> None:
        if self.request is not None and response.resume_token:
            self.request.resume_token = response.resume_token
        else:
            self.request = None


class RowScan(_Scan):
    def take(self, response: pb.ScanResponse) -> Iterable[Row]:
        self._advance(response)
        return map(Row, response.rows)


class ColumnScan(_Scan):
    def take(self, response: pb.ScanResponse) -> Iterable[pb.ColumnBatch]:
        if not response.HasField("columns"):
            raise StaffaError("UNSUPPORTED", "the server is too old to send columns; upgrade it")
        self._advance(response)
        return [response.columns]
