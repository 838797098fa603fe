"""How a client finds its server."""

import contextvars
from datetime import timedelta

import pytest
from relay import Relay

import warmpod
from warmpod._config import resolve
from warmpod._options import seconds


@pytest.mark.parametrize(
    ("span", "expected"),
    [
        (2, 2),
        ("2.5", 2.5),
        (" 90S ", 90),
        ("1h 30m", 5400),
        ("1.5d", 129_600),
        ("1m500ms", 60.5),
        (timedelta(1), 86_400),
    ],
)
def test_a_duration_may_be_spelt_in_many_ways(span, expected):
    assert seconds("ttl", span) == expected


def test_an_argument_goes_before_a_variable():
    environment = {"WARMPOD_URL": " a:1/ ", "WARMPOD_NAMESPACE": "a", "WARMPOD_TOKEN": "a", "WARMPOD_CA_FILE": ""}
    found = resolve(None, {}, environment)
    assert (found.url, found.namespace, found.headers()["authorization"]) == ("http://a:1", "a", "Bearer a")
    given = resolve("HTTP://[::1]:2/b/", {"namespace": "b", "token": "Bearer b"}, environment)
    assert (given.url, given.namespace, given.headers()["authorization"]) == ("http://[::1]:2/b", "b", "Bearer b")


@pytest.mark.parametrize("url", ["ftp://a", "http://", "a:port", "a:99999", "http://a?b"])
def test_a_bad_url_is_refused(url):
    with pytest.raises(warmpod.InvalidArgument, match="URL"):
        resolve(url, {}, {})


def test_tls_trusts_the_given_ca_and_no_stranger(client, certificate):
    with Relay(certificate=certificate) as relay:
        with warmpod.Client(f"127.0.0.1:{relay.port}", ca_file=certificate[0]) as trusting:
            assert trusting.url == relay.url and next(trusting.pools())
        with warmpod.Client(relay.url, retry_for=0) as wary, pytest.raises(warmpod.Unreachable, match="CERTIFICATE"):
            next(wary.pools())
    with pytest.raises(warmpod.InvalidArgument, match="no PEM certificate"):
        warmpod.Client(ca_file=certificate[1])


def test_the_calling_threads_trace_goes_with_a_call(client, relay):
    trace = contextvars.ContextVar("trace")
    trace.set(f"00-{'a' * 32}-{'b' * 16}-01")
    with warmpod.Client(relay.url, traceparent=trace.get) as traced:
        next(traced.pools())
    assert relay.calls[0].headers["traceparent"] == trace.get()
