"""The asynchronous client, and its cancellation."""

import asyncio
import inspect
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack

import anyio
import httpx
import pytest
from bed import PATIENCE, apply, is_renewed, pool, setting, until
from relay import Cut
from stand_in import stand_in

import warmpod


def run(body, url=None):
    async def main():
        async with warmpod.AsyncClient(url, retry_for=PATIENCE) as client:
            result = await body(client)
        assert asyncio.all_tasks() == {asyncio.current_task()}
        return result

    return asyncio.run(main())


@pytest.mark.parametrize("kinds", [(warmpod.Client, warmpod.AsyncClient), (warmpod.Hold, warmpod.AsyncHold)])
def test_both_kinds_take_the_same_calls(kinds):
    def calls(kind):
        members = [(name.replace("aclose", "close"), item) for name, item in inspect.getmembers(kind)]
        return {name: callable(item) and inspect.signature(item).parameters for name, item in members if name[0] != "_"}

    assert calls(kinds[0]) == calls(kinds[1])


def test_many_blocks_run_side_by_side(client):
    async def body(client):
        async def use():
            async with client.lease("shared", wait=PATIENCE) as pod:
                assert (await pod.http.get("/")).text == f"hello from {pod.name}\n"
                async for lease in client.watch(pod.lease.id):
                    if lease.active:
                        await pod.release()
                return lease.id

        ids = set(await asyncio.gather(*(use() for _ in range(20))))
        assert len(ids) == 20
        assert ids <= {lease.id async for lease in client.leases("shared", all=True, page_size=9)}

    run(body)


def test_an_expired_lease_is_a_lost_pod(client, relay):
    relay.on_request = lambda call: 503 if call.path.endswith("/renew") else None

    async def body(client):
        async with client.lease("shared", ttl=1) as pod:
            async for _ in client.watch(pod.lease.id):
                pass
            raise ConnectionResetError

    with pytest.raises(warmpod.PodLost) as caught:
        run(body, relay.url)
    assert caught.value.lease.state == "EXPIRED" and isinstance(caught.value.__cause__, ConnectionResetError)


def test_cancelling_again_and_again_does_not_stop_the_release(client):
    async def body(client):
        held = asyncio.Future()

        async def use():
            async with client.lease("shared") as pod:
                held.set_result(pod.lease)
                await asyncio.Future()

        task = asyncio.create_task(use())
        lease = await held
        while task.cancel():
            await asyncio.sleep(0)
        assert task.cancelled()
        return lease

    assert client.get(run(body).id).state == "RELEASED"


def test_a_release_under_way_outlasts_the_end_of_asyncio_run(client, relay):
    releasing, ended = threading.Event(), threading.Event()

    def lose_the_first_release(call):
        if call.method == "DELETE" and not releasing.is_set():
            releasing.set()
            ended.wait(PATIENCE)
            raise Cut

    async def use():
        async with warmpod.AsyncClient(relay.url) as client, client.lease("shared"):
            pass

    async def main():
        task = asyncio.create_task(use())
        await asyncio.to_thread(releasing.wait, PATIENCE)
        return task

    relay.on_request = lose_the_first_release
    assert asyncio.run(main()).cancelled()
    ended.set()
    assert list(client.leases()) == []


def test_one_client_serves_one_loop_after_another_and_several_at_once(client):
    shared = warmpod.AsyncClient(retry_for=PATIENCE)

    async def use():
        async with shared.lease("shared", wait=PATIENCE) as pod:
            await asyncio.to_thread(until, "it is renewed", lambda: is_renewed(pod))
        return pod.lease.state

    assert asyncio.run(use()) == "RELEASED"
    with ThreadPoolExecutor() as threads:
        assert list(threads.map(asyncio.run, [use(), use()])) == ["RELEASED"] * 2


def test_a_request_that_is_cancelled_at_any_step_gives_its_connection_back(client):
    async def body(client):
        async with client.lease("shared", wait=PATIENCE) as pod, AsyncExitStack() as responses:
            for steps in [*range(60)] * 5:
                request = asyncio.create_task(pod.http.get("/"))
                for _ in range(steps):
                    await asyncio.sleep(0)
                request.cancel()
                await asyncio.wait([request])
            for _ in range(100):
                await responses.enter_async_context(pod.http.stream("GET", "/", timeout=PATIENCE))
            with pytest.raises(httpx.PoolTimeout):
                await pod.http.get("/", timeout=0.05)

    run(body)


def test_a_connection_is_used_again_unless_the_server_has_closed_it(client):
    closed = threading.Semaphore(0)

    def answer_and_hang_up(request):
        request.protocol_version = "HTTP/1.1"
        request.reply(200, b"")
        request.connection.shutdown(socket.SHUT_RDWR)
        closed.release()

    async def body(client):
        async with client.lease("shared", wait=PATIENCE) as pod:
            assert len({(await pod.http.get("/echo")).headers["echo-peer"] for _ in range(10)}) < 10
            with stand_in(answer_and_hang_up) as url:
                for _ in range(3):
                    assert (await pod.http.get(url)).status_code == 200
                    await asyncio.to_thread(closed.acquire, timeout=PATIENCE)

    run(body)


def test_an_anyio_scope_does_not_stop_the_release(client):
    async def body(client):
        with anyio.CancelScope() as scope:
            async with client.lease("shared") as pod:
                scope.cancel()
                await anyio.sleep_forever()
        return pod.lease

    assert client.get(run(body).id).state == "RELEASED"


def test_cancelling_between_the_grant_and_its_reply_leaves_no_lease(client, relay):
    granted, ended = threading.Event(), threading.Event()
    relay.on_first_grant(lambda: (granted.set(), ended.wait(PATIENCE)))

    async def body(client):
        task = asyncio.create_task(client.acquire("shared"))
        await asyncio.to_thread(granted.wait, PATIENCE)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    run(body, relay.url)
    ended.set()
    key = json.loads(relay.calls[0].body)["key"]
    assert [lease.state for lease in client.leases(all=True) if lease.key == key] == ["RELEASED"]


SLOW_HOOK = """
import json, time
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

class Handler(BaseHTTPRequestHandler):
    hooked = False
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"hooked": Handler.hooked}).encode())
    def do_POST(self):
        Handler.hooked = True
        time.sleep(3)
        self.do_GET()

ThreadingTCPServer(("", 8080), Handler).serve_forever()
"""


def test_cancelling_while_the_hook_runs_leaves_no_lease(client):
    slow = pool("slow-hook", warm=1, max=1, onLease={"timeoutSeconds": 30})
    container = slow["spec"]["template"]["spec"]["containers"][0]
    container |= {"image": setting("SANDBOX_IMAGE"), "command": ["python3", "-c", SLOW_HOOK]}
    apply(slow)
    (ip,) = until("it is warm", lambda: [p.ip for p in client.pods() if (p.pool, p.state) == ("slow-hook", "READY")])

    async def body(client):
        async def use():
            async with client.lease("slow-hook", wait=PATIENCE):
                await asyncio.Future()

        task = asyncio.create_task(use())
        async with httpx.AsyncClient(trust_env=False, timeout=PATIENCE) as http:
            while not (await http.get(f"http://{ip}:8080")).json()["hooked"]:
                await asyncio.sleep(0.05)
        task.cancel()
        await asyncio.wait([task])

    run(body)
    assert [lease.state for lease in client.leases("slow-hook", all=True)] == ["RELEASED"]


def test_cancelling_a_wait_leaves_the_queue(client):
    async def body(client):
        async def until_waiting(count):
            with anyio.fail_after(PATIENCE):
                while [pool.waiting async for pool in client.pools() if pool.name == "full"] != [count]:
                    await asyncio.sleep(0.1)

        task = asyncio.create_task(client.acquire("full", wait="1h"))
        await until_waiting(1)
        task.cancel()
        await asyncio.wait([task])
        await until_waiting(0)

    run(body)
