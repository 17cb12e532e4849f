"""Sends the same seeded random requests to two REST servers, and compares their answers.

It creates and drops a table named rest_differential_SEED. The last line is the result.
"""

import argparse
import gzip
import json
import sys
import time
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlsplit

from draw import LAST_TIME, Draw, Request
from formats import JSON, PROTOBUF, RAW, Cell, read_rows, unframe

REQUESTS_PER_TABLE = 250
SHOWN = 10
# Keeps the writes that the servers stamp in different milliseconds.
PAUSE_SECONDS = 0.002


class Answer(NamedTuple):
    status: int
    content: object = None
    location: str = ""


def comparable(timestamp: int | None) -> int | None:
    """None stands for the server's clock."""
    return timestamp if timestamp is not None and timestamp <= LAST_TIME else None


class Server:
    def __init__(self, address: str) -> None:
        self.connection = HTTPConnection(address, timeout=120)

    def send(self, path: str, request: Request) -> Answer:
        body = gzip.compress(request.body) if "Content-Encoding" in request.headers else request.body
        self.connection.request(request.method, path, body, request.headers)
        response = self.connection.getresponse()
        body, form = response.read(), response.getheader("Content-Type", "")
        if response.status >= 400:
            # A server may close the connection after refusing a body.
            self.connection.close()
            return Answer(response.status)
        if body and response.getheader("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        if response.status != 200 or not (body or request.method == "GET"):
            return Answer(response.status, location=response.getheader("Location", ""))
        if form == RAW:
            place = response.getheader("X-Row"), response.getheader("X-Column")
            return Answer(200, (place, comparable(int(response.getheader("X-Timestamp", ""))), body))
        rows = read_rows(form, unframe(body) if request.is_framed and form == PROTOBUF else body)
        return Answer(200, [(key, [Cell(c, comparable(t), v) for c, t, v in cells]) for key, cells in rows])

    def run(self, table: str, request: Request) -> list[Answer]:
        first = self.send(f"/{table}/{request.path}", request)
        answers = [first._replace(location="")]
        if request.reads and first.location:
            scanner = urlsplit(first.location).path
            for query, accept in request.reads:
                answers.append(self.send(f"{scanner}?{query}", Request("GET", "", {"Accept": accept})))
            answers.append(self.send(scanner, Request("DELETE", "")))
        return answers

    def create(self, table: str, versions: int) -> None:
        self.drop(table)
        schema = {"name": table, "ColumnSchema": [{"name": "f", "VERSIONS": str(versions)}, {"name": "g"}]}
        [answer] = self.run(table, Request("PUT", "schema", {"Content-Type": JSON}, json.dumps(schema).encode()))
        if answer.status != 201:
            sys.exit(f"FAILED: {self.connection.host}:{self.connection.port} answered {answer.status} to a new table")

    def drop(self, table: str) -> None:
        self.run(table, Request("DELETE", "schema"))


def agree(request: Request, expected: list[Answer], actual: list[Answer]) -> bool:
    return expected == actual or (request.is_mistake and expected[0].status >= 500 and 400 <= actual[0].status < 500)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", help="HOST:PORT of HBase's REST server")
    parser.add_argument("subject", help="HOST:PORT of Staffa's")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--requests", type=int, default=3000)
    parser.add_argument("--plant", action="store_true", help="make the subject keep one version too few")
    options = parser.parse_args()
    servers, draw = (Server(options.reference), Server(options.subject)), Draw(options.seed)
    differences = with_cells = 0
    for first in range(0, options.requests, REQUESTS_PER_TABLE):
        table = f"rest_differential_{options.seed}"
        draw.has_empty_qualifier = not draw.has_empty_qualifier
        servers[0].create(table, 3)
        servers[1].create(table, 2 if options.plant else 3)
        for number in range(first, min(first + REQUESTS_PER_TABLE, options.requests)):
            request = draw.request()
            expected, actual = (server.run(table, request) for server in servers)
            with_cells += any(answer.content for answer in expected)
            if not agree(request, expected, actual):
                differences += 1
                if differences <= SHOWN:
                    print(f"{number}: {request}\n  reference: {expected}\n  subject:   {actual}")
            time.sleep(PAUSE_SECONDS)
        for server in servers:
            server.drop(table)
    counts = f"{differences} differences in {options.requests} requests, {with_cells} answered with cells"
    print(f"{'FAILED' if differences else 'ok'}: {counts} (seed {options.seed})")
    return int(differences > 0)


if __name__ == "__main__":
    sys.exit(main())
