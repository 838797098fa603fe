"""Replies that no agent gives. One stand-in plays both the lease API and the pod."""

import base64
import gzip
import itertools
import json
import struct
import threading
import tracemalloc
from collections.abc import Generator
from contextlib import contextmanager, suppress

import pytest
from bed import PATIENCE
from stand_in import stand_in

import warmpod


def frame(message, flags=0):
    body = message if isinstance(message, bytes) else json.dumps(message).encode()
    return struct.pack(">BI", flags, len(body)) + body


def event(**fields):
    return frame({"event": fields})


def printed(data, stream="stdout"):
    return event(data={stream: base64.b64encode(data).decode()})


START, EXIT, END = event(start={"pid": 7}), event(end={"exited": True}), frame({}, flags=2)


def endless(first, piece):
    """It stops at a gigabyte, in case the client does not."""
    return itertools.chain([first], itertools.repeat(piece, (1 << 30) // len(piece)))


def greet_as(uid, status=204, keeps_open=True):
    def greet(request):
        assert "x-access-token" not in request.headers
        request.protocol_version, request.close_connection = "HTTP/1.1" if keeps_open else "HTTP/1.0", not keeps_open
        request.reply(status, b"", {"warmpod-pod-uid": uid} if uid else {})
        del request.protocol_version

    return greet


AS_THE_POD = greet_as("the-uid")


@contextmanager
def pod_that_sends(
    pieces, status=200, headers=None, on_control=lambda request: request.reply(200, b"{}"), on_greeting=AS_THE_POD
):
    """Gives a hold, and the paths of the calls that its pod gets. `on_control` answers those that act on a command."""
    paths = []

    def handle(request):
        request.rfile.read(int(request.headers.get("content-length", 0)))
        if request.path.startswith("/v1/"):
            address, soon = request.headers["host"], "2999-01-01T00:00:00Z"
            lease = {"id": "a", "namespace": "a", "pool": "a", "state": "ACTIVE", "ttl": "600s"}
            lease |= {"pod": {"name": "a", "uid": "the-uid"}}
            lease |= {"createdAt": "2020-01-01T00:00:00Z", "expiresAt": soon, "maxExpiresAt": soon}
            lease |= {"address": address, "endpoints": {"warmpod-agent": address}, "agentToken": "wpa_a"}
            is_served = not request.path.endswith(("/watch", "/renew"))
            return request.reply(200, json.dumps(lease).encode()) if is_served else request.reply(503, b"")
        if request.path == "/health":
            return on_greeting(request)
        paths.append(request.path.rpartition("/")[2])
        with suppress(OSError):
            if paths[-1] in ("SendSignal", "SendInput"):
                return on_control(request)
            request.send_response_only(status)
            for name, value in (headers or {}).items():
                request.send_header(name, value)
            request.end_headers()
            for piece in pieces:
                request.wfile.write(piece)
        if isinstance(pieces, Generator):
            pieces.close()

    with stand_in(handle) as url, warmpod.Client(url) as client, client.lease("a", key="a") as pod:
        yield pod, paths


@contextmanager
def memory_under(limit):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < limit
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("pieces", "kind", "words"),
    [
        ([b"<html>"], warmpod.BadReply, "flags"),
        ([START, struct.pack(">BI", 0, 0xFFFFFFFF)], warmpod.BadReply, "limit is 4194304"),
        ([START, frame(b"[" * 100_000)], warmpod.BadReply, "JSON"),
        ([START, frame(b'{"a":[' + b"[]," * 1_000_000 + b"1]}")], warmpod.BadReply, "values"),
        ([START, event(data={"stdout": "?"})], warmpod.BadReply, "base64"),
        ([printed(b"a"), EXIT, END], warmpod.BadReply, "start"),
        ([START, START], warmpod.BadReply, "start"),
        ([START, END], warmpod.BadReply, "how the command ended"),
        ([START, event(end={}), END], warmpod.BadReply, "no exit code"),
        ([START, event(end={"exitCode": 256, "exited": True}), END], warmpod.BadReply, "no exit code"),
        ([START, printed(b"a"), EXIT[:-1]], warmpod.PodFailed, "broke off"),
        ([START, frame({"error": {"code": "internal", "message": "a\x1b[2J\nb"}}, 2)], warmpod.AgentError, r"a \[2J b"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_stream_is_never_a_result(pieces, kind, words):
    with pod_that_sends(pieces) as (pod, paths), pytest.raises(kind, match=words):
        pod.run("true")
    assert paths == (["Start", "SendSignal"] if pieces[0] == START else ["Start"])


@pytest.mark.parametrize(
    ("stranger", "words"),
    [
        (greet_as("another"), "not the lease's pod"),
        (greet_as(None), "not the lease's pod"),
        (greet_as("the-uid", 200), "not the lease's pod"),
        (greet_as("the-uid", keeps_open=False), "broke off"),
    ],
    ids=["another pod", "no pod", "no agent", "hangs up"],
)
def test_whatever_takes_over_the_pods_address_is_sent_nothing(stranger, words):
    greetings = iter([AS_THE_POD, stranger])
    with pod_that_sends([START, EXIT, END], on_greeting=lambda request: next(greetings)(request)) as (pod, paths):
        assert pod.run("true").exit_code == 0
        with pytest.raises(warmpod.PodFailed, match=words):
            pod.run("true")
    assert paths == ["Start"]


def test_keep_alives_newer_events_and_split_characters_do_no_harm():
    pieces = [event(keepalive={}), START, printed(b"\xe2"), printed(b"!", "stderr"), event(newer={})]
    pieces += [printed(b"\x82\xac\xe2"), EXIT, END]
    heard = []
    with pod_that_sends([bytes([byte]) for byte in b"".join(pieces)]) as (pod, _):
        result = pod.run("true", on_stdout=heard.append)
    assert ("".join(heard), result.stdout, result.stderr, result.exit_code) == ("€\ufffd", "€\ufffd", "!", 0)


def test_endless_output_takes_bounded_memory():
    with pod_that_sends(endless(START, printed(bytes(1 << 20)))) as (pod, paths), memory_under(96 << 20):
        with pytest.raises(warmpod.OutputTooLarge, match="16777216"):
            pod.run("true")
    assert paths == ["Start", "SendSignal"]


def test_tiny_pieces_that_nobody_reads_count_for_the_memory_that_they_take(monkeypatch):
    monkeypatch.setattr("warmpod._agent.process.READER_WAIT", 0)
    monkeypatch.setattr("warmpod._agent.output.OUTPUT_LIMIT", 100_000)
    hung_up = threading.Event()

    def pieces():
        try:
            yield from endless(START, (printed(b"a") + printed(b"b", "stderr")) * 1000)
        finally:
            hung_up.set()

    with pod_that_sends(pieces()) as (pod, _):
        process = pod.start("true")
        assert hung_up.wait(PATIENCE)
        with pytest.raises(warmpod.OutputTooLarge) as caught:
            process.wait()
    assert 0 < len(caught.value.result.stdout) < 1000


def test_events_that_nobody_reads_take_bounded_memory_and_their_loss_is_told(monkeypatch):
    monkeypatch.setattr("warmpod._agent.changes.UNREAD_LIMIT", 100_000)
    hung_up, seen = threading.Event(), []

    def pieces():
        try:
            yield from endless(frame({"start": {}}), frame({"filesystem": {"name": "a" * 1000}}) * 100)
        finally:
            hung_up.set()

    with pod_that_sends(pieces()) as (pod, _), pod.files.watch() as events:
        assert hung_up.wait(PATIENCE)
        with pytest.raises(warmpod.AgentError, match="unread"):
            seen.extend(events)
    assert 0 < len(seen) < 100


@pytest.mark.parametrize("first", [b"", START + printed(b"so far")], ids=["unstarted", "started"])
def test_a_timeout_holds_against_a_pod_that_never_ends_the_command(first, monkeypatch):
    monkeypatch.setattr("warmpod._agent.commands.KILL_DEADLINE", 0.2)
    with pod_that_sends(endless(first, event(keepalive={}))) as (pod, _):
        with pytest.raises(warmpod.CommandTimedOut) as caught:
            pod.run("true", timeout=0.2)
    assert caught.value.result.exit_code == -1


def test_input_that_cannot_be_delivered_is_an_error_and_no_endless_wait():
    pieces = endless(START, event(keepalive={}))
    with pod_that_sends(pieces, on_control=lambda request: request.reply(500, b"")) as (pod, _):
        with pytest.raises(warmpod.AgentError, match="HTTP 500"):
            pod.run("cat", stdin="a")


@pytest.mark.parametrize(
    ("call", "status", "kind"),
    [
        (lambda files: files.read("a", max_size=1 << 20), 200, warmpod.ResponseTooLarge),
        (lambda files: files.stat("a"), 200, warmpod.BadReply),
        (lambda files: files.list("a"), 200, warmpod.BadReply),
        (lambda files: files.write("a", ""), 200, warmpod.BadReply),
        (lambda files: files.read("a"), 404, warmpod.FileNotFound),
    ],
)
def test_an_endless_reply_takes_bounded_memory(call, status, kind):
    pieces = endless(b"", b"100000\r\n" + bytes(1 << 20) + b"\r\n")
    with pod_that_sends(pieces, status, {"transfer-encoding": "chunked"}) as (pod, _), memory_under(64 << 20):
        with pytest.raises(kind):
            call(pod.files)


@pytest.mark.parametrize(("headers", "kind"), [({"content-length": 9}, warmpod.PodFailed), ({}, warmpod.BadReply)])
def test_part_of_a_file_never_passes_for_the_whole(headers, kind, tmp_path):
    with pod_that_sends([b"part"], headers=headers) as (pod, _), pytest.raises(kind):
        pod.files.download("a", tmp_path / "a")
    assert list(tmp_path.iterdir()) == []


def test_nothing_is_decompressed():
    packed = gzip.compress(bytes(1 << 20))
    with pod_that_sends([packed], headers={"content-encoding": "gzip", "content-length": len(packed)}) as (pod, _):
        with pytest.raises(warmpod.BadReply, match="encod"):
            pod.files.read_bytes("a")


def test_no_redirect_is_followed_and_the_pod_cannot_speak_for_warmpod():
    body = json.dumps({"error": {"reason": "LEASE_ENDED", "message": "a"}}).encode()
    with pod_that_sends([body], 307, {"location": "/elsewhere", "warmpod-error": "LEASE_ENDED"}) as (pod, paths):
        with pytest.raises(warmpod.AgentError, match="HTTP 307"):
            pod.files.stat("a")
    assert paths == ["Stat"]
