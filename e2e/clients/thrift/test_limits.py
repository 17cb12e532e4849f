"""Sizes and counts. The server is to have --max-request-size 1MiB --max-row-size 1MiB --max-cell-size 512KiB."""

import unittest

from thriftpy2.thrift import TApplicationException

from apis import FORMS, connect, text, two

TABLE = b"thrift_limits"
MAX_SCANNERS = 10_000


def put(row: bytes, size: int) -> object:
    return two.TPut(row, [two.TColumnValue(b"f", b"q", bytes(size))])


class Limits(unittest.TestCase):
    def setUp(self) -> None:
        self.client, name = connect(2), two.TTableName(None, TABLE)
        self.addCleanup(self.client.close)
        if not self.client.tableExists(name):
            self.client.createTable(two.TTableDescriptor(name, [two.TColumnFamilyDescriptor(b"f")]), None)

    def test_an_oversized_request_is_told_the_limit(self) -> None:
        for transport, protocol in FORMS:
            client = connect(2, None, transport, protocol)
            self.addCleanup(client.close)
            with self.assertRaises(TApplicationException) as caught:
                client.putMultiple(TABLE, [put(b"oversized", 400_000)] * 20)
            self.assertIn("1048576", text(caught.exception.message))
        self.assertFalse(self.client.exists(TABLE, two.TGet(b"oversized")))

    def test_a_full_answer_is_an_error_or_a_short_page(self) -> None:
        client, rows = self.client, [b"%d" % number for number in range(8)]
        for row in rows:
            client.put(TABLE, put(row, 400_000))
        for method, *arguments in [
            ("getMultiple", [two.TGet(it) for it in rows]),
            ("getScannerResults", two.TScan(), 8),
        ]:
            with self.assertRaises(two.TIOError) as caught:
                getattr(client, method)(TABLE, *arguments)
            self.assertIn("ask for fewer rows", text(caught.exception.message))
        scanner = client.openScanner(TABLE, two.TScan())
        pages = list(iter(lambda: client.getScannerRows(scanner, 2**31 - 1), []))
        client.closeScanner(scanner)
        self.assertGreater(len(pages), 1)
        self.assertEqual([result.row for page in pages for result in page], rows)

    def test_open_scanners_are_bounded_in_number_and_memory(self) -> None:
        for scan, words in [(two.TScan(), "10000 open"), (two.TScan(bytes(900_000)), "bytes for open scanners")]:
            scanners = []
            with self.assertRaises(two.TIOError) as caught:
                for _ in range(MAX_SCANNERS + 1):
                    scanners.append(self.client.openScanner(TABLE, scan))
            self.assertIn(words, text(caught.exception.message))
            self.assertTrue(caught.exception.canRetry)
            for scanner in scanners:
                self.client.closeScanner(scanner)
