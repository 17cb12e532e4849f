"""Thrift 1 through happybase, and the calls that happybase does not make."""

import unittest

import happybase

from apis import FORMS, TIMEOUT_SECONDS, connect, one, text, under_test


class Happybase(unittest.TestCase):
    def test_every_transport_and_protocol(self) -> None:
        for transport, protocol in FORMS:
            with self.subTest(transport=transport, protocol=protocol):
                connection = happybase.Connection(
                    *under_test(1), timeout=TIMEOUT_SECONDS * 1000, transport=transport, protocol=protocol
                )
                self.addCleanup(connection.close)
                name = f"thrift_{transport}_{protocol}"
                connection.create_table(name, {"f": {}, "g": {"max_versions": 1, "in_memory": True}})
                for check in (self.cells, self.batches, self.scans, self.administration):
                    check(connection.table(name))

    def cells(self, table: happybase.Table) -> None:
        for time in (10, 20, 30, 40):
            table.put(b"r", {b"f:q": b"v%d" % time, b"g:": b"\xff\x00"}, timestamp=time)
        self.assertEqual(table.row(b"r"), {b"f:q": b"v40", b"g:": b"\xff\x00"})
        self.assertEqual(table.row(b"r", [b"f"], timestamp=40, include_timestamp=True), {b"f:q": (b"v30", 30)})
        self.assertEqual(table.cells(b"r", b"f:q"), [b"v40", b"v30", b"v20"])
        table.delete(b"r", [b"f:q"], timestamp=30)
        self.assertEqual(table.cells(b"r", b"f:q"), [b"v40"])
        table.delete(b"r")
        self.assertEqual(table.row(b"r"), {})
        self.assertEqual(table.counter_inc(b"n", b"f:n", 2**40), 2**40)
        self.assertEqual(table.counter_dec(b"n", b"f:n", 2**41), -(2**40))
        table.delete(b"n")

    def batches(self, table: happybase.Table) -> None:
        with table.batch(batch_size=700) as batch:
            for number in range(2500):
                batch.put(b"%04d" % number, {b"f:a": b"%d" % number, b"f:b": b""})
        keys = [b"%04d" % number for number in reversed(range(2500))] + [b"0007"]
        self.assertEqual([key for key, _ in table.rows([b"absent", *keys], [b"f:a"])], keys)

    def scans(self, table: happybase.Table) -> None:
        def keys(**options: object) -> list[bytes]:
            return [key for key, _ in table.scan(**options)]

        self.assertEqual(keys(), [b"%04d" % number for number in range(2500)])
        self.assertEqual(keys(row_prefix=b"001", limit=2), [b"0010", b"0011"])
        self.assertEqual(keys(row_start=b"0005", row_stop=b"0003", reverse=True), [b"0005", b"0004"])
        self.assertEqual(keys(row_start=b"0005", row_stop=b"0005"), [b"0005"])
        self.assertEqual(keys(filter=b"ValueFilter(=, 'binary:77')"), [b"0077"])
        self.assertEqual(keys(row_stop=b"0002", scan_batching=1, batch_size=3), [b"0000", b"0000", b"0001", b"0001"])
        self.assertEqual([list(row) for _, row in table.scan(limit=1, sorted_columns=True)], [[b"f:a", b"f:b"]])

    def administration(self, table: happybase.Table) -> None:
        connection, families = table.connection, table.families()
        self.assertEqual([(it["max_versions"], it["in_memory"]) for it in families.values()], [(3, False), (1, True)])
        [region] = table.regions()
        self.assertEqual((region["start_key"], region["end_key"]), (b"", b""))
        for name in (table.name, region["name"], region["name"].split(b".")[-2]):
            connection.compact_table(name, major=True)
        self.assertTrue(connection.is_table_enabled(table.name))
        self.assertIn(table.name, connection.tables())
        connection.delete_table(table.name, disable=True)
        self.assertNotIn(table.name, connection.tables())


class Generated(unittest.TestCase):
    def setUp(self) -> None:
        self.client, self.table = connect(1), b"thrift_" + self.id().split(".")[-1].encode()
        self.addCleanup(self.client.close)
        self.client.createTable(self.table, [one.ColumnDescriptor(b"f:")])

    def fails(self, exception: type[Exception], words: str, method: str, *arguments: object) -> None:
        with self.assertRaises(exception) as caught:
            getattr(self.client, method)(*arguments)
        self.assertIn(words, text(caught.exception.message))

    def test_appends_increments_and_conditions(self) -> None:
        client, table = self.client, self.table
        appended = client.append(one.TAppend(table, b"r", [b"f:b", b"f:a"], [b"2", b"1"]))
        self.assertEqual([cell.value for cell in appended], [b"1", b"2"])
        client.incrementRows([one.TIncrement(table, b"r", b"f:n", amount) for amount in (1, 2)])
        client.increment(one.TIncrement(table, b"r", b"f:n", 4))
        self.assertEqual(client.atomicIncrement(table, b"r", b"f:n", 0), 7)
        put = one.Mutation(column=b"f:c", value=b"x")
        self.assertEqual([client.checkAndPut(table, b"r", b"f:c", it, put, {}) for it in (None, None, b"x")], [1, 0, 1])
        self.assertEqual(client.getRegionInfo(table + b",r,99999999999999"), client.getTableRegions(table)[0])

    def test_errors_leave_the_connection_usable(self) -> None:
        table, put = self.table, one.Mutation(column=b"f:q", value=b"v")
        self.fails(one.AlreadyExists, "already in use", "createTable", table, [one.ColumnDescriptor(b"f:")])
        self.fails(one.IOError, "TableNotFoundException", "getRow", b"thrift_absent", b"r", {})
        self.fails(one.IOError, "NoSuchColumnFamilyException", "get", table, b"r", b"x:q", {})
        self.fails(one.IOError, "TableNotDisabledException", "deleteTable", table)
        self.fails(one.IOError, "incorrect filter", "scannerOpenWithScan", table, one.TScan(filterString=b"No("), {})
        self.fails(one.IOError, "visibility", "mutateRow", table, b"r", [put], {b"VISIBILITY": b"secret"})
        self.fails(one.IllegalArgument, "is no column", "mutateRow", table, b"r", [put, one.Mutation(column=b"f")], {})
        self.fails(one.IllegalArgument, "scanner ID is invalid", "scannerGet", 12345)
        self.assertEqual(self.client.getRow(table, b"r", {}), [])
        self.client.mutateRow(table, b"r", [put], {})
        self.fails(one.IOError, "1 bytes wide", "atomicIncrement", table, b"r", b"f:q", 1)
        self.client.disableTable(table)
        self.fails(one.IOError, "TableNotEnabledException", "mutateRow", table, b"r", [put], {})
        self.assertIs(self.client.getTableNamesWithIsTableEnabled()[table], False)

    def test_a_ttl_is_honoured(self) -> None:
        put = [one.Mutation(column=b"f:q", value=b"v")]
        self.client.mutateRowTs(self.table, b"r", put, 1, {b"_ttl": (1000).to_bytes(8, "big")})
        self.assertEqual(self.client.getRow(self.table, b"r", {}), [])
