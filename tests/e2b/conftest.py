import os
import ssl
import time
import uuid

import connect_proxy
import httpx
import pytest
from bed import LONG, PATIENCE, TLS_DOMAIN, Way
from e2b import Sandbox


@pytest.fixture(scope="session")
def proxy():
    return connect_proxy.start(int(TLS_DOMAIN.split(":")[1]))


@pytest.fixture(params=["urls", "domain"])
def way(request, monkeypatch, proxy):
    """By E2B_API_URL and E2B_SANDBOX_URL to one replica, or by E2B_DOMAIN alone, with TLS, to the other."""
    if request.param == "urls":
        proxy = None
    else:
        monkeypatch.delenv("E2B_API_URL")
        monkeypatch.delenv("E2B_SANDBOX_URL")
        monkeypatch.setenv("E2B_DOMAIN", TLS_DOMAIN)
    trust = ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"])
    with httpx.Client(proxy=proxy, verify=trust, timeout=PATIENCE) as web:
        yield Way(proxy, web)


@pytest.fixture(scope="session")
def shared():
    """Most tests take this one, since each sandbox costs a pod."""
    with Sandbox.create(timeout=LONG, envs={"GREETING": "grüß 'dich'"}, metadata={"role": "shared"}) as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def private():
    with Sandbox.create(timeout=LONG, network={"allow_public_traffic": False}) as sandbox:
        yield sandbox


@pytest.fixture(scope="session", autouse=True)
def unread(shared):
    """A command with more output than the sockets hold, and its start. The last test reads it, so little time is lost."""
    return shared.commands.run("yes 123456789 | head -c 20000000", background=True, timeout=0), time.monotonic()


@pytest.fixture
def sandbox(shared, way):
    return way.connect(shared)


@pytest.fixture
def folder():
    return f"/tmp/{uuid.uuid4()}"
