"""A holder that has not heard of its lease's end, while its pod serves the next."""

import asyncio
import socket
import threading
from types import SimpleNamespace

import httpcore
import httpx
import pytest
from bed import PATIENCE, apply, pool, until

import warmpod
from warmpod._agent.tunnels import Tunnels


@pytest.fixture(scope="module")
def recycling(pools):
    recycling = pool("recycling", warm=1, max=1, agent={}, recycle={})
    spec = recycling["spec"]["template"]["spec"]
    spec["volumes"] = [{"name": "tmp", "emptyDir": {}}]
    spec["containers"][0] |= {
        "command": ["warmpod-example"],
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
        "securityContext": {
            "runAsUser": 1000,
            "readOnlyRootFilesystem": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    apply(recycling)
    with warmpod.Client(retry_for=PATIENCE) as client:
        until("the pool is known", lambda: "recycling" in [known.name for known in client.pools()])
    return "recycling"


@pytest.mark.parametrize("call", [lambda pod: pod.http.post("/echo"), lambda pod: pod.run(["true"])])
def test_the_last_holder_does_not_reach_the_next(client, relay, relayed, recycling, call):
    may_hear = threading.Event()

    def hold_news_back(request, line):
        if request.path.endswith("/watch") or request.renewed_ids:
            may_hear.wait(PATIENCE)
        return line

    relay.on_reply = hold_news_back
    with relayed.lease(recycling, wait=PATIENCE) as last:
        call(last)
        client.release(last.lease.id)
        with client.lease(recycling, wait=PATIENCE) as following:
            assert (following.name, last.lease.recycled, last.lease.active) == (last.name, True, True)
            with pytest.raises(warmpod.PodLost, match="RELEASED"):
                call(last)
            assert following.http.get("/echoes").text == "0"
        may_hear.set()


def test_a_port_where_nothing_listens_refuses_the_connection(client, recycling):
    with client.lease(recycling, wait=PATIENCE) as pod, pytest.raises(httpx.ConnectError, match="nothing listens"):
        pod.http.get(pod.http.base_url.copy_with(port=9))


def test_an_agent_that_does_not_answer_costs_a_call_only_its_own_timeout():
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        endpoints = {"warmpod-agent": f"127.0.0.1:{frozen.getsockname()[1]}"}
        held = SimpleNamespace(lease=SimpleNamespace(endpoints=endpoints, pod=SimpleNamespace(uid="uid")))
        with pytest.raises(httpcore.ConnectTimeout, match="did not open a tunnel"):
            asyncio.run(Tunnels(held).connect_tcp("127.0.0.1", 80, timeout=1))
