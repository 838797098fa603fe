"""A hold's requests through the gateway."""

import json

import httpx
import pytest
from bed import PATIENCE, setting
from stand_in import stand_in

import warmpod


@pytest.fixture
def outside(client):
    with warmpod.Client(gateway_url=setting("GATEWAY_URL"), retry_for=PATIENCE) as outside:
        yield outside


def test_the_gateway_carries_a_holders_requests(outside):
    with outside.lease("single", wait=PATIENCE) as pod:
        reply = pod.http.get("/")
        assert reply.text == f"hello from {pod.name}\n"
        assert str(reply.url).startswith(setting("GATEWAY_URL")) and "authorization" not in reply.request.headers
        with pytest.raises(warmpod.InvalidArgument, match="nameless"):
            pod.http.get("/", headers={"warmpod-port": "nameless"})


def test_the_pod_gets_a_requests_own_authorization_and_never_the_clients(outside):
    with outside.lease("shared", wait=PATIENCE) as pod:

        def seen(**options):
            return pod.http.get("/headers", **options).json().get("authorization")

        assert seen() is None
        assert seen(headers={"Authorization": "Bearer own"}) == "Bearer own"
        assert seen(auth=("a", "b")) == "Basic YTpi"
        assert seen(headers={"warmpod-pod-authorization": "Bearer named"}) == "Bearer named"


def test_the_gateway_is_told_the_requests_timeout_and_trace(client):
    def show_headers(request):
        request.reply(200, json.dumps(dict(request.headers)).encode())

    with stand_in(show_headers) as url, warmpod.Client(gateway_url=url, traceparent=lambda: "clients") as outside:
        with outside.lease("shared", wait=PATIENCE) as pod:

            def told(name="warmpod-timeout", **options):
                return pod.http.get("/", **options).json()[name]

            assert [float(told()), float(told(timeout=600))] == [65, 605]
            assert float(told(timeout=httpx.Timeout(1, write=100))) == 105
            assert float(told(timeout=None)) == float(told(timeout=httpx.Timeout(1, read=None))) == 365 * 86_400
            assert told(headers={"warmpod-timeout": "2m"}) == "2m"
            assert [told("traceparent"), told("traceparent", headers={"traceparent": "own"})] == ["clients", "own"]


def test_a_timeout_is_httpxs_own_unless_the_header_sets_it(outside):
    with outside.lease("shared", wait=PATIENCE) as pod:
        with pytest.raises(httpx.ReadTimeout, match="within 0.2 s"):
            pod.http.get("/echo?until=never", timeout=httpx.Timeout(PATIENCE, read=0.2))
        with pytest.raises(warmpod.DeadlineExceeded):
            pod.http.get("/echo?until=never", headers={"warmpod-timeout": "200ms"})


def test_an_upload_over_the_gateways_limit_names_it(outside):
    with outside.lease("shared", wait=PATIENCE) as pod, pytest.raises(warmpod.RequestTooLarge, match="67108864|64 ?Mi"):
        pod.http.put("/files/a", content=bytes(65 << 20))


@pytest.mark.parametrize("lease_ends", [False, True])
def test_a_pod_that_fails_behind_the_gateway_is_lost_if_its_lease_has_ended(client, lease_ends, monkeypatch):
    monkeypatch.setattr("warmpod._held_lease.REFRESH_DEADLINE", PATIENCE)

    def fail(request):
        if lease_ends:
            client.release(request.headers["warmpod-lease"])
        request.reply(502, b"", {"warmpod-error": "POD_FAILED"})

    with stand_in(fail) as url, warmpod.Client(gateway_url=url) as outside:
        with outside.lease_many("shared", 1, wait=PATIENCE) as (pod,), pytest.raises(warmpod.WarmpodError) as caught:
            pod.http.head("/")
    assert caught.type is (warmpod.PodLost if lease_ends else warmpod.PodFailed)
