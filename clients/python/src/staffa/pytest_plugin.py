"""The fixtures that pytest finds once the package is installed."""

from collections.abc import Iterator

import pytest

import staffa
from staffa.testing import Server


@pytest.fixture
def staffa_server() -> Iterator[Server]:
    """An empty standalone server for one test."""
    with Server() as server:
        yield server


@pytest.fixture
def staffa_client(staffa_server: Server) -> Iterator[staffa.Client]:
    """A client of `staffa_server`."""
    with staffa.connect(staffa_server.address) as client:
        yield client
