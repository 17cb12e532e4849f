"""The blocking client. It is safe to share between threads."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from itertools import takewhile
from threading import Event
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, Unpack

import grpc

from staffa._admin import AdminCalls
from staffa._calls import DEFAULT_ADDRESS, Endpoint, Options, Plan, Send, Stream, T, method_of
from staffa._errors import StaffaError, of_call
from staffa._scans import ColumnScan
from staffa._selection import SelectRows
from staffa._table import TableCalls

if TYPE_CHECKING:
    import pandas
    import pyarrow

P = ParamSpec("P")


class _Channel:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        address, options = endpoint.address, endpoint.channel_options
        tls = endpoint.credentials
        self.grpc = grpc.secure_channel(address, tls, options) if tls else grpc.insecure_channel(address, options)

    def run(self, plan: Plan[T]) -> T:
        answer: Any = None
        try:
            while True:
                step = plan.throw(answer) if isinstance(answer, StaffaError) else plan.send(answer)
                answer = self._take(step)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]

    def _take(self, step: Send | float) -> Any:
        if not isinstance(step, Send):
            return time.sleep(step)
        try:
            answer = self.grpc.unary_unary(*method_of(step.request))(
                step.request, timeout=step.timeout, metadata=self.endpoint.metadata
            )
        except grpc.RpcError as error:
            return of_call(error, self.endpoint.address)
        self.endpoint.has_answered = True
        return answer

    def read(self, stream: Stream[T]) -> Iterator[T]:
        backoff = None
        while (request := stream.request) is not None:
            call = self.grpc.unary_stream(*method_of(request))(request, metadata=self.endpoint.metadata)
            try:
                for response in call:
                    backoff, self.endpoint.has_answered = None, True
                    yield from stream.take(response)
                return
            except grpc.RpcError as broken:
                error, backoff = of_call(broken, self.endpoint.address), backoff or self.endpoint.backoff()
            finally:
                call.cancel()
            if (pause := backoff.pause_after(error)) is None:
                raise error
            time.sleep(pause)


def _blocking(plan: Callable[Concatenate[Any, P], Plan[T]]) -> Callable[Concatenate[Any, P], T]:
    @wraps(plan, assigned=("__name__", "__doc__"))
    def method(self: "Client | Table", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._channel.run(plan(self._calls, *args, **kwargs))

    return method


def _iterating(stream: Callable[Concatenate[Any, P], Stream[T]]) -> Callable[Concatenate[Any, P], Iterator[T]]:
    @wraps(stream, assigned=("__name__", "__doc__"))
    def method(self: "Table", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        return self._channel.read(stream(self._calls, *args, **kwargs))

    return method


class Table:
    """The rows of one table."""

    def __init__(self, channel: _Channel, name: str) -> None:
        self.name = name
        self._channel = channel
        self._calls = TableCalls(channel.endpoint, name)

    get = _blocking(TableCalls.get)
    put = _blocking(TableCalls.put)
    delete = _blocking(TableCalls.delete)
    increment = _blocking(TableCalls.increment)
    mutate = _blocking(TableCalls.mutate)
    batch = _blocking(TableCalls.batch)
    count = _blocking(TableCalls.count)
    write_frame = _blocking(TableCalls.write_frame)
    scan = _iterating(TableCalls.scan)
    changes = _iterating(TableCalls.changes)

    def to_arrow(self, *, text: bool = False, parallel: int = 4, **options: Unpack[SelectRows]) -> "pyarrow.Table":
        """Reads `parallel` regions at once into `row_key` and a column for each `family:qualifier`, in key order.

        The values are bytes or, with `text`, strings.
        """
        from staffa import _frames

        has_ended = Event()

        def read(scan: ColumnScan) -> "list[pyarrow.Table]":
            return list(map(_frames.page, takewhile(lambda _: not has_ended.is_set(), self._channel.read(scan))))

        scans = self._channel.run(self._calls.region_scans(options))
        with ThreadPoolExecutor(parallel) as pool:
            try:
                return _frames.joined([page for pages in pool.map(read, scans) for page in pages], text)
            finally:
                has_ended.set()

    def to_pandas(self, *, text: bool = False, parallel: int = 4, **options: Unpack[SelectRows]) -> "pandas.DataFrame":
        """As `to_arrow`, with the row keys as the index."""
        from staffa import _frames

        return _frames.to_pandas(self.to_arrow(text=text, parallel=parallel, **options))


class Client:
    """A connection to a standalone server or a gateway."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._channel = _Channel(endpoint)
        self._calls = AdminCalls(endpoint)

    def table(self, name: str) -> Table:
        return Table(self._channel, name)

    call = _blocking(AdminCalls.call)
    create_table = _blocking(AdminCalls.create_table)
    alter_table = _blocking(AdminCalls.alter_table)
    describe_table = _blocking(AdminCalls.describe_table)
    list_tables = _blocking(AdminCalls.list_tables)
    disable_table = _blocking(AdminCalls.disable_table)
    enable_table = _blocking(AdminCalls.enable_table)
    truncate_table = _blocking(AdminCalls.truncate_table)
    drop_table = _blocking(AdminCalls.drop_table)
    flush_table = _blocking(AdminCalls.flush_table)
    compact_table = _blocking(AdminCalls.compact_table)
    clone_table = _blocking(AdminCalls.clone_table)
    create_namespace = _blocking(AdminCalls.create_namespace)
    drop_namespace = _blocking(AdminCalls.drop_namespace)
    create_snapshot = _blocking(AdminCalls.create_snapshot)
    list_snapshots = _blocking(AdminCalls.list_snapshots)
    clone_snapshot = _blocking(AdminCalls.clone_snapshot)
    restore_snapshot = _blocking(AdminCalls.restore_snapshot)
    delete_snapshot = _blocking(AdminCalls.delete_snapshot)

    def close(self) -> None:
        self._channel.grpc.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(address: str = DEFAULT_ADDRESS, **options: Unpack[Options]) -> Client:
    """`address` is `HOST:PORT`. The connection is made by the first call."""
    return Client(Endpoint(address, options))
