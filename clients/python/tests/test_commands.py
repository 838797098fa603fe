"""Commands, with the real agent, straight and through the gateway."""

import asyncio
import pickle
import signal
import socket
import threading
import uuid
from pathlib import PurePosixPath

import httpx
import pytest
from bed import PATIENCE, output_of, setting, until
from stand_in import stand_in

import warmpod

EVERY_BYTE = bytes(range(256))


def is_running(pod, mark):
    """Also finds the children of a command, which the agent does not list."""
    return mark in pod.run("cat /proc/[0-9]*/cmdline").stdout


def sleeper():
    """A command that `is_running` tells from every other."""
    mark = str(10**6 + uuid.uuid4().int % 10**8)
    return f"sleep {mark}", mark


def test_a_string_goes_to_the_shell_and_a_list_does_not(pod):
    result = pod.run("echo $((6 * 7)); echo oh >&2; exit 3")
    assert (result.stdout, result.stderr, result.exit_code) == ("42\n", "oh\n", 3)
    words = ["$HOME; `id`", "", "a  'b\"\n", "-é*"]
    assert pod.run(["printf", "%s|", *words, PurePosixPath("/a")]).stdout == "|".join([*words, "/a", ""])
    assert pod.run("kill -TERM $$").exit_code == 128 + signal.SIGTERM
    assert pod.run("no-such-program").exit_code == 127


def test_a_command_gets_its_variables_folder_and_user(pod):
    result = pod.run('echo "$OF_LEASE, $OWN"; pwd; id -un', env={"OWN": "$a"}, cwd="/tmp", user="user")
    assert result.stdout == "é = 1, $a\n/tmp\nuser\n"
    assert pod.run("echo $OF_LEASE; id -un", env={"OF_LEASE": "mine"}).stdout == "mine\nroot\n"


def test_binary_input_and_output_pass_unchanged_and_at_once(pod):
    data = EVERY_BYTE * 12_000
    result = pod.run("cat", stdin=data)
    assert result.stdout_bytes == data and "\ufffd" in result.stdout and len(repr(result)) < 2000
    assert [pod.run("cat", stdin=stdin).stdout for stdin in (None, "", "é\r\n")] == ["", "", "é\r\n"]


@pytest.mark.parametrize("command", ["head -c 3", "head -c 3; exec <&-; sleep 0.3"])
def test_a_command_need_not_read_all_its_input(pod, command):
    assert pod.run(command, stdin=b"abc" * 1_000_000, check=True).stdout == "abc"


def test_callbacks_run_on_the_callers_thread_before_the_end_and_may_call_the_pod(pod):
    heard, gate = [], f"/tmp/{uuid.uuid4()}"

    def on_stdout(text):
        heard.append((text, threading.current_thread()))
        pod.files.write(gate, "")

    script = rf"printf 'a\303'; until [ -e {gate} ]; do sleep 0.05; done; printf '\251'"
    assert pod.run(script, on_stdout=on_stdout, timeout=PATIENCE).stdout == "aé"
    assert heard == [("a", threading.current_thread()), ("é", threading.current_thread())]


def test_check_raises_with_the_result_and_the_last_words(pod):
    with pytest.raises(warmpod.CommandFailed, match="exited with 2: no good") as caught:
        pod.run("echo so far; echo no good >&2; exit 2", check=True)
    assert pickle.loads(pickle.dumps(caught.value)).result.stdout == "so far\n"


def test_a_timeout_kills_the_command_with_its_children_and_keeps_the_output(pod):
    command, mark = sleeper()

    def printed_in_time():
        with pytest.raises(warmpod.CommandTimedOut, match="0.5 s") as caught:
            pod.run(f"trap '' TERM; echo so far; {command} | cat", timeout=0.5)
        return caught.value.result.stdout and caught.value.result

    assert until("a command prints before its timeout", printed_in_time).stdout == "so far\n"
    until("it is gone", lambda: not is_running(pod, mark))


def test_a_timeout_that_passes_before_the_start_kills_the_command_too(pod):
    with pytest.raises(warmpod.CommandTimedOut, match="was killed") as caught:
        pod.run(sleeper()[0], timeout=0)
    assert caught.value.result.exit_code == 128 + signal.SIGKILL


def test_endless_output_is_an_error_that_kills_the_command(pod):
    mark = str(uuid.uuid4())
    with pytest.raises(warmpod.OutputTooLarge, match="100000 bytes") as caught:
        pod.run(["yes", mark], max_output=100_000)
    assert caught.value.result.stdout == (f"{mark}\n" * 3000)[:100_000]
    until("it is gone", lambda: not is_running(pod, mark))
    assert pod.run("printf abc", max_output=3).stdout == "abc"


def test_any_amount_passes_to_a_callback(pod):
    sizes = []
    result = pod.run("head -c 20000000 /dev/zero", on_stdout=lambda text: sizes.append(len(text)), capture=False)
    assert (sum(sizes), result.stdout, result.exit_code) == (20_000_000, "", 0)


@pytest.mark.parametrize("kind", [ZeroDivisionError, KeyboardInterrupt])
def test_a_callbacks_exception_passes_and_kills_the_command(pod, kind):
    command, mark = sleeper()

    def fail(_):
        until("it runs", lambda: is_running(pod, mark))
        raise kind

    with pytest.raises(kind):
        pod.run(f"echo; {command}", on_stdout=fail)
    until("it is gone", lambda: not is_running(pod, mark))


def test_a_background_command_takes_input_and_signals(pod):
    process = pod.start(
        "trap 'echo bye; exit 7' USR1; read name; echo hi $name; while :; do read -t 1; done", stdin=True
    )
    output = process.output()
    process.write("ada\n")
    assert next(output) == warmpod.Output(stream="stdout", data=b"hi ada\n", text="hi ada\n")
    with pytest.raises(warmpod.CommandTimedOut):
        process.wait(timeout=0.1)
    assert process.exit_code is None
    process.signal(signal.SIGUSR1)
    result = process.wait(timeout=PATIENCE)
    assert (result.stdout, result.exit_code, process.exit_code) == ("bye\n", 7, 7)
    assert process.wait() == result and list(output) == []
    process.kill()
    with pytest.raises(warmpod.ProcessNotFound):
        process.write("late")


def test_another_hold_finds_a_command_and_attaches_to_it(both_ways):
    first = both_ways["direct"].start(["cat", "-"], stdin=True)
    first.detach()
    with pytest.raises(warmpod.InvalidArgument, match="detached"):
        first.wait()
    pod = both_ways["gateway"]
    assert {info.pid: info.argv for info in pod.processes()}[first.pid] == ("cat", "-")
    second = pod.attach(first.pid)
    second.write(b"again")
    second.close_stdin()
    assert second.wait(check=True, timeout=PATIENCE).stdout == "again"
    with pytest.raises(warmpod.ProcessNotFound):
        pod.attach(4_000_000)


def test_a_command_that_nobody_reads_goes_on_and_its_loss_of_output_is_told(pod, monkeypatch):
    monkeypatch.setattr("warmpod._agent.process.READER_WAIT", 0.1)
    monkeypatch.setattr("warmpod._agent.output.OUTPUT_LIMIT", 100_000)
    done = f"/tmp/{uuid.uuid4()}"
    process = pod.start(f"head -c 40000000 /dev/zero; touch {done}")
    until("it has ended", lambda: pod.files.exists(done))
    with pytest.raises(warmpod.OutputTooLarge, match="unread") as caught:
        process.wait()
    assert len(caught.value.result.stdout_bytes) > 90_000


@pytest.mark.parametrize(
    ("command", "options", "words"),
    [
        ([], {}, "a command is"),
        (b"ls", {}, "a command is"),
        (["sleep", 1], {}, "must be text"),
        ("a\0", {}, "NUL"),
        ("\udc80", {}, "surrogate"),
        ("true", {"env": {"A": None}}, "'A' in env"),
        ("true", {"stdin": 1}, "stdin"),
        ("true", {"timeout": "soon"}, "timeout"),
        ("true", {"max_output": -1}, "max_output"),
        ("true", {"user": "a:b"}, "colon"),
        ("true", {"user": "nobody-here"}, "nobody-here"),
        ("true", {"cwd": "/no/where"}, "/no/where"),
        (["no-such-program"], {}, "no-such-program"),
        ("#" * (5 << 20), {}, "limit"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_command_names_its_cause(pod, command, options, words):
    with pytest.raises(warmpod.WarmpodError, match=words):
        pod.run(command, **options)


def test_a_port_is_reached_by_its_url_and_never_sees_a_token(both_ways):
    direct, outside = both_ways.values()
    script = (
        "from http.server import *; from socketserver import *\n"
        "class Handler(BaseHTTPRequestHandler):\n"
        "  def do_GET(self): self.send_response(200); self.end_headers(); self.wfile.write(bytes(self.headers))\n"
        "server = ThreadingTCPServer(('', 3000), Handler); print(flush=True); server.serve_forever()"
    )
    server = outside.start(["python3", "-c", script])
    assert next(server.output()).stream == "stdout"
    url = httpx.URL(outside.url(3000, ttl="5m"))
    replies = [
        httpx.get(url.copy_with(host="127.0.0.1"), headers={"host": url.netloc}, trust_env=False, timeout=PATIENCE),
        outside.http.get("/", headers={"warmpod-port": "3000"}),
        direct.http.get(direct.http.base_url.copy_with(port=3000)),
    ]
    for reply in replies:
        assert "python-httpx" in reply.text and "wpa_" not in reply.text and "Bearer" not in reply.text
    server.kill()
    assert server.wait().exit_code == 137
    with pytest.raises(warmpod.InvalidArgument, match="gateway_url"):
        direct.url(3000)
    for port, ttl, words in [(0, None, "port"), ("3000", None, "port"), (3000, "999d", "ttl")]:
        with pytest.raises(warmpod.InvalidArgument, match=words):
            outside.url(port, ttl=ttl)


@pytest.mark.parametrize("is_outside", [False, True])
def test_the_asynchronous_client_does_the_same_and_a_cancellation_kills(both_ways, is_outside):
    command, mark = sleeper()

    async def body(pod):
        heard = asyncio.Queue()
        results = await asyncio.gather(*(pod.run("cat", stdin=str(number)) for number in range(20)))
        assert [result.stdout for result in results] == [str(number) for number in range(20)]
        process = await pod.start("tr a-z A-Z >&2", stdin=True)
        await process.write("loud")
        await process.close_stdin()
        assert [(output.stream, output.text) async for output in process.output()] == [("stderr", "LOUD")]

        for is_under_way in (False, True):
            task = asyncio.create_task(pod.run(f"echo; {command}", on_stdout=heard.put))
            await (heard.get() if is_under_way else asyncio.sleep(0))
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled()
        return await pod.start("sleep 600")

    async def main():
        async with warmpod.AsyncClient(gateway_url=setting("GATEWAY_URL") if is_outside else None) as client:
            async with client.lease("agents", key=both_ways["direct"].lease.key) as pod:
                left = await body(pod)
            assert asyncio.all_tasks() == {asyncio.current_task()}
            with pytest.raises(warmpod.LeaseEnded):
                await left.wait()
            return left.pid

    both_ways["direct"].attach(asyncio.run(main())).kill()
    until("it is gone", lambda: not is_running(both_ways["direct"], mark))


def test_a_gateway_is_shown_the_agent_token_and_one_that_is_away_is_named(both_ways):
    def show_token(request):
        request.reply(200, request.headers["x-access-token"].encode())

    key = both_ways["direct"].lease.key
    with stand_in(show_token) as url, warmpod.Client(gateway_url=url) as client, client.lease("agents", key=key) as pod:
        reply = pod.http.get("/")
        assert reply.text == pod.lease.agent_token and "x-access-token" not in reply.request.headers
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with warmpod.Client(gateway_url=f"127.0.0.1:{silent.getsockname()[1]}") as client:
            with client.lease("agents", key=key) as pod, pytest.raises(warmpod.Unreachable, match="the gateway at"):
                pod.run("true")


def test_a_forked_child_runs_its_own_commands_and_leaves_its_parents_alone(both_ways):
    script = f"""
import os, warmpod
with warmpod.Client() as client, client.lease("agents", key={both_ways["direct"].lease.key!r}) as pod:
    process = pod.start("cat", stdin=True)
    if os.fork() == 0:
        try:
            process.wait()
        except RuntimeError:
            pod.attach(process.pid).write(pod.run("printf child").stdout)
        raise SystemExit
    os.wait()
    process.close_stdin()
    print(process.wait().stdout)
"""
    assert output_of(script) == ["child"]


def test_a_burst_of_calls_is_not_taken_for_a_flood_of_strangers(both_ways):
    async def main():
        async with warmpod.AsyncClient() as client, client.lease("agents", key=both_ways["direct"].lease.key) as pod:
            return await asyncio.gather(*(pod.files.exists("/tmp") for _ in range(400)), return_exceptions=True)

    assert set(asyncio.run(main())) == {True}


def test_a_pool_without_an_agent_is_named(pools):
    with warmpod.Client() as client, client.lease("shared", wait=PATIENCE) as pod:
        for call in (lambda: pod.run("true"), lambda: pod.files.read("a"), lambda: pod.url(80)):
            with pytest.raises(warmpod.NoAgent, match="pool shared"):
                call()


def test_the_token_outlasts_renewals_and_the_leases_end_breaks_off_every_call(pools):
    with (
        warmpod.Client() as client,
        warmpod.Client(gateway_url=setting("GATEWAY_URL")) as outside,
        client.lease("agents", wait=PATIENCE) as pod,
        outside.lease("agents", key=pod.lease.key) as far,
    ):
        renewed = client.renew(pod.lease.id, "7m")
        until("the hold has the news", lambda: pod.lease.ttl == renewed.ttl)
        assert renewed.agent_token == "" and pod.lease.agent_token == client.get(pod.lease.id).agent_token
        process = far.start("sleep 600")
        with far.files.watch("/tmp") as events:
            with pytest.raises(warmpod.PodLost, match="RELEASED"):
                pod.run("echo; sleep 600", on_stdout=lambda _: client.release(pod.lease.id))
            for call in (process.wait, lambda: next(events), lambda: pod.files.exists("a")):
                with pytest.raises(warmpod.PodLost):
                    call()
