from collections.abc import Iterator
from pathlib import Path

import pytest
from bed import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    """All tests share it. Those that lose a kernel use `context`, and leave the warm one alone."""
    server = Server(tmp_path_factory.mktemp("home"), stop_seconds=60)
    yield server
    server.stop()


@pytest.fixture
def impatient_server(tmp_path: Path) -> Iterator[Server]:
    server = Server(tmp_path, stop_seconds=0.5)
    yield server
    server.stop()


@pytest.fixture(scope="session")
def context(server: Server) -> str:
    return str(server.http.post("/contexts", json={}).json()["id"])
