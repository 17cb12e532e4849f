"""Sends the same seeded calls to HBase's Thrift servers and to Staffa's, and compares the answers."""

import argparse
import re
import sys
import time
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from thriftpy2.thrift import TApplicationException, TException
from thriftpy2.transport import TTransportException

from apis import connect, parse_address, text
from draw import Call
from random_thrift1 import Thrift1
from random_thrift2 import Thrift2

CALLS_PER_PREFIX = 100
SHOWN = 10
SERVER_TIMES = range(10**12, 2**62)
# They tell of a server, not of the data.
PLACES = {"TRegionInfo": {"id", "name", "serverName", "port"}, "THRegionLocation": {"serverName"}}
PLACES["THRegionInfo"] = {"regionId"}
# Programs search an error's text for these.
CAUSES = re.compile(r"(TableNotFound|TableExists|TableNot(En|Dis)abled|NoSuchColumnFamily|Namespace\w+)Exception")
LISTINGS = re.compile(r"getTableNames(WithIsTableEnabled)?$|.*ByNamespace|listNamespace")


class Failure:
    def __init__(self, error: Exception) -> None:
        self.type, self.message = type(error), text(getattr(error, "message", None))

    def __eq__(self, other: object) -> bool:
        """This is HBase's. Where it throws no declared exception or names no cause, Staffa may."""
        if not isinstance(other, Failure):
            return False
        cause = CAUSES.search(self.message)
        return self.type is TApplicationException or (
            self.type is other.type and (not cause or cause.group() in other.message)
        )

    def __repr__(self) -> str:
        return f"{self.type.__name__}({self.message[:200]!r})"


def plain(value: Any, field: str = "") -> Any:
    """As dictionaries and lists, without what must differ."""
    if hasattr(value, "thrift_spec"):
        hidden = PLACES.get(type(value).__name__, set())
        return {name: plain(it, name) for name, it in vars(value).items() if name not in hidden}
    if field == "attributes":
        # Each server lists its own defaults beside a user's entries.
        return (value or {}).get(b"owner")
    if isinstance(value, dict):
        return {key: plain(it) for key, it in value.items()}
    if isinstance(value, list):
        return [plain(it) for it in value]
    return "now" if field == "timestamp" and value in SERVER_TIMES else value


def forget_last_partials(pieces: list[dict[str, Any]]) -> None:
    """HBase calls a row's last batch partial whenever it is full."""
    for piece, following in zip_longest(pieces, pieces[1:]):
        if not following or following["row"] != piece["row"]:
            piece.pop("partial", None)


def answer(client: Any, draw: Thrift1 | Thrift2, call: Call) -> Any:
    method, *arguments = call
    try:
        result = getattr(client, method)(*arguments)
        if method.startswith(("scannerOpen", "openScanner")):
            read, close = (getattr(client, name) for name in draw.scanner_calls)
            scanner = result
            try:
                result = [read(scanner, count) for count in (1, 3, 8)]
            finally:
                close(scanner)
    except TTransportException:
        raise
    except TException as error:
        return Failure(error)
    result = plain(result)
    if method in ("openScanner", "getScannerResults") and arguments[1].batchSize:
        forget_last_partials(sum(result, []) if method == "openScanner" else result)
    if LISTINGS.match(method):
        # The servers may have others' tables too.
        entries = result.items() if isinstance(result, dict) else result
        return [entry for entry in entries if text(draw.own_table) in repr(entry)]
    return result


def calls(draw: Thrift1 | Thrift2, count: int) -> Iterator[Call]:
    yield from draw.opening()
    for number in range(count):
        # Deletes at the server's time hide all later puts at small times, so the calls move on to fresh rows.
        draw.prefix = b"%03d" % (number // CALLS_PER_PREFIX)
        yield draw.call()
    yield from draw.closing()


def compare(draw: Thrift1 | Thrift2, addresses: list[str], count: int, plants: bool) -> tuple[int, int, int]:
    """The numbers of calls, of those that failed on HBase, and of differences."""
    hbase, staffa = clients = [connect(draw.version, parse_address(address)) for address in addresses]
    sent = failed = differences = 0
    try:
        for sent, call in enumerate(calls(draw, count), 1):
            expected = answer(hbase, draw, call)
            is_lost = plants and call[0] in ("deleteAllRowTs", "deleteSingle")
            actual = expected if is_lost else answer(staffa, draw, call)
            failed += isinstance(expected, Failure)
            if expected != actual:
                differences += 1
                if differences <= SHOWN:
                    print(f"Thrift {draw.version}, call {sent}: {call}\n  HBase:  {expected}\n  Staffa: {actual}")
            # So that no two calls share a millisecond.
            time.sleep(0.002)
    finally:
        for client in clients:
            for call in draw.drop():
                answer(client, draw, call)
    return sent, failed, differences


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--thrift1", "--thrift2"):
        parser.add_argument(flag, nargs=2, metavar=("HBASE", "STAFFA"), help="each as HOST:PORT")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--calls", type=int, default=3000, help="random calls for each version")
    parser.add_argument("--plant", action="store_true", help="keep some deletes from Staffa, which must be noticed")
    options = parser.parse_args()
    totals = []
    for api, addresses in ((Thrift1, options.thrift1), (Thrift2, options.thrift2)):
        if addresses:
            draw = api(options.seed, b"thrift_%d_%d" % (api.version, time.time_ns()))
            totals.append(compare(draw, addresses, options.calls, options.plant))
    if not totals:
        parser.error("give --thrift1, --thrift2 or both")
    sent, failed, differences = map(sum, zip(*totals, strict=True))
    print(f"seed {options.seed}: {sent} calls, of which HBase refused {failed}; {differences} differences")
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
