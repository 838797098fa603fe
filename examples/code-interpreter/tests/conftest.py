from collections.abc import Iterator

import pytest
from bed import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    """All tests share it. Those that lose a kernel use `context`, and leave the warm one alone."""
    server = Server(tmp_path_factory.mktemp("home"))
    yield server
    server.process.terminate()
    assert server.process.wait(60) == 0
    assert server.log.read_text().splitlines()[1:] == [], "no code, output or fault may reach the pod's log"


@pytest.fixture(scope="session")
def context(server: Server) -> str:
    return str(server.http.post("/contexts", json={}).json()["id"])
