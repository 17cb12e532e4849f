"""Thrift 2 through a client generated from its definition."""

import unittest
from typing import Any

from apis import FORMS, connect, text, two

FILTERS = b"org.apache.hadoop.hbase.filter."


def put(row: bytes, time: int | None = None, **values: bytes) -> Any:
    return two.TPut(row, [two.TColumnValue(b"f", name.encode(), value) for name, value in values.items()], time)


def values(result: Any) -> list[bytes]:
    return [cell.value for cell in result.columnValues]


def java_filter(java_class: bytes, fields: bytes) -> bytes:
    return bytes([10, len(java_class)]) + java_class + bytes([18, len(fields)]) + fields


class Generated(unittest.TestCase):
    def open(self, table: str, transport: str = "buffered", protocol: str = "binary") -> None:
        self.client, self.table = connect(2, None, transport, protocol), table.encode()
        self.addCleanup(self.client.close)
        self.name = two.TTableName(b"default", self.table)
        family = two.TColumnFamilyDescriptor(b"f", maxVersions=3)
        self.client.createTable(two.TTableDescriptor(self.name, [family]), [b"m"])

    def fails(self, words: str, method: str, *arguments: object) -> None:
        with self.assertRaises(two.TIOError) as caught:
            getattr(self.client, method)(*arguments)
        self.assertIn(words, text(caught.exception.message))
        self.assertIs(caught.exception.canRetry, False)

    def test_every_transport_and_protocol(self) -> None:
        for transport, protocol in FORMS:
            with self.subTest(transport=transport, protocol=protocol):
                self.open(f"thrift_2_{transport}_{protocol}", transport, protocol)
                for check in (self.reads, self.writes, self.tables):
                    check(self.client, self.table)

    def reads(self, client: Any, table: bytes) -> None:
        client.putMultiple(table, [put(row, time, q=b"%d" % time) for row in (b"a", b"z") for time in (1, 2, 3)])
        self.assertEqual(values(client.get(table, two.TGet(b"a", maxVersions=2))), [b"3", b"2"])
        self.assertEqual(values(client.get(table, two.TGet(b"a", timestamp=1, timeRange=two.TTimeRange(2, 9)))), [b"1"])
        gets = [two.TGet(row) for row in (b"z", b"absent", b"a")]
        self.assertEqual([result.row for result in client.getMultiple(table, gets)], [b"z", None, b"a"])
        self.assertEqual(client.existsAll(table, gets), [True, False, True])
        self.assertFalse(client.exists(table, two.TGet(b"a", filterString=b"ValueFilter(=, 'binary:x')")))
        for scan, rows in [
            (two.TScan(reversed=True), [b"z", b"a"]),
            (two.TScan(limit=1), [b"a"]),
            (two.TScan(maxVersions=3, batchSize=2), [b"a", b"a", b"z", b"z"]),
            (two.TScan(filterBytes=java_filter(FILTERS + b"PrefixFilter", b"\x0a\x01z")), [b"z"]),
        ]:
            self.assertEqual([result.row for result in client.getScannerResults(table, scan, 9)], rows)

    def writes(self, client: Any, table: bytes) -> None:
        client.deleteSingle(table, two.TDelete(b"a", [two.TColumn(b"f", b"q")], None, two.TDeleteType.DELETE_COLUMN))
        self.assertFalse(client.checkAndPut(table, b"a", b"f", b"q", b"3", put(b"a", r=b"no")))
        changes = two.TRowMutations(b"a", [two.TMutation(put=put(b"a", r=b"yes"))])
        self.assertTrue(client.checkAndMutate(table, b"a", b"f", b"q", two.TCompareOp.LESS, b"1", changes))
        appended = client.append(table, two.TAppend(b"a", [two.TColumnValue(b"f", b"r", b"!")]))
        self.assertEqual(values(appended), [b"yes!"])
        counted = client.increment(table, two.TIncrement(b"a", [two.TColumnIncrement(b"f", b"n")]))
        self.assertEqual(values(counted), [(1).to_bytes(8, "big")])
        self.assertTrue(client.checkAndDelete(table, b"a", b"f", b"absent", None, two.TDelete(b"a")))
        self.assertEqual(client.deleteMultiple(table, [two.TDelete(b"z", timestamp=2)]), [])
        self.assertEqual([values(it) for it in client.getScannerResults(table, two.TScan(maxVersions=3), 9)], [[b"3"]])

    def tables(self, client: Any, table: bytes) -> None:
        self.assertEqual([at.regionInfo.startKey for at in client.getAllRegionLocations(table)], [b"", b"m"])
        self.assertEqual(client.getRegionLocation(table, b"z", False), client.getAllRegionLocations(table)[1])
        self.assertEqual([client.isTableAvailableWithSplit(self.name, [key]) for key in (b"m", b"n")], [True, False])
        client.addColumnFamily(self.name, two.TColumnFamilyDescriptor(b"g", {b"owner": b"me"}, timeToLive=60))
        descriptor = client.getTableDescriptor(self.name)
        self.assertEqual((descriptor.columns[1].timeToLive, descriptor.columns[1].attributes[b"owner"]), (60, b"me"))
        descriptor.columns[1].inMemory = True
        client.modifyTable(descriptor)
        self.assertEqual([family.inMemory for family in client.getTableDescriptor(self.name).columns], [False, True])
        self.fails("TableNotDisabledException", "truncateTable", self.name, True)
        client.disableTable(self.name)
        client.truncateTable(self.name, False)
        self.assertEqual(client.getScannerResults(table, two.TScan(), 1), [])
        self.assertEqual(client.getTableNamesByPattern(table.decode(), False), [self.name])
        client.disableTable(self.name)
        client.deleteTable(self.name)
        self.assertFalse(client.tableExists(self.name))

    def test_namespaces(self) -> None:
        self.open("thrift_namespaces")
        client = self.client
        client.createNamespace(two.TNamespaceDescriptor("thrift_ns", {"a": "1"}))
        client.modifyNamespace(two.TNamespaceDescriptor("thrift_ns", {"b": "2"}))
        self.assertEqual([text(key) for key in client.getNamespaceDescriptor("thrift_ns").configuration], ["b"])
        self.assertEqual(client.getTableNamesByNamespace("thrift_ns"), [])
        client.deleteNamespace("thrift_ns")
        self.assertNotIn("thrift_ns", map(text, client.listNamespaces()))

    def test_what_cannot_be_honoured_is_refused_by_name(self) -> None:
        self.open("thrift_refusals")
        table, labelled, other_row = self.table, put(b"r", q=b""), put(b"other", q=b"")
        labelled.cellVisibility = two.TCellVisibility("secret")
        self.fails("visibility", "put", table, labelled)
        self.fails("visibility", "openScanner", table, two.TScan(authorizations=two.TAuthorization(["secret"])))
        self.fails("replica", "get", table, two.TGet(b"r", targetReplicaId=1))
        self.fails("com.example.Mine", "get", table, two.TGet(b"r", filterBytes=java_filter(b"com.example.Mine", b"")))
        self.fails("one row", "checkAndPut", table, b"r", b"f", b"q", None, other_row)
        with_code = two.TTableDescriptor(self.name, [two.TColumnFamilyDescriptor(b"f")], {b"coprocessor$1": b"|Mine|"})
        self.fails("coprocessors", "modifyTable", with_code)
        self.assertEqual(self.client.getScannerResults(table, two.TScan(), 1), [])
