"""The client of Staffa. `connect` gives a blocking one, and `staffa.aio.connect` one for asyncio."""

from staffa._blocking import Client, Table, connect
from staffa._changes import Change, ChangeBatch
from staffa._errors import BatchError, StaffaError
from staffa._operations import Get, Mutation, Result
from staffa._rows import Cell, Row
from staffa._schema import Schema
from staffa._selection import quote

__all__ = [
    "BatchError",
    "Cell",
    "Change",
    "ChangeBatch",
    "Client",
    "Get",
    "Mutation",
    "Result",
    "Row",
    "Schema",
    "StaffaError",
    "Table",
    "connect",
    "quote",
]
