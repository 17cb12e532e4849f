"""Random parts of calls, from so few rows, columns and times that calls meet each other."""

import random
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
# A method and its arguments. A call that opens a scanner stands for reading and closing it too.
Call = tuple[Any, ...]

ABSENT_TABLE = b"thrift_absent"


class Draw(random.Random):
    def __init__(self, seed: int, table: bytes) -> None:
        super().__init__(seed)
        self.own_table, self.prefix = table, b""
        # A conditional write to a missing family fails on HBase only if its condition holds.
        self.is_conditional = False

    def one_in(self, count: int) -> bool:
        return self.randrange(count) == 0

    def maybe(self, count: int, make: Callable[[], T]) -> T | None:
        return make() if self.one_in(count) else None

    def some(self, make: Callable[[], T], least: int = 1) -> list[T]:
        return [make() for _ in range(self.randint(least, 4))]

    def table(self) -> bytes:
        return ABSENT_TABLE if self.one_in(200) else self.own_table

    def row(self) -> bytes:
        return self.rows(1)[0]

    def rows(self, count: int | None = None) -> list[bytes]:
        """All different: HBase gives a batch one timestamp, where Staffa keeps a row's versions apart."""
        ends = self.sample([b"a", b"ab", b"b", b"c\0", b"d", b"\xff"], count or self.randint(1, 4))
        return [self.prefix + end for end in ends]

    def family(self) -> bytes:
        return b"absent" if self.one_in(150) and not self.is_conditional else self.choice([b"f", b"f", b"g"])

    def conditional(self, make: Callable[..., T], *arguments: Any) -> T:
        self.is_conditional = True
        write = make(*arguments)
        self.is_conditional = False
        return write

    def qualifier(self) -> bytes:
        return self.choice([b"", b"a", b"a:b", b"b", b"\xfe"])

    def counters(self) -> list[bytes]:
        return self.sample([b"n", b"m", b"a"], self.randint(1, 2))

    def value(self) -> bytes:
        return self.choice([b"", b"x", b"y", b"xy", b"\0\xff", bytes(8)])

    def amount(self) -> int:
        return self.choice([0, 1, -7, 2**62])

    def time(self) -> int:
        return self.randrange(12)

    def filter(self) -> bytes:
        """None counts or leaps over columns, which HBase gets wrong after an empty qualifier."""
        operator = self.choice(["=", "!=", "<", ">="])
        filters = [
            f"ValueFilter({operator}, 'binary:x')",
            f"QualifierFilter({operator}, 'binaryprefix:a')",
            f"FamilyFilter({operator}, 'binary:g')",
            "RowFilter(=, 'regexstring:[ab]$')",
            "KeyOnlyFilter()",
            f"TimestampsFilter({self.time()}, {self.time()})",
        ]
        if self.one_in(4):
            return self.choice([b"FirstKeyOnlyFilter()", b"PrefixFilter('" + self.prefix + b"a')", b"Broken("])
        return self.choice([" AND ", " OR "]).join(self.sample(filters, self.randint(1, 2))).encode()
