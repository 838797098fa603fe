"""One client renews its held leases together."""

import asyncio
import contextvars
import resource
import threading
from contextlib import AsyncExitStack, ExitStack
from datetime import timedelta
from types import SimpleNamespace

import anyio
import pytest
from bed import PATIENCE, apply, is_renewed, kubectl, pool, until
from relay import Cut

import warmpod
from warmpod._schedule import Turn, to_renew, turn_after_success


def renewals(relay):
    return [call.renewed_ids for call in relay.calls if call.renewed_ids]


def watched(relay):
    return {call.path.split("/")[-2] for call in relay.calls if call.path.endswith("/watch")}


def simulate(ttls, first_due, span):
    """The time of each call and the leases in it, if every reply comes at once."""
    turns, calls = {name: Turn(due, due) for name, due in enumerate(first_due)}, []
    while (now := min(turn.latest for turn in turns.values())) < span:
        assert to_renew(turns, now - 0.001) == []
        calls.append((now, to_renew(turns, now)))
        for name in calls[-1][1]:
            turns[name] = turn_after_success(SimpleNamespace(ttl=timedelta(seconds=ttls[name])), True, now)
    return calls


def test_leases_with_one_ttl_fall_into_one_call_a_period():
    calls = simulate([30] * 100, [number / 10 for number in range(100)], span=100)
    assert [len(names) for now, names in calls if now >= 50] == [100] * 5


def test_each_lease_is_renewed_within_a_third_of_its_own_ttl_and_at_most_twice_as_often():
    ttls = [1, 7, 30, 600]
    calls = simulate(ttls, [0.1, 0.2, 0.3, 0.4], span=1000)
    for name, ttl in enumerate(ttls):
        times = [now for now, names in calls if name in names]
        gaps = [later - earlier for earlier, later in zip(times, times[1:], strict=False)]
        assert ttl / 6 - 0.001 < min(gaps) and max(gaps) < ttl / 3 + 0.001


def test_a_thousand_leases_take_one_call_a_period_and_no_task_or_connection_each(client, relay):
    apply(pool("wide", warm=1, max=1, sharing={"slots": 1000}))
    until("it is warm", lambda: any(pool.ready for pool in client.pools() if pool.name == "wide"))

    async def main():
        async with warmpod.AsyncClient(relay.url) as client, client.lease_many("wide", 1000, wait=PATIENCE) as pods:
            expiries = [{pod.lease.expires_at for pod in pods}]
            with anyio.fail_after(PATIENCE):
                while len(expiries) < 3:
                    assert len(asyncio.all_tasks()) < 10
                    if min(now := {pod.lease.expires_at for pod in pods}) > max(expiries[-1]):
                        expiries.append(now)
                    await asyncio.sleep(0.05)
        return pods

    pods = asyncio.run(main())
    ids = sorted(pod.lease.id for pod in pods)
    assert len(set(ids)) == 1000 and {pod.lease.state for pod in pods} == {"RELEASED"}
    # A call that is slow is sent again, so a few more than two may have been made.
    assert 2 <= len(renewals(relay)) < 10 and all(sorted(renewed) == ids for renewed in renewals(relay))
    assert len(relay.calls) == len(renewals(relay)) + 2


def test_every_single_hold_has_a_watch(client, relay, relayed):
    with ExitStack() as blocks:
        ids = {blocks.enter_context(relayed.lease("shared", wait=PATIENCE)).lease.id for _ in range(40)}
        until("all are watched", lambda: watched(relay) == ids)


def test_a_hold_whose_watch_breaks_hears_of_its_end_from_an_early_renewal(client, relay, relayed):
    def cut_the_end(call, line):
        if call.path.endswith("/watch") and b"RELEASED" in line:
            raise Cut
        return line

    relay.on_reply = cut_the_end
    with relayed.lease("shared", ttl="1h") as pod:
        until("it is renewed", lambda: is_renewed(pod))
        client.release(pod.lease.id)
        until("it hears of its end", lambda: not pod.lease.active)


def test_a_hold_keeps_its_lease_alive_when_somebody_else_shortens_the_ttl(client):
    with client.lease("shared", ttl="1h", wait=PATIENCE) as pod:
        until("its first renewal, which comes early, is over", lambda: is_renewed(pod))
        shortened = client.renew(pod.lease.id, "20s")
        until("it is renewed again", lambda: client.get(shortened.id).expires_at > shortened.expires_at)
        assert client.get(shortened.id).ttl == shortened.ttl


# The longer one is cut to the pool's maxDuration, so its expiry does not tell when it was renewed.
@pytest.mark.parametrize("ttl", ["1h", "8000h"])
def test_a_late_reply_to_a_renewal_does_not_undo_a_later_one(ttl, client, relay, relayed):
    replies, heard = [], threading.Event()

    def hold_up(call, line):
        if call.renewed_ids:
            replies.append(line)
            heard.wait(PATIENCE)
        return line

    relay.on_reply = hold_up
    with ExitStack() as blocks:
        blocks.callback(heard.set)
        pod = blocks.enter_context(relayed.lease("shared", ttl=ttl, wait=PATIENCE))
        until("a renewal's reply is on its way", lambda: replies)
        # No second try may bring a newer reply.
        relay.on_request = lambda call: 502 if call.renewed_ids and not heard.is_set() else None
        shortened = client.renew(pod.lease.id, "20s")
        until("the watch has the news", lambda: pod.lease.ttl == shortened.ttl)
        heard.set()
        until("it is renewed again", lambda: client.get(shortened.id).expires_at > shortened.expires_at)
        assert pod.lease.ttl == shortened.ttl


def test_single_holds_share_a_call_and_their_watches_leave_most_open_files_free(client, relay, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (16, 16))

    async def main():
        async with warmpod.AsyncClient(relay.url, retry_for=PATIENCE) as client, AsyncExitStack() as blocks:
            count = 4 + 2
            pods = [await blocks.enter_async_context(client.lease("shared", ttl=15)) for _ in range(count)]
            ids = [pod.lease.id for pod in pods]

            async def wait(what, check):
                await asyncio.to_thread(until, what, check)

            await wait("one call renews all", lambda: count in map(len, renewals(relay)))
            await wait("the first ones are watched", lambda: watched(relay) == set(ids[:-2]))
            await pods[0].release()
            await wait("the next one takes over the watch", lambda: watched(relay) == set(ids[:-1]))
            await client.release(ids[-1])
            await wait("the last one hears of its end", lambda: pods[-1].lease.state == "RELEASED")

    asyncio.run(main())


def test_a_renewal_that_stalls_holds_up_no_other_lease_and_is_sent_again(client, relay, relayed):
    frozen, thawed = [], threading.Event()

    def freeze(call):
        if call.renewed_ids and call.renewed_ids[0] in frozen:
            thawed.wait(PATIENCE)

    relay.on_request = freeze
    with ExitStack() as blocks:
        blocks.callback(thawed.set)
        stalled = blocks.enter_context(relayed.lease("shared", ttl=45))
        frozen.append(stalled.lease.id)
        until("its renewal stalls", lambda: renewals(relay))
        other = blocks.enter_context(relayed.lease("shared"))
        until("the other is renewed", lambda: is_renewed(other))
        frozen.clear()
        until("a later try renews it", lambda: is_renewed(stalled))
        assert stalled.renewal_error is None


def test_a_lost_lease_of_a_batch_ends_its_own_hold_and_no_other(client):
    with pytest.raises(warmpod.PodLost) as caught, client.lease_many("single", 2, wait=PATIENCE) as (doomed, other):
        kubectl("delete", "pod", doomed.name, "--wait=false")
        until("it hears of it", lambda: not doomed.lease.active)
        assert other.http.get("/").status_code == 200
    assert (caught.value.lease.id, caught.value.lease.state) == (doomed.lease.id, "LOST")
    assert client.get(other.lease.id).state == "RELEASED"


def test_an_outage_is_one_warning_for_a_whole_batch(client, relay, relayed, caplog):
    relay.on_request = lambda call: 502 if call.renewed_ids else None
    with relayed.lease_many("shared", 3, wait=PATIENCE) as pods:
        until("several renewals fail", lambda: len(renewals(relay)) >= 3)
        assert all(isinstance(pod.renewal_error, warmpod.Unreachable) for pod in pods)
        relay.on_request = lambda call: None
        until("a renewal succeeds", lambda: not any(pod.renewal_error for pod in pods))
    assert caplog.text.count("cannot renew") == 1 and "and 2 more" in caplog.text


def test_a_renewal_carries_its_holders_trace_and_outlasts_a_function_that_fails(client, relay, caplog):
    trace, failures = contextvars.ContextVar("trace"), []
    trace.set(f"00-{'a' * 32}-{'b' * 16}-01")

    def traceparent():
        if relay.calls and not failures:
            failures.append(ZeroDivisionError())
            raise failures[0]
        return trace.get()

    with warmpod.Client(relay.url, traceparent=traceparent) as traced, traced.lease_many("shared", 2):
        until("it is renewed", lambda: renewals(relay))
    assert {call.headers["traceparent"] for call in relay.calls} == {trace.get()}
    assert "ZeroDivisionError" in caplog.text
