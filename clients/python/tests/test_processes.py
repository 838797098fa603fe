"""Forks, threads and the interpreter's exit. Each script runs in a process of its own."""

import pickle

import pytest
from bed import output_of

PRELUDE = """
import asyncio, multiprocessing, os, sys, threading, httpx, warmpod
from bed import PATIENCE, until
client = warmpod.Client(os.environ["WARMPOD_URL"].replace("127.0.0.1", "localhost"))

def in_a_child(work):
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    return child

def peer(reply):
    return reply.headers["echo-peer"]
"""

OWN_CONNECTIONS = """
with client.lease("shared", wait=PATIENCE) as pod:
    parents = peer(pod.http.get("/echo"))
    with pod.http.stream("POST", "/echo", content=bytes(8 << 20)) as download:
        idle = peer(pod.http.get("/echo"))
        if os.fork() == 0:
            print("child", peer(pod.http.get("/echo")) not in (parents, idle))
            try:
                download.read()
            except httpx.ReadError as error:
                print("belongs to the parent" in str(error))
            with client.lease("shared") as own:
                print(own.http.get("/").status_code)
            sys.exit()
        os.wait()
        print("parent", len(download.read()), client.get(pod.lease.id).state, pod.http.get("/").status_code)
"""


def test_a_child_has_its_own_connections_and_its_exit_leaves_its_parent_the_lease(client):
    assert output_of(PRELUDE + OWN_CONNECTIONS) == ["child True", "True", "200", f"parent {8 << 20} ACTIVE 200"]


ASYNC_CHILD = """
async def main():
    async with warmpod.AsyncClient() as client, client.lease("shared", wait=PATIENCE) as pod:
        parents = peer(await pod.http.get("/echo"))

        async def work():
            print("child", peer(await pod.http.get("/echo")) != parents)
            async with client, client.lease("shared") as own:
                print((await client.get(own.lease.id)).state)

        await asyncio.to_thread(in_a_child(lambda: asyncio.run(work())).join)
        print("parent", (await pod.http.get("/")).status_code, (await client.get(pod.lease.id)).state)

asyncio.run(main())
"""


def test_a_child_may_use_its_parents_async_client_and_hold(client):
    assert output_of(PRELUDE + ASYNC_CHILD) == ["child True", "ACTIVE", "parent 200 ACTIVE"]


FORK_DURING_FIRST_USE = """
def fork_during_first_use(pod, kind):
    make, inside, forked = kind.__init__, threading.Event(), threading.Event()

    def stall(*args, **kwargs):
        kind.__init__ = make
        inside.set()
        forked.wait()
        make(*args, **kwargs)

    kind.__init__ = stall
    threading.Thread(target=lambda: pod.http).start()
    inside.wait()
    child = in_a_child(lambda: print(type(pod.http).__name__))
    forked.set()
    child.join()

async def main():
    async with warmpod.AsyncClient() as client, client.lease("shared", wait=PATIENCE) as pod:
        await asyncio.to_thread(fork_during_first_use, pod, httpx.AsyncClient)

with client.lease("shared", wait=PATIENCE) as pod:
    fork_during_first_use(pod, httpx.Client)
asyncio.run(main())
"""


def test_a_child_does_not_wait_for_a_thread_that_was_making_a_holds_http_client(client):
    assert output_of(PRELUDE + FORK_DURING_FIRST_USE) == ["Client", "AsyncClient"]


OUTLIVING_CHILDREN = """
warmpod._held_lease.REFRESH_DEADLINE = PATIENCE
released = multiprocessing.get_context("fork").Event()

def late(use):
    released.wait()
    try:
        use()
    except warmpod.PodLost as lost:
        print(lost.lease.state)

def following():
    pod.check()
    checked.set()
    print(until("it hears of the end", lambda: not pod.lease.active and pod.lease.state))

checked = multiprocessing.get_context("fork").Event()
with client.lease("shared", wait=PATIENCE) as pod:
    children = [in_a_child(lambda: late(pod.check)), in_a_child(lambda: late(lambda: pod.http.get("/")))]
    children.append(in_a_child(following))
    checked.wait()
released.set()
for child in children:
    child.join()
"""


def test_a_child_stops_using_a_pod_that_its_parent_has_released(client):
    assert "".join(output_of(PRELUDE + OUTLIVING_CHILDREN)) == "RELEASED" * 3


RELEASING_CHILD = """
with client.lease("shared", wait=PATIENCE, ttl="1h") as pod:
    in_a_child(lambda: print(pod.release().state)).join()
    print(until("the parent hears of it", lambda: not pod.lease.active and pod.lease.state))
"""


def test_a_child_ends_its_parents_lease_if_it_asks_to(client):
    assert output_of(PRELUDE + RELEASING_CHILD) == ["RELEASED"] * 2


CANCELLED_WAIT = """
async def until_waiting(count):
    check = lambda: [pool.waiting for pool in client.pools() if pool.name == "full"] == [count]
    await asyncio.to_thread(until, f"{count} wait", check)
    print(count)

async def main():
    task = asyncio.create_task(warmpod.AsyncClient().acquire("full", wait="1h"))
    await until_waiting(1)
    in_a_child(threading.Event().wait)
    task.cancel()
    await asyncio.wait([task])
    await until_waiting(0)

asyncio.run(main())
"""


def test_a_cancelled_wait_leaves_the_queue_although_a_child_has_its_socket(client):
    assert output_of(PRELUDE + CANCELLED_WAIT) == ["1", "0"]


def test_a_client_or_a_hold_that_is_sent_to_another_process_says_what_to_do(client):
    with client.lease("shared") as pod:
        for thing, advice in ((client, "make a new one"), (pod, "send its `lease`")):
            with pytest.raises(TypeError, match=advice):
                pickle.dumps(thing)
        assert pickle.loads(pickle.dumps(pod.lease)).id == pod.lease.id


LATE_THREAD = """
def late():
    threading.main_thread().join()
    with warmpod.Client(client.url) as fresh, fresh.lease("shared") as pod:
        print(pod.http.get("/").status_code)
threading.Thread(target=late).start()
forgotten = client.leases(all=True)
next(forgotten, None)
"""


def test_it_works_after_the_main_thread_has_ended(client):
    assert output_of(PRELUDE + LATE_THREAD) == ["200"]


OPEN_AT_EXIT = """
holding = threading.Event()

def hold():
    with client.lease("shared") as pod, client.lease("shared") as kept:
        print(pod.lease.id, kept.detach().id, sep="\\n")
        holding.set()
        threading.Event().wait()

threading.Thread(target=hold, daemon=True).start()
holding.wait()
"""


def test_a_block_that_is_open_at_the_exit_is_released(client):
    held, detached = output_of(PRELUDE + OPEN_AT_EXIT)
    assert (client.get(held).state, client.get(detached).state) == ("RELEASED", "ACTIVE")
    client.release(detached)


CALL_FROM_A_FINALIZER = """
class Session:
    def __del__(self, get=client.get, write=os.write):
        try:
            get("a")
        except RuntimeError as error:
            write(1, str(error).encode())

next(client.pools())
session = Session()
"""


def test_a_call_that_could_never_finish_fails(client):
    assert "while the interpreter shuts down" in output_of(PRELUDE + CALL_FROM_A_FINALIZER)[0]
    script = 'try: next(warmpod.Client(traceparent=lambda: client.get("a")).pools())\nexcept Exception as e: print(e)'
    assert "on warmpod's own thread" in output_of(PRELUDE + script)[0]


EXITING_UPLOAD = """
def upload():
    yield b"a"
    sys.exit(0)

try:
    with client.lease("shared") as pod:
        pod.http.post("/echo", content=upload())
finally:
    print(pod.lease.state)
"""


def test_an_upload_that_exits_does_not_stop_the_release(client):
    assert output_of(PRELUDE + EXITING_UPLOAD) == ["RELEASED"]
