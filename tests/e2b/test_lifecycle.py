import time
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from bed import IS_OLD, LONG, PATIENCE, NotRunning, api, until
from e2b import Sandbox, SandboxException, SandboxNotFoundException, SandboxQuery, SandboxState


def seconds_left(sandbox):
    return (sandbox.get_info().end_at - datetime.now(UTC)).total_seconds()


def listed(**query):
    pages = Sandbox.list(query=SandboxQuery(**query))
    return [info.sandbox_id for info in pages.next_items()]


def test_info_describes_the_sandbox(sandbox):
    info = sandbox.get_info()
    assert (info.sandbox_id, info.template_id, info.state) == (sandbox.sandbox_id, "base", SandboxState.RUNNING)
    assert info.metadata == {"role": "shared"}
    assert info.memory_mb == 512 and info.cpu_count >= 1
    assert info.end_at - info.started_at >= timedelta(seconds=LONG)


def test_metrics_are_of_the_present(sandbox):
    (sample,) = sandbox.get_metrics()
    assert 0 < sample.mem_used < sample.mem_total == 512 << 20
    assert abs((datetime.now(UTC) - sample.timestamp).total_seconds()) < PATIENCE
    assert sandbox.get_metrics(start=datetime.now(UTC) + timedelta(hours=1)) == []
    with pytest.raises(SandboxException, match="metrics of the past"):
        sandbox.get_metrics(end=datetime.now(UTC) - timedelta(hours=1))


def test_a_sandbox_lives_by_its_timeout_however_busy_it_is():
    sandbox = Sandbox.create(timeout=600)
    sandbox.connect(timeout=10)
    assert 600 - PATIENCE < seconds_left(sandbox) <= 600
    Sandbox.connect(sandbox.sandbox_id, timeout=2000)
    assert 2000 - PATIENCE < seconds_left(sandbox) <= 2000
    with pytest.raises(SandboxException, match="3600 s at most"):
        sandbox.set_timeout(7200)

    sandbox.set_timeout(2)
    with pytest.raises(NotRunning):
        until(lambda: sandbox.commands.list() is None)
    assert not sandbox.is_running()
    assert not sandbox.kill()


def test_a_kill_is_seen_at_once_by_every_call_and_by_the_other_replica(way):
    sandbox = Sandbox.create(timeout=LONG, proxy=way.proxy)
    assert sandbox.is_running()
    command = sandbox.commands.run("sleep 600", background=True, timeout=0)
    assert api("DELETE", f"/sandboxes/{sandbox.sandbox_id}").status_code == 204

    assert not sandbox.is_running()
    with pytest.raises(NotRunning, match="killed"):
        command.wait()
    for call in [lambda: sandbox.commands.run("true"), lambda: sandbox.files.read("/etc/passwd")]:
        with pytest.raises(NotRunning, match="was not found"):
            call()
    for call in [sandbox.get_info, sandbox.connect, sandbox.get_metrics, lambda: sandbox.set_timeout(5)]:
        with pytest.raises(SandboxNotFoundException):
            call()
    assert not sandbox.kill()


def test_a_list_is_filtered_and_paged(shared, private):
    odd = {"a&b=c %41+": "ü/?#=&+ %20\n", "role": "odd"}
    began = time.time()
    with Sandbox.create(timeout=LONG, metadata=odd) as newest:
        assert newest.get_info().metadata == odd
        assert listed(metadata=odd) == [newest.sandbox_id]
        assert listed(metadata={"role": "shared"}, state=[SandboxState.RUNNING]) == [shared.sandbox_id]
        assert listed(metadata={**odd, "role": "shared"}) == listed(state=[SandboxState.PAUSED]) == []
        since = {"startedAfter": datetime.fromtimestamp(began, UTC).isoformat(), "template": "base"}
        assert [it["sandboxID"] for it in api("GET", "/v2/sandboxes", params=since).json()] == [newest.sandbox_id]

        everything, pages = listed(), Sandbox.list(limit=1)
        assert everything[0] == newest.sandbox_id and {shared.sandbox_id, private.sandbox_id} < set(everything)
        seen = pages.next_items()
    # The end of a sandbox that was on one page shifts none of the next.
    while pages.has_next:
        seen += pages.next_items()
    assert [info.sandbox_id for info in seen] == everything
    assert {info.memory_mb for info in seen if info.template_id == "base"} == {512}


def test_a_create_with_the_same_idempotency_key_returns_the_same_sandbox():
    key = str(uuid.uuid4())
    options = {"headers": {"Idempotency-Key": key}} if IS_OLD else {"idempotency_key": key}
    with Sandbox.create(**options) as first:
        assert Sandbox.create(**options).sandbox_id == first.sandbox_id
        with pytest.raises(SandboxException, match="public"):
            Sandbox.create(network={"allow_public_traffic": False}, **options)
        assert first.is_running()
