"""Random calls of Thrift 2."""

from typing import Any

from apis import two
from draw import ABSENT_TABLE, Call, Draw


class Thrift2(Draw):
    version, scanner_calls = 2, ("getScannerRows", "closeScanner")

    def name(self) -> Any:
        return two.TTableName(None, self.own_table)

    def descriptor(self, *names: bytes) -> Any:
        """With HBase's defaults, where Staffa has others."""
        none = two.TCompressionAlgorithm.NONE
        families = [two.TColumnFamilyDescriptor(name, blockSize=65536, compressionType=none) for name in names]
        families[0].maxVersions = 3
        return two.TTableDescriptor(self.name(), families)

    def questions(self) -> list[Call]:
        methods = ["tableExists", "isTableEnabled", "isTableDisabled", "isTableAvailable", "getTableDescriptor"]
        names = [self.name(), two.TTableName(b"default", ABSENT_TABLE)]
        return [
            *((method, self.name()) for method in methods),
            *(("isTableAvailableWithSplit", self.name(), [key]) for key in (b"003b", b"x")),
            ("getTableDescriptors", names),
            ("getTableNamesByPattern", self.own_table.decode(), True),
            ("getTableNamesByPattern", self.own_table.decode()[:-1], False),
            ("getTableDescriptorsByPattern", "default:" + self.own_table.decode(), False),
            ("getTableNamesByNamespace", "default"),
            ("getTableDescriptorsByNamespace", "default"),
        ]

    def opening(self) -> list[Call]:
        create = ("createTable", self.descriptor(b"f", b"g"), [b"003b", b"010c", b"020"])
        return [
            ("getThriftServerType",),
            *self.questions(),
            create,
            create,
            *self.questions(),
            ("getAllRegionLocations", self.own_table),
            ("getRegionLocation", self.own_table, b"003b", True),
        ]

    def closing(self) -> list[Call]:
        name, namespace = self.name(), self.own_table.decode()
        family = two.TColumnFamilyDescriptor(b"h", {b"owner": b"me"}, {"a": "b"}, 8192, 2, 1, 2, 4, 1, 5, 2, 0, 60)
        family.blockCacheEnabled, family.cacheDataOnWrite, family.inMemory = False, True, True
        modified = self.descriptor(b"f", b"i")
        modified.attributes, modified.durability = {b"owner": b"me"}, two.TDurability.ASYNC_WAL
        changes = [
            *[("addColumnFamily", name, family)] * 2,
            ("modifyColumnFamily", name, self.descriptor(b"h").columns[0]),
            *[("deleteColumnFamily", name, b"h")] * 2,
            ("modifyTable", modified),
            ("truncateTable", name, True),
            ("disableTable", name),
            ("truncateTable", name, True),
            ("enableTable", name),
        ]
        namespace_changes = [
            *[("createNamespace", two.TNamespaceDescriptor(namespace, {"a": "1"}))] * 2,
            ("modifyNamespace", two.TNamespaceDescriptor(namespace, {"b": "2"})),
            *[("deleteNamespace", namespace)] * 2,
        ]
        namespace_questions = [
            ("getNamespaceDescriptor", namespace),
            ("listNamespaceDescriptors",),
            ("listNamespaces",),
        ]
        return [
            *(call for change in changes for call in (change, *self.questions())),
            ("getAllRegionLocations", self.own_table),
            *(call for change in namespace_changes for call in (change, *namespace_questions)),
            ("getScannerRows", -1, 1),
            ("closeScanner", -1),
        ]

    def drop(self) -> list[Call]:
        return [("disableTable", self.name()), ("deleteTable", self.name())]

    def call(self) -> Call:
        return self.choices([self.write, self.update, self.read, self.scan], [7, 4, 5, 4])[0]()

    def put(self, row: bytes) -> Any:
        def cell() -> Any:
            return two.TColumnValue(self.family(), self.qualifier(), self.value(), self.maybe(3, self.time))

        time = None if self.one_in(8) else self.time()
        return two.TPut(row, self.some(cell), time, durability=self.maybe(5, lambda: self.randrange(5)))

    def column(self) -> Any:
        return two.TColumn(self.family(), None if self.one_in(3) else self.qualifier())

    def delete(self, row: bytes) -> Any:
        if self.one_in(6):
            return two.TDelete(row, None, None if self.one_in(4) else self.time())
        columns = self.some(self.column)
        for column in columns:
            column.timestamp = None if self.one_in(6) else self.time()
        return two.TDelete(row, columns, self.maybe(5, self.time), self.randrange(4))

    def changes(self, row: bytes) -> Any:
        def change() -> Any:
            return two.TMutation(deleteSingle=self.delete(row)) if self.one_in(5) else two.TMutation(put=self.put(row))

        return two.TRowMutations(row, self.some(change))

    def write(self) -> Call:
        table, row = self.table(), self.row()
        calls = [
            ("put", table, self.put(row)),
            ("putMultiple", table, [self.put(row) for row in self.rows()]),
            ("mutateRow", table, self.changes(row)),
            ("deleteSingle", table, self.delete(row)),
            ("deleteMultiple", table, [self.delete(row) for row in self.rows(2)]),
        ]
        return self.choices(calls, [5, 4, 3, 2, 1])[0]

    def update(self) -> Call:
        table, row, family = self.table(), self.row(), self.family()
        tested, value = (table, row, self.family(), self.qualifier()), None if self.one_in(4) else self.value()
        amounts = [two.TColumnIncrement(family, qualifier, self.amount()) for qualifier in self.counters()]
        endings = [two.TColumnValue(family, qualifier, self.value()) for qualifier in self.counters()]
        wants_result = self.choice([None, None, True, False])
        return self.choice(
            [
                ("increment", table, two.TIncrement(row, amounts, returnResults=wants_result)),
                ("append", table, two.TAppend(row, endings, returnResults=wants_result)),
                ("checkAndPut", *tested, value, self.conditional(self.put, row)),
                ("checkAndDelete", *tested, value, self.conditional(self.delete, row)),
                # HBase fails on this one without a value.
                ("checkAndMutate", *tested, self.randrange(6), value or b"", self.conditional(self.changes, row)),
            ]
        )

    def times(self) -> Any:
        return two.TTimeRange(*sorted([self.time(), self.choice([self.time(), 2**63 - 1])]))

    def selecting(self, read: Any) -> Any:
        read.columns, read.timeRange = self.maybe(2, lambda: self.some(self.column)), self.maybe(3, self.times)
        read.maxVersions, read.filterString = self.choice([None, 1, 2, 9]), self.maybe(3, self.filter)
        return read

    def get(self) -> Any:
        get = self.selecting(two.TGet(self.row(), timestamp=self.maybe(6, self.time)))
        get.storeLimit, get.storeOffset = (self.maybe(6, lambda: self.choice([-1, 1, 2])) for _ in range(2))
        return get

    def read(self) -> Call:
        if self.one_in(2):
            return (self.choice(["get", "get", "exists"]), self.table(), self.get())
        return (self.choice(["getMultiple", "existsAll"]), self.table(), self.some(self.get))

    def scan(self) -> Call:
        backward = self.one_in(3)
        start, stop = sorted([self.row(), self.row()], reverse=backward)
        scan = self.selecting(two.TScan(start, self.choice([None, stop, stop]), reversed=backward))
        scan.batchSize, scan.limit = (self.maybe(4, lambda: self.randint(-1, 3)) for _ in range(2))
        scan.colFamTimeRangeMap = self.maybe(5, lambda: {b"f": self.times()})
        if self.one_in(2):
            return ("openScanner", self.table(), scan)
        return ("getScannerResults", self.table(), scan, self.randrange(9))
