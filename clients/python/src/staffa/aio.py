"""The client for asyncio. It has the blocking client's methods, to be awaited or iterated with `async for`."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import wraps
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

__all__ = ["Client", "Table", "connect"]

P = ParamSpec("P")


class _Channel:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        address, options = endpoint.address, endpoint.channel_options
        tls = endpoint.credentials
        self.grpc = (
            grpc.aio.secure_channel(address, tls, options) if tls else grpc.aio.insecure_channel(address, options)
        )

    async def run(self, plan: Plan[T]) -> T:
        answer: Any = None
        try:
            while True:
                step = plan.throw(answer) if isinstance(answer, StaffaError) else plan.send(answer)
                answer = await self._take(step)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]

    async def _take(self, step: Send | float) -> Any:
        if not isinstance(step, Send):
            return await asyncio.sleep(step)
        try:
            answer = await self.grpc.unary_unary(*method_of(step.request))(
                step.request, timeout=step.timeout, metadata=self.endpoint.metadata
            )
        except grpc.RpcError as error:
            return of_call(error, self.endpoint.address)
        self.endpoint.has_answered = True
        return answer

    async def read(self, stream: Stream[T]) -> AsyncIterator[T]:
        backoff = None
        while (request := stream.request) is not None:
            call = self.grpc.unary_stream(*method_of(request))(request, metadata=self.endpoint.metadata)
            try:
                async for response in call:
                    backoff, self.endpoint.has_answered = None, True
                    for item in stream.take(response):
                        yield item
                return
            except grpc.RpcError as broken:
                error, backoff = of_call(broken, self.endpoint.address), backoff or self.endpoint.backoff()
            finally:
                call.cancel()
            if (pause := backoff.pause_after(error)) is None:
                raise error
            await asyncio.sleep(pause)


def _awaitable(plan: Callable[Concatenate[Any, P], Plan[T]]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    @wraps(plan, assigned=("__name__", "__doc__"))
    async def method(self: "Client | Table", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._channel.run(plan(self._calls, *args, **kwargs))

    return method


def _iterating(stream: Callable[Concatenate[Any, P], Stream[T]]) -> Callable[Concatenate[Any, P], AsyncIterator[T]]:
    @wraps(stream, assigned=("__name__", "__doc__"))
    def method(self: "Table", /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[T]:
        return self._channel.read(stream(self._calls, *args, **kwargs))

    return method


class Table:
    """The rows of one table."""

    def __init__(self, channel: _Channel, name: str) -> None:
        self.name = name
        self._channel = channel
        self._calls = TableCalls(channel.endpoint, name)

    get = _awaitable(TableCalls.get)
    put = _awaitable(TableCalls.put)
    delete = _awaitable(TableCalls.delete)
    increment = _awaitable(TableCalls.increment)
    mutate = _awaitable(TableCalls.mutate)
    batch = _awaitable(TableCalls.batch)
    count = _awaitable(TableCalls.count)
    write_frame = _awaitable(TableCalls.write_frame)
    scan = _iterating(TableCalls.scan)
    changes = _iterating(TableCalls.changes)

    async def to_arrow(
        self, *, text: bool = False, parallel: int = 4, **options: Unpack[SelectRows]
    ) -> "pyarrow.Table":
        """As `staffa.Table.to_arrow`."""
        from staffa import _frames

        if parallel < 1:
            raise ValueError("parallel must be at least 1")
        turns = asyncio.Semaphore(parallel)

        async def read(scan: ColumnScan) -> "list[pyarrow.Table]":
            async with turns:
                return [_frames.page(batch) async for batch in self._channel.read(scan)]

        tasks = [asyncio.create_task(read(scan)) for scan in await self._channel.run(self._calls.region_scans(options))]
        try:
            return _frames.joined([page for pages in await asyncio.gather(*tasks) for page in pages], text)
        finally:
            for task in tasks:
                task.cancel()

    async def to_pandas(
        self, *, text: bool = False, parallel: int = 4, **options: Unpack[SelectRows]
    ) -> "pandas.DataFrame":
        """As `to_arrow`, with the row keys as the index."""
        from staffa import _frames

        return _frames.to_pandas(await self.to_arrow(text=text, parallel=parallel, **options))


class Client:
    """A connection to a standalone server or a gateway."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._channel = _Channel(endpoint)
        self._calls = AdminCalls(endpoint)

    def table(self, name: str) -> Table:
        return Table(self._channel, name)

    call = _awaitable(AdminCalls.call)
    create_table = _awaitable(AdminCalls.create_table)
    alter_table = _awaitable(AdminCalls.alter_table)
    describe_table = _awaitable(AdminCalls.describe_table)
    list_tables = _awaitable(AdminCalls.list_tables)
    disable_table = _awaitable(AdminCalls.disable_table)
    enable_table = _awaitable(AdminCalls.enable_table)
    truncate_table = _awaitable(AdminCalls.truncate_table)
    drop_table = _awaitable(AdminCalls.drop_table)
    flush_table = _awaitable(AdminCalls.flush_table)
    compact_table = _awaitable(AdminCalls.compact_table)
    clone_table = _awaitable(AdminCalls.clone_table)
    create_namespace = _awaitable(AdminCalls.create_namespace)
    drop_namespace = _awaitable(AdminCalls.drop_namespace)
    create_snapshot = _awaitable(AdminCalls.create_snapshot)
    list_snapshots = _awaitable(AdminCalls.list_snapshots)
    clone_snapshot = _awaitable(AdminCalls.clone_snapshot)
    restore_snapshot = _awaitable(AdminCalls.restore_snapshot)
    delete_snapshot = _awaitable(AdminCalls.delete_snapshot)

    async def close(self) -> None:
        await self._channel.grpc.close(None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def connect(address: str = DEFAULT_ADDRESS, **options: Unpack[Options]) -> Client:
    """As `staffa.connect`. Call it in the event loop that is to use the client."""
    return Client(Endpoint(address, options))
