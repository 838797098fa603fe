import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
import websocket
from bed import API, KEY, LONG, PATIENCE, TLS_DOMAIN
from e2b import Sandbox

BROWSER = Path(__file__).parent.parent / "browser"


def serve(sandbox, port, name):
    """Starts the web app of the browser's checks, which shows at /request the headers that it got."""
    sandbox.files.write("server.py", (BROWSER / "server.py").read_text())
    server = sandbox.commands.run(f"python3 server.py {port} {name}", background=True, timeout=0)
    assert "listening" in next(iter(server))[0]
    server.disconnect()


@pytest.fixture(scope="module", autouse=True)
def servers(shared, private):
    serve(shared, 3000, "one")
    serve(private, 3000, "private")


def test_a_port_is_public_and_its_server_gets_no_token(sandbox, way):
    assert "<h1>one</h1>" in way.visit(sandbox.get_host(3000)).text
    tokens = {
        "X-Access-Token": sandbox._envd_access_token,
        "E2B-Traffic-Access-Token": sandbox.traffic_access_token,
        "X-API-KEY": KEY,
    }
    seen = way.visit(sandbox.get_host(3000), "/request", tokens)
    assert seen.json()["host"] == "localhost:3000"
    assert [token for token in tokens.values() if token in seen.text] == []

    own = {"x-api-key": "the app's", "authorization": "Bearer the app's"}
    assert own.items() <= way.visit(sandbox.get_host(3000), "/request", own).json().items()


def test_a_redirect_leads_back_to_the_sandboxs_host(sandbox, way):
    location = way.visit(sandbox.get_host(3000), "/login?example.com").headers["location"]
    assert location == f"{'https' if way.proxy else 'http'}://{sandbox.get_host(3000)}/"


def test_a_sandboxs_host_does_not_serve_the_api(sandbox, private, way):
    response = way.visit(sandbox.get_host(3000), "/v2/sandboxes", {"X-API-KEY": KEY})
    assert (response.status_code, response.text) == (404, "")
    other = {"E2b-Sandbox-Id": private.sandbox_id, "E2B-Traffic-Access-Token": private.traffic_access_token}
    assert "<h1>one</h1>" in way.visit(sandbox.get_host(3000), "/", other).text


def test_a_page_is_inert_on_the_apis_origin(shared):
    headers = {"E2b-Sandbox-Id": shared.sandbox_id, "E2b-Sandbox-Port": "3000", "Host": "localhost:3000"}
    page = httpx.get(API, headers=headers, timeout=PATIENCE)
    assert "<h1>one</h1>" in page.text and page.headers["Content-Security-Policy"].startswith("sandbox;")


def test_a_private_sandbox_asks_for_its_traffic_token(private, way):
    private = way.connect(private)
    assert way.visit(private.get_host(3000)).status_code == 403
    token = {"E2B-Traffic-Access-Token": private.traffic_access_token}
    assert "<h1>private</h1>" in way.visit(private.get_host(3000), "/", token).text


def test_a_port_where_nothing_listens_says_so(sandbox, way):
    response = way.visit(sandbox.get_host(3999))
    assert response.status_code == 502 and "port is not open" in response.json()["message"]


def test_a_websocket_passes_over_tls(shared, proxy):
    host = f"3000-{shared.sandbox_id}.{TLS_DOMAIN}"
    through = {"http_proxy_host": "127.0.0.1", "http_proxy_port": urlsplit(proxy).port}
    with closing(websocket.create_connection(f"wss://{host}/socket", PATIENCE, **through)) as socket:
        socket.send("hello")
        assert socket.recv() == "hello"


def test_chromium_opens_each_sandbox_and_port_as_an_origin_of_its_own(shared):
    with Sandbox.create(timeout=LONG) as other:
        # Servers of their own, since the checks look at every request that a server has seen.
        pages = [(shared, 4000, "one"), (other, 4000, "two"), (other, 4001, "one"), (other, 4002, "two")]
        for page in pages:
            serve(*page)
        urls = [f"http://{sandbox.get_host(port)}" for sandbox, port, _ in pages]
        subprocess.run([sys.executable, "-B", BROWSER / "check.py", *urls], check=True)
