"""A throwaway standalone server, for tests."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Self

_START_SECONDS = 60


class Server:
    """Runs the program that STAFFA_PROGRAM names, or `staffa`, on a free port and a temporary directory.

    `flags` are those of `staffa standalone`. The variables that would configure it are left out.
    """

    def __init__(self, *flags: str) -> None:
        program = shutil.which(os.environ.get("STAFFA_PROGRAM", "staffa"))
        if program is None:
            raise FileNotFoundError("the program `staffa` is not on PATH; install it, or name it in STAFFA_PROGRAM")
        self.program = program
        self.address = "127.0.0.1:0"
        self._folder = tempfile.TemporaryDirectory(prefix="staffa-")
        self._flags = ["--data", str(Path(self._folder.name, "data")), "--http", "127.0.0.1:0", *flags]
        self.start()

    def start(self) -> None:
        """Returns once it is ready. After `kill`, it has the same address and data."""
        log = Path(self._folder.name, "log")
        variables = {name: value for name, value in os.environ.items() if not name.startswith("STAFFA_")}
        command = [self.program, "standalone", "--listen", self.address, *self._flags]
        with log.open("wb") as out:
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=out, env=variables)
        deadline = time.monotonic() + _START_SECONDS
        while not (ready := re.search(rb"Staffa is ready: gRPC on (\S+),", log.read_bytes())):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"the server did not start:\n{log.read_text(errors='replace')}")
            time.sleep(0.02)
        self.address = ready[1].decode()

    def kill(self) -> None:
        """As `kill -9`."""
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        """Stops it, and deletes its data."""
        self.kill()
        self._folder.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
