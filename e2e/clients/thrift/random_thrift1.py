"""Random calls of Thrift 1."""

from typing import Any

from apis import one
from draw import Call, Draw


class Thrift1(Draw):
    version, scanner_calls = 1, ("scannerGetList", "scannerClose")

    def opening(self) -> list[Call]:
        table = self.own_table
        families = [one.ColumnDescriptor(b"f:"), one.ColumnDescriptor(b"g", 1, "gz", True, "ROW", 0, 0, True, -1)]
        return [
            ("getThriftServerType",),
            ("getTableRegions", table),
            ("createTable", table, [one.ColumnDescriptor(b"f:", compression="squeeze")]),
            ("createTable", table, families),
            ("createTable", table, families),
            ("getColumnDescriptors", table),
            ("getTableRegions", table),
            ("getRegionInfo", table + b",a,99999999999999"),
            ("enableTable", table),
            ("deleteTable", table),
        ]

    def closing(self) -> list[Call]:
        methods = ["compact", "majorCompact", "isTableEnabled", "disableTable", "disableTable", "isTableEnabled"]
        methods += ["enableTable", "disableTable", "deleteTable", "isTableEnabled", "getColumnDescriptors"]
        calls = [(method, self.own_table) for method in methods]
        return [("getTableNames",), ("getTableNamesWithIsTableEnabled",), *calls, ("scannerClose", -1)]

    def drop(self) -> list[Call]:
        return [("disableTable", self.own_table), ("deleteTable", self.own_table)]

    def call(self) -> Call:
        return self.choices([self.put, self.delete, self.update, self.get, self.scan], [6, 1, 3, 5, 4])[0]()

    def column(self) -> bytes:
        return self.family() + b":" + self.qualifier()

    def column_or_family(self) -> bytes:
        return self.family() if self.one_in(3) else self.column()

    def mutations(self, may_delete: bool) -> list[Any]:
        def mutation() -> Any:
            if may_delete and self.one_in(8):
                return one.Mutation(True, self.column_or_family())
            return one.Mutation(False, self.column(), None if self.one_in(20) else self.value(), not self.one_in(9))

        return self.some(mutation, least=0)

    def put(self) -> Call:
        timed = [] if self.one_in(6) else [self.time()]
        suffix = "Ts" * len(timed)
        if self.one_in(2):
            # HBase loses a put in the same millisecond as a delete before it.
            return ("mutateRow" + suffix, self.table(), self.row(), self.mutations(bool(timed)), *timed, {})
        batches = [one.BatchMutation(row, self.mutations(True)) for row in self.rows()]
        return ("mutateRows" + suffix, self.own_table, batches, *timed, {})

    def delete(self) -> Call:
        timed = [] if self.one_in(4) else [self.time()]
        method, *column = ["deleteAllRow"] if self.one_in(3) else ["deleteAll", self.column_or_family()]
        return (method + "Ts" * len(timed), self.table(), self.row(), *column, *timed, {})

    def update(self) -> Call:
        table, row, family = self.table(), self.row(), self.family()
        columns = [family + b":" + qualifier for qualifier in self.counters()]
        increments = [one.TIncrement(table, row, b"f:" + self.choice([b"n", b"o"]) + b"+", self.amount()) for _ in "12"]
        put = one.Mutation(False, self.conditional(self.column), self.value())
        return self.choice(
            [
                ("atomicIncrement", table, row, self.choice([family, *columns]), self.amount()),
                ("increment", one.TIncrement(table, row, columns[0], self.amount())),
                ("incrementRows", increments),
                ("append", one.TAppend(table, row, columns, [self.value() for _ in columns])),
                ("checkAndPut", table, row, self.column(), self.choice([None, self.value()]), put, {}),
            ]
        )

    def get(self) -> Call:
        timed = [self.time()] * self.randrange(2)
        if self.one_in(3):
            versions = [self.choice([1, 2, 2**31 - 1])] * (1 if timed else self.randrange(2))
            method = "get" + "Ver" * len(versions) + "Ts" * len(timed)
            return (method, self.table(), self.row(), self.column_or_family(), *timed, *versions, {})
        columns = [self.some(self.column_or_family, least=0)] * self.randrange(2)
        method, rows = ("getRow", self.row()) if self.one_in(2) else ("getRows", self.some(self.row))
        return (method + "WithColumns" * len(columns) + "Ts" * len(timed), self.table(), rows, *columns, *timed, {})

    def scan(self) -> Call:
        columns, (low, high) = self.maybe(2, lambda: self.some(self.column_or_family)), sorted([self.row(), self.row()])
        if self.one_in(8):
            return ("scannerOpenWithPrefix", self.table(), self.choice([self.prefix, low]), columns, {})
        if self.one_in(3):
            stop, timed = [high] * self.randrange(2), [self.time()] * self.randrange(2)
            method = "scannerOpen" + "WithStop" * len(stop) + "Ts" * len(timed)
            return (method, self.table(), low, *stop, columns, *timed, {})
        backward = self.one_in(3)
        start, stop = (high, low) if backward else (low, high)
        scan = one.TScan(start, self.choice([None, stop, stop]), self.maybe(3, self.time), columns, reversed=backward)
        scan.filterString, scan.sortColumns = self.maybe(2, self.filter), self.one_in(3)
        scan.batchSize, scan.caching = self.maybe(3, lambda: self.randint(1, 3)), self.choice([None, 1, 100])
        return ("scannerOpenWithScan", self.table(), scan, {})
