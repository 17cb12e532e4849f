"""The bodies of HBase's REST API, written and read in each format."""

import base64
import json
from collections.abc import Iterator
from typing import Any, NamedTuple
from xml.etree import ElementTree

JSON, XML, PROTOBUF, RAW = "application/json", "text/xml", "application/x-protobuf", "application/octet-stream"
SCANNER_FIELDS = {
    "startRow": 1,
    "endRow": 2,
    "column": 3,
    "batch": 4,
    "startTime": 5,
    "endTime": 6,
    "maxVersions": 7,
    "filter": 8,
    "caching": 9,
}


class Cell(NamedTuple):
    column: bytes
    timestamp: int | None
    value: bytes


Rows = list[tuple[bytes, list[Cell]]]


def b64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, value: bytes | str | int | None) -> bytes:
    if value is None:
        return b""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def fields(message: bytes) -> Iterator[tuple[int, Any]]:
    rest = iter(message)

    def number(first: int) -> int:
        return first if first < 128 else first & 127 | number(next(rest)) << 7

    for first in rest:
        tag, value = number(first), number(next(rest))
        yield tag >> 3, bytes(next(rest) for _ in range(value)) if tag & 7 == 2 else value


def write_rows(form: str, rows: Rows) -> bytes:
    def described(cell: Cell) -> dict[str, Any]:
        return {"column": b64(cell.column)} | ({} if cell.timestamp is None else {"timestamp": cell.timestamp})

    def packed(cell: Cell) -> bytes:
        return field(2, field(2, cell.column) + field(3, cell.timestamp) + field(4, cell.value))

    if form == PROTOBUF:
        return b"".join(field(1, field(1, key) + b"".join(map(packed, cells))) for key, cells in rows)
    if form == JSON:
        listed = [{"key": b64(key), "Cell": [described(c) | {"$": b64(c.value)} for c in cells]} for key, cells in rows]
        return json.dumps({"Row": listed}).encode()
    root = ElementTree.Element("CellSet")
    for key, cells in rows:
        row = ElementTree.SubElement(root, "Row", key=b64(key))
        for cell in cells:
            attributes = {name: str(value) for name, value in described(cell).items()}
            ElementTree.SubElement(row, "Cell", attributes).text = b64(cell.value)
    return bytes(ElementTree.tostring(root))


def read_rows(form: str, body: bytes) -> Rows:
    def cell(column: str, timestamp: str | int, value: str | None) -> Cell:
        return Cell(base64.b64decode(column), int(timestamp), base64.b64decode(value or ""))

    if form == JSON:
        return [
            (base64.b64decode(row["key"]), [cell(it["column"], it["timestamp"], it["$"]) for it in row["Cell"]])
            for row in json.loads(body)["Row"]
        ]
    if form == XML:
        return [
            (
                base64.b64decode(row.attrib["key"]),
                [cell(c.attrib["column"], c.attrib["timestamp"], c.text) for c in row],
            )
            for row in ElementTree.fromstring(body)
        ]
    rows = []
    for _, row in fields(body):
        cells = [dict(fields(value)) for number, value in fields(row) if number == 2]
        rows.append((dict(fields(row))[1], [Cell(it[2], it.get(3), it[4]) for it in cells]))
    return rows


def unframe(body: bytes) -> bytes:
    """A stateless scan's protobuf as one set of rows."""
    joined = b""
    while body:
        end = 2 + int.from_bytes(body[:2], "big")
        joined, body = joined + body[2:end], body[end:]
    return joined


def write_scanner(form: str, settings: dict[str, Any]) -> bytes:
    columns, others = settings["column"], {name: value for name, value in settings.items() if name != "column"}
    if form == PROTOBUF:
        pairs = [("column", column) for column in columns] + list(others.items())
        return b"".join(field(SCANNER_FIELDS[name], value) for name, value in pairs)
    plain = {name: b64(value) if isinstance(value, bytes) else value for name, value in others.items()}
    if form == JSON:
        return json.dumps(plain | {"column": [b64(column) for column in columns]}).encode()
    root = ElementTree.Element("Scanner", {name: str(value) for name, value in plain.items() if name != "filter"})
    for column in columns:
        ElementTree.SubElement(root, "column").text = b64(column)
    if "filter" in plain:
        ElementTree.SubElement(root, "filter").text = plain["filter"]
    return bytes(ElementTree.tostring(root))
