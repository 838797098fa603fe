"""Turns, interrupts, deaths, and the routes under /contexts."""

import os
import signal

import pytest
from bed import LEASE_ENV, Reply, Server, first, has_ended, until


def test_calls_take_turns_and_one_that_hangs_up_in_the_queue_never_runs(server: Server, context: str) -> None:
    code = "import os, time\nturns = [1]\nwhile not os.path.exists('turn'): time.sleep(0.01)\nturns.append(2)"
    with server.start(code) as running:
        with server.start("turns.append('abandoned')"):
            pass
        with server.start("turns") as waiting:
            assert server.run("'another context'", context_id=context).text == "another context"
            (server.home / "turn").touch()
            assert Reply(list(running)).error is None
            assert Reply(list(waiting)).text == "[1, 2]"


@pytest.mark.parametrize(
    "code",
    [
        "import time; time.sleep(600)",
        "while True: print('x' * 1000)",
        "!yes",
        "import asyncio; await asyncio.sleep(600)",
        "import asyncio, time; time.sleep(600); await asyncio.sleep(0)",
    ],
)
def test_hanging_up_interrupts_and_keeps_the_state(server: Server, code: str) -> None:
    with server.start(f"kept = {code!r}\nprint('begun')\n{code}", env_vars={"ONCE": "1"}) as events:
        first(events, "stdout")
    reply = server.run("import os; [kept, os.getenv('ONCE')]")
    assert (reply.results[0]["json"], reply.stdout, reply.stderr) == ([code, None], "", "")


def test_code_that_ignores_interrupts_loses_its_kernel_to_the_next_call(impatient_server: Server) -> None:
    code = "import signal, time; signal.signal(signal.SIGINT, signal.SIG_IGN); print('deaf'); time.sleep(600)"
    with impatient_server.start(code) as events:
        first(events, "stdout")
    reply = impatient_server.run("'signal' in globals()")
    assert reply.text == "False" and "did not stop within 0.5 s of an interrupt" in reply.stderr


def test_a_kernel_that_dies_is_reported_and_replaced(server: Server, context: str) -> None:
    died = server.run("import os; print('last words'); os._exit(7)", context_id=context)
    assert died.stdout == "last words\n"
    assert died.error["name"] == "KernelDied" and "exited with status 7" in died.error["value"]

    pid = int(server.run("import os; os.getpid()", context_id=context).text)
    os.kill(pid, signal.SIGKILL)
    until(lambda: not os.path.exists(f"/proc/{pid}"))
    reply = server.run("import os; os.environ['FROM_LEASE']", context_id=context)
    assert reply.text == LEASE_ENV["FROM_LEASE"] and "too much memory, between calls" in reply.stderr


def test_a_context_is_made_restarted_and_removed(server: Server) -> None:
    folder = server.home / "project é"
    folder.mkdir()
    (folder / "zmq.py").write_text("raise SystemExit('the kernel imported a file of the sandbox')")
    made = server.http.post("/contexts", json={"cwd": folder.name, "language": " Python\n"}).json()
    assert made == {"id": made["id"], "language": "python", "cwd": str(folder)}
    assert server.http.get("/contexts").json()[-1] == made
    path, there = f"/contexts/{made['id']}", {"context_id": made["id"]}
    assert server.run("import os; os.getcwd()", **there).text == str(folder)

    with server.start(
        "import subprocess; p = subprocess.Popen(['sleep', '600']); print(p.pid); p.wait()", **there
    ) as events:
        child = first(events, "stdout")["text"].strip()
        folder.rename(server.home / "moved")
        failed = server.http.post(f"{path}/restart")
        assert first(events, "error")["name"] == "ContextClosed"
    until(lambda: has_ended(child))
    assert failed.status_code == 500 and "is gone" in failed.text
    assert server.run("1", **there).error["name"] == "KernelStartFailed"

    (server.home / "moved").rename(folder)
    assert server.run("os", **there).error["name"] == "NameError"
    assert server.http.delete(path).status_code == 200
    assert made not in server.http.get("/contexts").json()
    gone = (
        server.http.delete(path),
        server.http.post(f"{path}/restart"),
        server.http.post("/execute", json={"code": "", **there}),
    )
    assert [response.status_code for response in gone] == [404] * 3


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/execute", {"code": "1", "language": "js"}, 400, "no kernel for the language 'js'"),
        ("/contexts", {"language": "r"}, 400, "it runs python and bash"),
        ("/contexts", {"cwd": "/no/such"}, 400, "'/no/such' is not a folder"),
        ("/execute", {"code": "#" * (9 << 20)}, 413, "at most 8 MiB"),
    ],
)
def test_refusals_name_their_cause(server: Server, path: str, body: object, status: int, message: str) -> None:
    response = server.http.post(path, json=body)
    assert response.status_code == status and message in response.text
