"""Refusals, bad arguments, newer servers, and what must never be shown."""

import json
import logging
import pickle
import socket
import traceback
from pathlib import Path

import pytest
from bed import PATIENCE, ROOT, kubectl, setting, token_of

import warmpod


def test_the_installed_wheel_is_tested_and_is_typed():
    folder = Path(warmpod.__file__).parent
    assert ROOT not in folder.parents and (folder / "py.typed").exists()


@pytest.mark.parametrize(
    ("pool", "options", "kind", "words"),
    [
        ("sandbx", {"wait": "1h"}, warmpod.PoolNotFound, "sandbx"),
        ("a/../b?c#d é", {}, warmpod.PoolNotFound, "a/../b?c#d é"),
        ("..", {}, warmpod.InvalidArgument, "pool's name"),
        ("", {}, warmpod.InvalidArgument, "pool's name"),
        ("shared", {"wait": "2h"}, warmpod.InvalidArgument, "wait"),
        ("shared", {"wait": "soon"}, warmpod.InvalidArgument, "wait"),
        ("shared", {"ttl": -1}, warmpod.InvalidArgument, "ttl"),
        ("shared", {"ttl": float("nan")}, warmpod.InvalidArgument, "ttl"),
        ("shared", {"priority": "urgent"}, warmpod.InvalidArgument, "priority"),
        ("shared", {"key": "a\nb"}, warmpod.InvalidArgument, "key"),
        ("shared", {"key": b"a"}, warmpod.InvalidArgument, "bytes"),
        ("shared", {"key": "k" * 10_000_000}, warmpod.RequestTooLarge, "limit"),
        ("single", {"labels": {"role": "admin"}}, warmpod.InvalidArgument, "role"),
        ("single", {"payload": {"a": 1}}, warmpod.InvalidArgument, "payload"),
        ("single", {"payload": {1j}}, warmpod.InvalidArgument, "payload"),
        ("single", {"payload": bytes(65537)}, warmpod.RequestTooLarge, "65536"),
        ("single", {"env": {"A": 1}}, warmpod.InvalidArgument, "'A' in env must be text"),
        ("single", {"env": {"A=B": ""}}, warmpod.InvalidArgument, "a name in env"),
        ("single", {"env": ["A=B"]}, warmpod.InvalidArgument, "mapping"),
        ("single", {"env": {"A": "b"}, "payload": {}}, warmpod.InvalidArgument, "not both"),
        ("single", {"lables": {}}, TypeError, "lables"),
    ],
)
def test_a_bad_acquire_names_its_cause(client, pool, options, kind, words):
    with pytest.raises(kind) as caught, client.lease(pool, **options):
        pass
    assert words in str(caught.value)


def test_a_refusal_keeps_its_reason_and_hint(client):
    with pytest.raises(warmpod.NoPod) as caught:
        client.acquire("full", wait=0)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), error.reason, error.retry_after) == (warmpod.PoolAtMax, "POOL_AT_MAX", 1)
    with pytest.raises(warmpod.LeaseNotFound):
        next(client.watch("nothing"))
    with pytest.raises(warmpod.PodNotFound):
        next(client.events(pod="nothing"))


def test_a_token_file_is_read_for_each_call(client, tmp_path):
    file = tmp_path / "token"
    with warmpod.Client(token_file=file) as rotated:
        for content, kind in [
            (None, warmpod.InvalidArgument),
            (kubectl("create", "token", "default"), warmpod.Unauthenticated),
            (token_of("default"), warmpod.Forbidden),
        ]:
            if content:
                file.write_text(content)
            with pytest.raises(kind):
                next(rotated.pools())
        for encoding in ("utf-8-sig", "utf-16"):
            file.write_text(setting("WARMPOD_TOKEN") + "\r\n", encoding)
            assert next(rotated.pools()).namespace == client.namespace


def test_a_server_that_is_away_or_a_stranger_is_named(relay, caplog):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with warmpod.Client(address, retry_for=0.1) as client, pytest.raises(warmpod.Unreachable, match=address):
            client.acquire("shared")
    assert caplog.text == ""
    relay.on_request = lambda call: 418
    with warmpod.Client(relay.url) as client, pytest.raises(warmpod.WarmpodError, match="418"):
        client.get("a")


def test_a_newer_servers_fields_values_and_reasons_are_tolerated(relay, relayed):
    def from_the_future(call, line):
        body = json.loads(line)
        if "error" in body:
            body["error"] |= {"reason": "MOON_PHASE", "details": []}
        else:
            body |= {"colour": {"red": 1}, "notices": ["WANTED", "MOVING"], "pod": body["pod"] | {"zone": "a"}}
            body["state"] = body["state"].replace("RELEASED", "ARCHIVED")
            del body["repeatable"]
        return json.dumps(body).encode() + b"\n"

    relay.on_request = lambda call: 503 if call.renewed_ids else None
    relay.on_reply = from_the_future
    with relayed.lease("shared") as pod:
        assert pod.notices == (warmpod.Notice.WANTED, "MOVING")
        assert pod.release().state == "ARCHIVED"
    with pytest.raises(warmpod.WarmpodError) as caught:
        relayed.get("nothing")
    assert (type(caught.value), caught.value.reason) == (warmpod.WarmpodError, "MOON_PHASE")


def test_no_token_or_payload_is_ever_shown(client, example_pool, relay, caplog):
    caplog.set_level(logging.DEBUG)
    payload, broken_token, password_url = {"env": {"A": "secret-2"}}, "secret\n3", "http://me:secret@127.0.0.1"
    with client.lease(example_pool, payload=payload, wait=PATIENCE) as pod:
        shown = [repr(client), repr(pod), repr(pod.lease), repr(pod.http.get("/").request.headers)]
        assert pod.lease.agent_token.startswith("wpa_")
        shown += [repr(pod.run("true")), repr(pod.start("true")), repr(list(client.leases()))]
    relay.on_request = lambda call: 502
    for failing in (
        lambda: client.acquire("single", payload=payload),
        lambda: client.acquire("single", payload=[payload] * 9000),
        lambda: client.acquire("single", payload=[payload, object()]),
        lambda: warmpod.Client(relay.url, retry_for=0).acquire("single", payload=payload),
        lambda: client.acquire(example_pool, env={"A": broken_token + "\0"}),
        lambda: warmpod.Client(token=broken_token).get("a"),
        lambda: warmpod.Client(password_url),
    ):
        with pytest.raises(warmpod.WarmpodError) as caught:
            failing()
        shown += [repr(caught.value), repr(vars(caught.value)), *traceback.format_exception(caught.value)]
    text = "".join([*shown, caplog.text])
    # Every JWT starts so, and so does JSON in base64.
    assert "HTTP Request" in text and "secret" not in text and "eyJ" not in text and "wpa_" not in text
