"""Bad messages, other protocols, and the wrong port."""

import socket
import struct
import unittest

from thriftpy2.thrift import TApplicationException

from apis import connect, one, raw_socket, text, two, under_test


def sized(data: bytes) -> bytes:
    return struct.pack(">i", len(data)) + data


def call(method: bytes, arguments: bytes = b"\0") -> bytes:
    return b"\x80\x01\0\x01" + sized(method) + b"\0\0\0\x07" + arguments


def last_words(version: int, data: bytes, then_end: bool = False) -> bytes:
    """All that the server sends. It times out unless the server closes the connection."""
    with raw_socket(version) as connection:
        connection.settimeout(30)
        connection.sendall(data)
        if then_end:
            connection.shutdown(socket.SHUT_WR)
        return b"".join(iter(lambda: connection.recv(65536), b""))


class Wire(unittest.TestCase):
    def test_a_bad_message_closes_only_its_connection(self) -> None:
        for version in (1, 2):
            bystander = connect(version)
            self.addCleanup(bystander.close)
            for data, words in [
                (call(b"get", b"\x0b\0\x01\x7f\xff\xff\xff"), b"over the limit"),
                (call(b"get", b"\x0f\0\x01\x0c\x7f\xff\xff\xff"), b"over the limit"),
                (b"\x82\x21\x07\x03get\x1b\xff\xff\xff\xff\x07\x88", b"over the limit"),
                (b"\x3f\xff\xff\xff" + call(b"get"), b"the limit is"),
                (call(b"get", b"\x0b\0\x01\xff\xff\xff\xff"), b"cannot be -1"),
                (call(b"get", b"\x0c\0\x01" * 100_000), b"nested"),
                (call(b"get", b"\x63\0\x01"), b"no type"),
                (sized(call(b"get", b"\x0b\0\x01")), b"longer than its frame"),
                (b"POST / HTTP/1.1\r\n\r\n", b"HTTP/1.1 501"),
                (b"\x01" + sized(b"GSSAPI"), b"Kerberos"),
                (b"HBas\0\x50", b"HBase's RPC are on port"),
                (b"\xff" * 64, b"no Thrift call"),
            ]:
                with self.subTest(version=version, data=data[:40]):
                    self.assertIn(words, last_words(version, data))
            self.assertIn(b"cut short", last_words(version, call(b"get", b"\x0b\0\x01\0\0\0\x09abc"), then_end=True))
            self.assertEqual(bystander.getThriftServerType(), version)

    def test_calls_sent_together_are_answered_in_order_even_after_errors(self) -> None:
        calls = [
            (call(b"grant"), b"does not support the call grant"),
            (sized(call(b"getClusterId", b"\x02\0\x63\x01\0")), b"field 99: Staffa knows no such field"),
            (call(b"get"), b"`table` is missing"),
            (sized(b"getThriftServerType") + b"\x01\0\0\0\x07\0", b"getThriftServerType\0\0\0\x07\x08\0\0"),
        ]
        answers = last_words(2, b"".join(data for data, _ in calls), then_end=True)
        places = [answers.index(words) for _, words in calls]
        self.assertEqual(places, sorted(places))

    def test_the_wrong_port_names_the_right_one(self) -> None:
        for version, method, *arguments in [
            (1, "getTableNames"),
            (1, "get", b"t", b"r", b"f:q", {}),
            (1, "createTable", b"t", [one.ColumnDescriptor(b"f")]),
            (1, "checkAndPut", b"t", b"r", b"f:q", b"v", one.Mutation(column=b"f:q"), {}),
            (2, "listNamespaces"),
            (2, "get", b"t", two.TGet(b"r")),
            (2, "isTableEnabled", two.TTableName(None, b"t")),
            (2, "mutateRow", b"t", two.TRowMutations(b"r", [])),
        ]:
            client = connect(version, under_test(3 - version))
            self.addCleanup(client.close)
            with self.subTest(version=version, method=method):
                with self.assertRaises(TApplicationException) as caught:
                    getattr(client, method)(*arguments)
                self.assertIn(f"Thrift {version} is on port {under_test(version)[1]}", text(caught.exception.message))
