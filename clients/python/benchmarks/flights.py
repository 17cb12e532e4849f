"""Reads the flights into pandas through this package and through happybase: `flights.py FLIGHTS_CSV`."""

import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import happybase
import pandas

import staffa
from staffa.testing import Server

RUNS = 3


def through_happybase(port: int) -> pandas.DataFrame:
    rows = happybase.Connection("127.0.0.1", port).table("flights").scan()
    keys, values = zip(*rows, strict=True)
    return pandas.DataFrame(list(values), index=keys)


def main(file: str) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with Server("--thrift1", f"127.0.0.1:{port}") as server, staffa.connect(server.address) as db:
        flags = ["--family", "f", "--key", "carrier,flight,origin,time_hour", "--connect", server.address]
        subprocess.run([server.program, "import", "flights", file, *flags], check=True)
        readers: dict[str, Callable[[], pandas.DataFrame]] = {
            "staffa": db.table("flights").to_pandas,
            "happybase": lambda: through_happybase(port),
        }
        seconds: dict[str, list[float]] = {name: [] for name in readers}
        shapes = set()
        for _ in range(RUNS):
            for name, read in readers.items():
                started = time.perf_counter()
                frame = read()
                seconds[name].append(time.perf_counter() - started)
                shapes.add((frame.shape, tuple(frame.iloc[-1])))
    if len(shapes) != 1:
        sys.exit(f"the frames differ: {shapes}")
    ours, theirs = (statistics.median(times) for times in seconds.values())
    print(
        f"{frame.shape[0]} rows in {ours:.2f} s; through happybase in {theirs:.2f} s, {theirs / ours:.1f} times as long"
    )


if __name__ == "__main__":
    main(sys.argv[1])
