"""Batches, priorities, and finding leases."""

import asyncio
from datetime import timedelta

import pytest
from bed import PATIENCE, until

import warmpod


def ids_of(leases):
    return sorted(lease.id for lease in leases)


def test_plain_calls_take_renew_and_release_a_batch(client):
    batch = client.acquire_many("shared", 5, key="job", wait=PATIENCE)
    assert [(lease.created, lease.key) for lease in batch] == [(True, "job")] * 5
    first, *rest = ids_of(batch)
    client.release(first)
    again = client.acquire_many("shared", 5, key="job")
    assert ids_of(again) == rest and not any(lease.created for lease in again)

    ended, unknown, *renewed = client.renew_many([first, "nothing", *rest], ttl="5m")
    assert (type(ended), type(unknown)) == (warmpod.LeaseEnded, warmpod.LeaseNotFound)
    assert [(lease.id, lease.ttl) for lease in renewed] == [(id, timedelta(minutes=5)) for id in rest]
    released = client.release_many(lease.id for lease in client.leases(key="job"))
    assert [lease.state for lease in released] == ["RELEASED"] * 4


def test_many_ids_are_split_at_the_limit_and_none_make_no_call(relay, relayed):
    assert relayed.renew_many([]) == [] and relay.calls == []
    results = relayed.renew_many(f"nothing-{number}" for number in range(1001))
    assert [len(call.renewed_ids) for call in relay.calls] == [1000, 1]
    assert len(results) == 1001 and "nothing-1000" in results[-1].message


def test_discarding_a_batch_replaces_its_shared_pod(client):
    batch = client.acquire_many("shared", 2, wait=PATIENCE)
    client.discard_many(ids_of(batch))
    with client.lease("shared", wait=PATIENCE) as other:
        assert other.name not in {lease.pod.name for lease in batch}


def test_a_block_releases_its_batch_in_one_call_but_for_what_it_detached(client, relay, relayed):
    with relayed.lease_many("shared", 4, wait=PATIENCE) as pods:
        assert [pod.http.get("/").text for pod in pods] == [f"hello from {pod.name}\n" for pod in pods]
        kept = pods[0].detach()
    assert [pod.lease.state for pod in pods] == ["ACTIVE", "RELEASED", "RELEASED", "RELEASED"]
    assert [call.path.rpartition("/")[2] for call in relay.calls if not call.renewed_ids] == ["batch", "release"]
    assert ids_of(client.leases()) == [kept.id]
    client.release(kept.id)


def test_a_batch_that_a_key_found_is_left(client):
    batch = client.acquire_many("shared", 2, key="session", wait=PATIENCE)
    with client.lease_many("shared", 2, key="session") as pods:
        until("it is renewed", lambda: all(pod.lease.expires_at > batch[0].expires_at for pod in pods))
    assert ids_of(client.leases()) == ids_of(batch)
    client.release_many(ids_of(batch))


def test_cancelling_a_block_releases_its_batch_and_leaves_no_task(client):
    async def main():
        async with warmpod.AsyncClient(retry_for=PATIENCE) as client:
            held = asyncio.Future()

            async def use():
                async with client.lease_many("shared", 3, wait=PATIENCE) as pods:
                    held.set_result(pods)
                    await asyncio.Future()

            task = asyncio.create_task(use())
            pods = await asyncio.wait_for(held, PATIENCE)
            task.cancel()
            await asyncio.wait([task])
        assert asyncio.all_tasks() == {asyncio.current_task()}
        return pods

    assert [pod.lease.state for pod in asyncio.run(main())] == ["RELEASED"] * 3


def test_a_low_call_leaves_the_reserve_and_a_caller_stays_within_its_limit(client):
    assert [(pool.reserve, pool.max_per_caller) for pool in client.pools() if pool.name == "fair"] == [(3, 2)]
    with client.lease("fair", priority=warmpod.Priority.LOW, wait=PATIENCE):
        with pytest.raises(warmpod.PoolAtMax):
            client.acquire("fair", priority=" low ", wait=0)
        with client.lease_many("fair", 3, min=1) as pods:
            assert len(pods) == 1
            with pytest.raises(warmpod.CallerAtMax):
                client.acquire("fair", wait="1h")


def test_leases_are_found_by_key_holder_and_label(client, example_pool):
    options = {"labels": {"sandbox.example.com/job": "7"}, "wait": PATIENCE}
    with client.lease(example_pool, **options) as labelled, client.lease("shared", key="a&b=c é") as keyed:
        assert ids_of(client.leases(key="a&b=c é")) == [keyed.lease.id]
        assert ids_of(client.leases(label_selector="sandbox.example.com/job in (7, 8)")) == [labelled.lease.id]
        assert ids_of(client.leases(holder=keyed.lease.holder, page_size=1)) == ids_of([labelled.lease, keyed.lease])
        assert ids_of(client.leases(holder="nobody")) == []


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda client: client.acquire_many("shared", 0), "count"),
        (lambda client: client.acquire_many("shared", 1001), "count"),
        (lambda client: client.acquire_many("shared", 2.5), "count"),
        (lambda client: client.acquire_many("shared", 2, min=3), "min"),
        (lambda client: client.release_many("one-id"), "list"),
        (lambda client: list(client.leases(key="")), "empty"),
        (lambda client: list(client.leases(label_selector=" ")), "empty"),
        (lambda client: list(client.leases(label_selector="a in (")), "elector"),
    ],
)
def test_a_bad_argument_names_its_cause(client, call, words):
    with pytest.raises(warmpod.InvalidArgument, match=words):
        call(client)
