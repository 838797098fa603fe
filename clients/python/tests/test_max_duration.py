"""A holder is told before its lease ends at the pool's maxDuration."""

from datetime import datetime, timedelta, timezone

import pytest
from bed import PATIENCE, apply, pool, until

import warmpod
from warmpod._expiry import Expiry


def test_a_batch_is_warned_once_before_it_ends(client, relay, relayed, caplog):
    apply(pool("brief", warm=1, max=1, sharing={"slots": 2}, lease={"ttl": "3s", "maxDuration": "3s"}))
    until("it is warm", lambda: any(pool.ready for pool in client.pools() if pool.name == "brief"))
    # So the end is not heard of before the warning, however late the grant's reply was.
    relay.on_request = lambda call: 502 if call.renewed_ids else None
    with pytest.raises(warmpod.PodLost), relayed.lease_many("brief", 2, wait=PATIENCE) as pods:
        assert pods[0].time_left <= timedelta(seconds=3)
        until("the leases end", lambda: not any(pod.lease.active for pod in pods))
    assert caplog.text.count("and 1 more will end in") == 1 and pods[0].time_left == timedelta(0)
    until("the server agrees", lambda: not list(client.leases("brief")))


def lease_of(life, age, server_time):
    start, pod = server_time - timedelta(seconds=age), warmpod.LeasedPod(name="a")
    end, ttl = start + timedelta(seconds=life), timedelta(seconds=60)
    names = dict.fromkeys(["id", "namespace", "pool", "address"], "a")
    times = {"created_at": start, "expires_at": min(server_time + ttl, end), "max_expires_at": end}
    return warmpod.Lease(state=warmpod.LeaseState.ACTIVE, created=age == 0, pod=pod, ttl=ttl, **names, **times)


@pytest.mark.parametrize(("life", "warn_at"), [(60, 54), (1000, 900), (86_400, 86_100)])
def test_the_warning_follows_the_servers_clock(life, warn_at):
    lease = lease_of(life, 0, datetime(2001, 1, 1, tzinfo=timezone.utc))
    assert (Expiry(lease, 0).warn_at(lease), Expiry(lease, 0).time_left(lease, 10)) == (warn_at, life - 10)


def test_a_lease_that_a_key_finds_near_its_end_is_warned_of_at_once():
    lease = lease_of(100, 95, datetime.now(timezone.utc))
    expiry = Expiry(lease, 0)
    expiry.renewed(lease, 0)
    assert expiry.warn_at(lease) < 0 and expiry.time_left(lease, 0) <= 5
