"""Large bodies, and servers that do not read them."""

import itertools
import time

import httpx
import pytest
from bed import PATIENCE
from stand_in import stand_in

import warmpod


@pytest.fixture
def pod(client, certificate):
    with warmpod.Client(ca_file=certificate[0]) as trusting, trusting.lease("shared", wait=PATIENCE) as pod:
        yield pod


@pytest.mark.parametrize("tls", [False, True])
def test_a_reply_that_comes_during_an_upload_is_heard_although_the_server_hangs_up(pod, certificate, tls):
    with stand_in(lambda request: request.reply(413, b"at most 1 MiB"), certificate if tls else None) as url:
        for content in (bytes(32 << 20), itertools.repeat(b"a"), itertools.repeat(bytes(1 << 20))):
            reply = pod.http.put(url, content=content)
            assert (reply.status_code, reply.text) == (413, "at most 1 MiB")


def test_an_upload_that_is_cut_off_without_a_reply_says_so(pod):
    with stand_in(lambda request: None) as url, pytest.raises(httpx.TransportError, match="reset|pipe|clos|disconn"):
        pod.http.put(url, content=bytes(32 << 20))


def test_the_write_timeout_is_for_silence_and_not_for_the_whole_body(pod):
    piece, pieces, limit = 4 << 20, 20, 3

    def read_slowly(request):
        for _ in range(pieces):
            request.rfile.read(piece)
            time.sleep(1.5 * limit / pieces)
        request.reply(200, b"")

    with stand_in(read_slowly) as url:
        reply = pod.http.put(url, content=bytes(piece * pieces), timeout=httpx.Timeout(PATIENCE, write=limit))
    assert reply.status_code == 200
