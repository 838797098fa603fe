import subprocess

import pytest
import yaml
from bed import PATIENCE, ROOT, agent_pool, apply, pool, setting, until
from relay import Relay

import warmpod


@pytest.fixture(scope="session")
def example_pool():
    """The example's own YAML, with only the image swapped."""
    files = sorted((ROOT / "examples/sandbox").glob("*.yaml"))
    objects = [item for file in files for item in yaml.safe_load_all(file.read_text())]
    (warm_pool,) = (item for item in objects if item["kind"] == "WarmPool")
    warm_pool["spec"]["template"]["spec"]["containers"][0]["image"] = setting("SANDBOX_IMAGE")
    apply(*objects)
    return warm_pool["metadata"]["name"]


@pytest.fixture(scope="session")
def pools(example_pool):
    """Most tests take `shared`, whose leases cost no pod."""
    wanted = [
        pool("shared", warm=1, max=3, sharing={"slots": 100}),
        pool("fair", warm=1, max=1, sharing={"slots": 4}, reserve=3, lease={"maxPerCaller": 2}),
        pool("single", warm=1),
        pool("full", warm=0, max=0),
        # Nothing listens for its hook.
        pool("deaf", warm=0, onLease={"port": 9}),
        agent_pool("agents"),
    ]
    apply(*wanted)
    with warmpod.Client(retry_for=PATIENCE) as client:
        until("the pools are known", lambda: len(list(client.pools())) > len(wanted))
        client.release(client.acquire("shared", wait=PATIENCE).id)


@pytest.fixture
def client(pools):
    with warmpod.Client(retry_for=PATIENCE) as client:
        yield client
        left = list(client.leases())
        client.release_many(lease.id for lease in left)
        assert left == [], "the test left leases behind"


@pytest.fixture(scope="module")
def both_ways(pools):
    """Two holds of one pod, which a module's tests share. They cannot also take `client`, which ends every lease."""
    with (
        warmpod.Client(retry_for=PATIENCE) as inside,
        warmpod.Client(gateway_url=setting("GATEWAY_URL"), retry_for=PATIENCE) as outside,
        inside.lease("agents", env={"OF_LEASE": "é = 1"}, wait=PATIENCE) as direct,
        outside.lease("agents", key=direct.lease.key) as relayed,
    ):
        yield {"direct": direct, "gateway": relayed}


@pytest.fixture(params=["direct", "gateway"])
def pod(request, both_ways):
    return both_ways[request.param]


@pytest.fixture
def relay():
    with Relay() as relay:
        yield relay


@pytest.fixture
def relayed(client, relay):
    with warmpod.Client(relay.url, retry_for=PATIENCE) as relayed:
        yield relayed


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    files, names = (folder / "tls.crt", folder / "tls.key"), "subjectAltName=IP:127.0.0.1,DNS:warmpod.warmpod.svc"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=warmpod -days 2".split()
    subprocess.run([*command, "-addext", names, "-out", files[0], "-keyout", files[1]], check=True, capture_output=True)
    return files
