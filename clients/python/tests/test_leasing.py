"""A lease's ordinary life."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from bed import PATIENCE, kubectl, until

import warmpod


def test_a_block_holds_a_pod_that_answers_and_then_releases_it(client):
    with client.lease("single", wait=PATIENCE, ttl="1h30m") as pod:
        assert pod.http.get("/").text == f"hello from {pod.name}\n"
        assert pod.endpoints == {"http": pod.address}
        assert (pod.lease.created, pod.lease.shared, pod.lease.ttl) == (True, False, timedelta(minutes=90))
        content = os.urandom(300_000)
        pod.http.put("/files/a", content=iter([content[:7], content[7:]])).raise_for_status()
        with pod.http.stream("GET", "/files/a") as reply:
            assert b"".join(reply.iter_bytes()) == content
    assert client.get(pod.lease.id).state is warmpod.LeaseState.RELEASED
    with pytest.raises(warmpod.LeaseEnded) as caught:
        pod.http.get("/")
    assert not isinstance(caught.value, warmpod.PodLost)


def test_the_blocks_own_error_passes_and_the_lease_is_released(client):
    with pytest.raises(ZeroDivisionError), client.lease("shared") as pod:
        raise ZeroDivisionError
    assert client.get(pod.lease.id).state == "RELEASED"


def test_closing_the_client_does_not_strand_an_open_block(client):
    with client.lease("shared") as pod:
        client.close()
    assert client.get(pod.lease.id).state == "RELEASED"


def test_a_lease_outlives_its_ttl_while_the_caller_is_busy(client):
    with client.lease("shared", ttl=15) as pod:
        first = pod.lease
        until("a renewal follows the first expiry", lambda: pod.lease.expires_at - first.ttl > first.expires_at)
        assert client.get(first.id).active and pod.lease.created


def test_a_detached_lease_stays_and_whoever_finds_it_by_its_key_leaves_it(client):
    key = "session/7 ?#%é'\""
    with client.lease("shared", key=key) as pod:
        kept = pod.detach()
    with client.lease("shared", key=key) as again:
        assert (again.lease.id, again.lease.key, again.lease.created) == (kept.id, key, False)
        until("it is renewed", lambda: again.lease.expires_at > kept.expires_at)
    with client.lease("shared", key=key) as last:
        assert last.lease.id == kept.id
        assert last.release().state == "RELEASED"


def test_plain_calls_renew_report_watch_and_release(client):
    lease = client.acquire("single", wait=PATIENCE)
    changes = client.watch(lease.id)
    assert next(changes).id == lease.id
    assert client.renew(lease.id, timedelta(minutes=5)).ttl == timedelta(minutes=5)
    assert any(changed.ttl == timedelta(minutes=5) for changed in changes)
    client.report(lease.id, "it said\u2028nothing")
    until("the report is history", lambda: any("nothing" in e.message for e in client.events(pod=lease.pod.name)))
    assert client.release(lease.id).ended_at > lease.created_at
    assert list(changes)[-1].state == "RELEASED"
    with pytest.raises(warmpod.LeaseEnded):
        client.renew(lease.id)


def test_discarding_replaces_a_shared_pod(client):
    with client.lease("shared") as pod:
        assert pod.lease.shared
        pod.discard()
    with client.lease("shared", wait=PATIENCE) as other:
        assert other.name != pod.name


def test_labels_and_annotations_are_on_the_pod_when_asked_for(client, example_pool):
    labels, annotations = {"sandbox.example.com/user": "ada"}, {"sandbox.example.com/note": 'a\n\u2028"b"'}
    options = {"labels": labels, "annotations": annotations, "payload": b'{"env": {"A": "secret-1"}}', "wait": PATIENCE}
    with client.lease(example_pool, wait_for_metadata=True, **options) as pod:
        metadata = json.loads(kubectl("get", "pod", pod.name, "-o", "json"))["metadata"]
        assert labels.items() <= metadata["labels"].items()
        assert annotations.items() <= metadata["annotations"].items()
        watched = next(client.watch(pod.lease.id))
        assert (watched.labels, watched.annotations) == (labels, annotations)


def test_many_threads_share_a_client_and_lists_follow_their_pages(client):
    with ThreadPoolExecutor(12) as threads:
        leases = list(threads.map(lambda _: client.acquire("shared", wait=PATIENCE), range(12)))
        ids = sorted(lease.id for lease in leases)
        assert sorted(lease.id for lease in client.leases("shared", page_size=5)) == ids
        assert sum(pod.leases for pod in client.pods("shared", page_size=1)) == 12
        list(threads.map(client.release, ids))
    assert set(ids) <= {lease.id for lease in client.leases(all=True, page_size=7)}
    assert {pool.name: pool.slots for pool in client.pools(page_size=1)}.items() >= {("shared", 100), ("full", 0)}
    first, second, *_ = client.events("shared", page_size=1)
    assert next(client.events("shared", after=first.id)) == second


def test_proxy_variables_divert_nothing(client, relay, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, relay.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with warmpod.Client() as fresh, fresh.lease("shared") as pod:
        assert pod.http.get("/").text == f"hello from {pod.name}\n"
    assert relay.calls == []
