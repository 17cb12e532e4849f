"""Scanners across connections, and while their regions go elsewhere."""

import os
import subprocess
import unittest
from typing import Any

from apis import connect, text, two

ROWS = [b"%02d" % number for number in range(20)]
COLUMNS = [b"a", b"b", b"c"]


def cells(results: list[Any]) -> list[tuple[bytes, bytes]]:
    return [(result.row, cell.qualifier) for result in results for cell in result.columnValues]


class Scanners(unittest.TestCase):
    def setUp(self) -> None:
        self.client, self.table = connect(2), b"thrift_" + self.id().split(".")[-1].encode()
        self.addCleanup(self.client.close)
        self.name = two.TTableName(None, self.table)
        self.client.createTable(two.TTableDescriptor(self.name, [two.TColumnFamilyDescriptor(b"f")]), None)
        self.write(ROWS, b"first")

    def write(self, rows: list[bytes], value: bytes) -> None:
        puts = [two.TPut(row, [two.TColumnValue(b"f", column, value) for column in COLUMNS]) for row in rows]
        self.client.putMultiple(self.table, puts)

    def shell(self, command: str) -> None:
        words = [os.environ["STAFFA"], "shell", "-n", "--connect", os.environ["GRPC"]]
        subprocess.run(words, input=command, text=True, check=True, stdout=subprocess.DEVNULL, env={})

    def move(self) -> None:
        """A lone server can only open the first region again."""
        if "IS_CLUSTER" in os.environ:
            self.shell(f"move '{self.client.getAllRegionLocations(self.table)[0].regionInfo.regionId:016x}'")
        else:
            self.client.disableTable(self.name)
            self.client.enableTable(self.name)

    def test_any_connection_goes_on_after_moves_and_splits(self) -> None:
        scanner = self.client.openScanner(self.table, two.TScan(batchSize=1))
        results = self.client.getScannerRows(scanner, 5)
        for disturb in (self.move, self.move, lambda: self.shell(f"split '{text(self.table)}', '10'")):
            disturb()
            other = connect(2, None, "framed", "compact")
            results += other.getScannerRows(scanner, 3)
            other.close()
        results += self.client.getScannerRows(scanner, 1000)
        self.assertEqual(cells(results), [(row, column) for row in ROWS for column in COLUMNS])
        self.assertEqual(self.client.getScannerRows(scanner, 1), [])
        for _ in range(2):
            self.client.closeScanner(scanner)
        self.assertRaises(two.TIllegalArgument, self.client.getScannerRows, scanner, 1)

    def test_a_row_is_never_half_old_and_half_new(self) -> None:
        scanner = self.client.openScanner(self.table, two.TScan(batchSize=1))
        self.client.getScannerRows(scanner, 1)
        self.write(ROWS[:1], b"second")
        self.move()
        with self.assertRaises(two.TIOError) as caught:
            self.client.getScannerRows(scanner, 1)
        self.assertIn("has changed", text(caught.exception.message))
