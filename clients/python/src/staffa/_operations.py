"""Reads and writes of one row, alone or as the items of a batch."""

import os
from typing import NamedTuple, Self, Unpack

from staffa._rows import Row, Text, split_column, to_bytes
from staffa._selection import Filter, Select, check_options, filter_message, selection_message
from staffa.v1 import filter_pb2
from staffa.v1 import table_pb2 as pb


class Result(NamedTuple):
    applied: bool
    """False if a mutation's condition did not hold."""
    row: Row
    """A get's row, or the cells that increments and appends wrote."""


class Get:
    """A read of one row."""

    def __init__(self, row: Text, **options: Unpack[Select]) -> None:
        check_options(options, Select)
        self.key = to_bytes(row)
        self._message = pb.Get(row=self.key, select=selection_message(options))

    def to_operation(self) -> pb.Operation:
        return pb.Operation(get=self._message)


class Mutation:
    """Changes to one row, which apply together or not at all. Each method returns the mutation."""

    def __init__(self, row: Text) -> None:
        self.key = to_bytes(row)
        self._message = pb.Mutation(row=self.key, never_first_attempt=True)

    def put(self, column: Text, value: Text, *, timestamp: int | None = None, ttl_ms: int | None = None) -> Self:
        family, qualifier = split_column(column)
        put = pb.Put(family=family, qualifier=qualifier, value=to_bytes(value), timestamp=timestamp, ttl_ms=ttl_ms)
        self._message.edits.add(put=put)
        return self

    def delete(self, column: Text | None = None, *, timestamp: int | None = None) -> Self:
        """Hides the row, a family or a `family:qualifier`, at the timestamp and below."""
        family, colon, qualifier = to_bytes(b"" if column is None else column).partition(b":")
        scope = pb.DELETE_SCOPE_ROW if column is None else pb.DELETE_SCOPE_COLUMN if colon else pb.DELETE_SCOPE_FAMILY
        self._message.edits.add(delete=pb.Delete(scope=scope, family=family, qualifier=qualifier, timestamp=timestamp))
        return self

    def delete_version(self, column: Text, *, timestamp: int | None = None) -> Self:
        """Hides one version of a column, by default the newest."""
        family, qualifier = split_column(column)
        delete = pb.Delete(scope=pb.DELETE_SCOPE_VERSION, family=family, qualifier=qualifier, timestamp=timestamp)
        self._message.edits.add(delete=delete)
        return self

    def increment(self, column: Text, amount: int = 1) -> Self:
        family, qualifier = split_column(column)
        self._message.edits.add(increment=pb.Increment(family=family, qualifier=qualifier, amount=amount))
        return self

    def append(self, column: Text, value: Text) -> Self:
        family, qualifier = split_column(column)
        self._message.edits.add(append=pb.Append(family=family, qualifier=qualifier, value=to_bytes(value)))
        return self

    def if_equal(self, column: Text, value: Text | None) -> Self:
        """Applies only if the column has this value or, with None, is missing or empty."""
        family, qualifier = split_column(column)
        wanted, equal = to_bytes(b"" if value is None else value), filter_pb2.COMPARE_OPERATOR_EQUAL
        test = pb.ValueCondition(family=family, qualifier=qualifier, op=equal, value=wanted)
        return self._only_if(pb.Condition(value=test))

    def if_matches(self, filter: Filter) -> Self:
        """Applies only if a get of the row with this filter finds a cell."""
        return self._only_if(pb.Condition(filter=filter_message(filter)))

    def _only_if(self, condition: pb.Condition) -> Self:
        if self._message.HasField("condition"):
            raise ValueError("a mutation has one condition; join several in the filter of if_matches")
        self._message.condition.CopyFrom(condition)
        return self

    def to_operation(self) -> pb.Operation:
        """Each has a new nonce, so that it applies once however often it is retried."""
        operation = pb.Operation(mutation=self._message)
        operation.mutation.nonce = os.urandom(16)
        return operation
