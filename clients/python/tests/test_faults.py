"""Lost replies, lost pods, outages and interruptions."""

import base64
import json
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from bed import PATIENCE, kubectl, setting, until
from relay import Cut

import warmpod
from warmpod._expiry import Expiry

# Sets a lease's birth well apart from an acquire's start, which the client compares by a round trip's timing.
APART = 3


@pytest.mark.parametrize("key", [None, "lost-reply"])
def test_a_lease_that_a_retry_found_is_released_as_its_own(client, relay, relayed, key):
    relay.on_request = lambda call: time.sleep(APART) if key and call is relay.calls[0] else None
    relay.on_first_grant(lambda: None)
    with relayed.lease("shared", key=key, wait="1m") as pod:
        assert [lease.id for lease in client.leases()] == [pod.lease.id]
    first, second = (json.loads(call.body) for call in relay.calls if call.is_acquire)
    assert first["key"] == second["key"] and first["wait"] == 60 > second["wait"]
    assert client.get(pod.lease.id).state == "RELEASED"


def test_an_older_lease_that_a_retry_found_is_left(client, relay, relayed):
    older = client.acquire("shared", key="older")
    time.sleep(APART)
    relay.on_first_grant(lambda: None)
    with relayed.lease("shared", key="older") as pod:
        assert (pod.lease.id, pod.lease.created) == (older.id, False)
    assert client.get(older.id).active
    client.release(older.id)


@pytest.mark.parametrize("count", [None, 3])
def test_an_acquire_that_gives_up_looks_its_key_up_and_takes_back_what_it_made(client, relay, count):
    def with_an_empty_page_first(call, line):
        if call.is_acquire:
            raise Cut
        return b'{"leases": [], "nextPageToken": "next"}' if call is relay.calls[1] else line

    relay.on_request = lambda call: setattr(call, "path", call.path.replace("pageToken=next", "pageToken="))
    relay.on_reply = with_an_empty_page_first
    with warmpod.Client(relay.url, retry_for=0) as hasty, pytest.raises(warmpod.Unreachable):
        hasty.acquire_many("shared", count) if count else hasty.acquire("shared")
    key = json.loads(relay.calls[0].body)["key"]
    assert [lease.state for lease in client.leases(key=key, all=True)] == ["RELEASED"] * (count or 1)
    assert [call.is_acquire for call in relay.calls].count(True) == 1
    assert f"key={key}" in relay.calls[2].path and "pageToken=" in relay.calls[2].path


@pytest.mark.parametrize("count", [None, 3])
def test_an_acquire_that_gives_up_takes_back_what_it_made_under_a_key_that_the_caller_named(client, relay, count):
    key = f"named-{count}"
    relay.on_request = lambda call: time.sleep(APART) if call is relay.calls[0] else None
    relay.on_first_grant(lambda: None)
    with warmpod.Client(relay.url, retry_for=0) as hasty, pytest.raises(warmpod.Unreachable):
        hasty.acquire_many("shared", count, key=key) if count else hasty.acquire("shared", key=key)
    assert [lease.state for lease in client.leases(key=key, all=True)] == ["RELEASED"] * (count or 1)


def test_a_batch_that_never_arrived_makes_nothing(client, relay, caplog):
    relay.on_request = lambda call: 504 if call is relay.calls[0] else None
    with warmpod.Client(relay.url, retry_for=0) as hasty, pytest.raises(warmpod.Unreachable):
        hasty.acquire_many("shared", 3)
    assert list(client.leases(key=json.loads(relay.calls[0].body)["key"], all=True)) == []
    assert "may have left" not in caplog.text


@pytest.mark.parametrize("older", [False, True])
def test_an_acquire_that_never_arrived_makes_and_ends_nothing(client, relay, older):
    if older:
        client.acquire("shared", key="untouched")
        time.sleep(APART)
    before = {lease.id: lease.state for lease in client.leases(all=True)}
    relay.on_request = lambda call: 504 if call is relay.calls[0] else None
    with warmpod.Client(relay.url, retry_for=0) as hasty, pytest.raises(warmpod.Unreachable):
        hasty.acquire("shared", key="untouched" if older else None)
    assert {lease.id: lease.state for lease in client.leases(all=True)} == before
    for lease in client.leases():
        client.release(lease.id)


def test_a_lease_whose_metadata_is_late_is_taken_back(client, relay, relayed):
    late = b'{"error": {"reason": "METADATA_PENDING", "message": "not yet"}}'
    relay.on_reply = lambda call, line: late if call is relay.calls[0] else line
    with pytest.raises(warmpod.MetadataPending), relayed.lease("shared"):
        pass
    assert relay.calls[-1].method == "DELETE" and list(client.leases()) == []


def test_a_hold_rides_out_an_outage(client, relay, relayed):
    relay.on_request = lambda call: None if call.is_acquire else 502
    with relayed.lease("shared") as pod:
        assert isinstance(until("a renewal fails", lambda: pod.renewal_error), warmpod.Unreachable)
        assert pod.http.get("/").status_code == 200
        relay.on_request = lambda call: None
        until("a renewal succeeds", lambda: pod.renewal_error is None)


@pytest.mark.parametrize("then", ["refused", "away"])
def test_a_lease_whose_renewals_are_refused_is_lost_when_it_expires(client, relay, relayed, then):
    def revoke(call):
        if not call.is_acquire:
            call.headers["authorization"] = "Bearer revoked"

    relay.on_request = revoke
    with pytest.raises(warmpod.PodLost) as caught, relayed.lease("shared", ttl=6) as pod:
        until("a renewal is refused", lambda: isinstance(pod.renewal_error, warmpod.Unauthenticated))
        if then == "away":
            relay.on_request = lambda call: 502
        until("the lease is given up", lambda: not pod.lease.active)
        assert datetime.now(timezone.utc) >= pod.lease.expires_at
        pod.http.get("/")
    assert (caught.value.lease.state, caught.value.lease.reason) == ("LOST", "RenewalRefused")
    assert "UNAUTHENTICATED" in str(caught.value)
    until("the server agrees", lambda: client.get(pod.lease.id).state == "EXPIRED")


def test_a_refusal_after_an_outage_leaves_the_lease_the_ttl_that_the_server_gives(client):
    with client.lease("shared", ttl=15) as pod:
        lease = pod.lease
    for refused_at, lost_at in ((6, 15), (11, 26), (40, 55)):
        expiry = Expiry(lease, 0)
        expiry.failed(lease, warmpod.Unreachable("away"), 5, min(refused_at, 10))
        expiry.failed(lease, warmpod.Unauthenticated("no"), refused_at, refused_at)
        assert expiry.loss(lease, lost_at - 0.1) is None
        assert expiry.loss(lease, lost_at + 0.1).reason == "RenewalRefused"


def test_a_holder_is_warned_before_its_token_expires(client, relay, tmp_path, caplog):
    def token(age):
        claims = json.dumps({"iat": int(time.time()) - age, "exp": int(time.time()) - age + 3600})
        return f"a.{base64.urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.c"

    # The server gets a real token in place of these.
    relay.on_request = lambda call: call.headers.update(authorization=f"Bearer {setting('WARMPOD_TOKEN')}")
    file = tmp_path / "token"
    file.write_text(token(age=60))
    with warmpod.Client(relay.url, token_file=file) as aging, aging.lease("shared", ttl=15) as pod:
        first = pod.lease
        until("it is renewed", lambda: pod.lease.expires_at > first.expires_at)
        assert "the token expires" not in caplog.text
        file.write_text(token(age=3400))
        until("there is a warning", lambda: f"lease {first.id} will then be lost" in caplog.text)


class FirstConnectionHasNoDatabase(BaseHTTPRequestHandler):
    """Two replicas behind one address."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        is_first = vars(self.server).setdefault("first", self.client_address) == self.client_address
        status, reason = (503, "STORE_UNAVAILABLE") if is_first else (404, "LEASE_NOT_FOUND")
        body = json.dumps({"error": {"reason": reason, "message": ""}}).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def test_a_retry_leaves_a_replica_that_has_lost_its_database():
    with ThreadingHTTPServer(("127.0.0.1", 0), FirstConnectionHasNoDatabase) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        with warmpod.Client(f"127.0.0.1:{server.server_address[1]}") as client, pytest.raises(warmpod.LeaseNotFound):
            client.get("a")
        server.shutdown()


def test_a_failed_release_is_logged_and_spoils_nothing(client, relay, caplog):
    with warmpod.Client(relay.url, retry_for=0) as hasty, hasty.lease("shared") as pod:
        relay.on_request = lambda call: 503
    assert f"cannot release lease {pod.lease.id}" in caplog.text
    client.release(pod.lease.id)


def test_a_watch_goes_on_after_its_connection_breaks(client, relay, relayed):
    lease = client.acquire("shared")

    def cut_the_first_at_the_end(call, line):
        if call is relay.calls[0] and b"RELEASED" in line:
            raise Cut
        return line

    relay.on_reply = cut_the_first_at_the_end
    changes = relayed.watch(lease.id)
    assert next(changes).active
    client.release(lease.id)
    assert list(changes)[-1].state == "RELEASED"
    assert len(relay.calls) == 2


def test_a_deleted_pod_raises_at_every_use_and_at_the_end_of_a_block_that_missed_it(client):
    with pytest.raises(warmpod.PodLost) as caught, client.lease("single", wait=PATIENCE, key="doomed") as unaware:
        with client.lease("single", key="doomed") as pod:
            kubectl("delete", "pod", pod.name, "--wait=false")
            until("both hear of it", lambda: not pod.lease.active and not unaware.lease.active)
            for use in (pod.check, pod.detach, lambda: pod.address, lambda: pod.http.get("/")):
                with pytest.raises(warmpod.PodLost):
                    use()
        reached_the_end = True
    assert reached_the_end
    assert caught.value.lease.state == "LOST" and caught.value.lease.reason in str(caught.value)
    assert pickle.loads(pickle.dumps(caught.value)).lease == caught.value.lease


def test_a_request_under_way_ends_with_the_lease(client):
    started, finish = threading.Event(), threading.Event()

    def endless_upload():
        yield b"a"
        started.set()
        finish.wait()

    with client.lease("shared") as pod, ThreadPoolExecutor() as threads:
        try:
            request = threads.submit(pod.http.put, "/files/b", content=endless_upload(), timeout=None)
            assert started.wait(PATIENCE)
            client.release(pod.lease.id)
            assert isinstance(request.exception(PATIENCE), warmpod.PodLost)
        finally:
            finish.set()


INTERRUPTED = """
import signal, sys, time, warmpod
signal.signal(signal.SIGINT, signal.default_int_handler)
with warmpod.Client(sys.argv[1]) as client, client.lease("shared"):
    print("holding", flush=True)
    while True:
        time.sleep(0.1)
"""


@pytest.mark.parametrize("moment", ["acquiring", "holding"])
def test_ctrl_c_leaves_no_lease(client, relay, moment):
    granted, ended = threading.Event(), threading.Event()
    if moment == "acquiring":
        relay.on_first_grant(lambda: (granted.set(), ended.wait(PATIENCE)))
    command = [sys.executable, "-c", INTERRUPTED, relay.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        try:
            assert granted.wait(PATIENCE) if moment == "acquiring" else child.stdout.readline() == "holding\n"
            child.send_signal(signal.SIGINT)
            _, stderr = child.communicate(timeout=PATIENCE)
        finally:
            child.kill()
            ended.set()
    assert stderr.endswith("KeyboardInterrupt\n")
    key = json.loads(relay.calls[0].body)["key"]
    assert [lease.state for lease in client.leases(key=key, all=True)] == ["RELEASED"]
