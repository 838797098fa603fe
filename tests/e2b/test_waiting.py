"""The sync SDK reads from its connections only during a call."""

import os
import ssl
import time

import httpx
from bed import KEY, PATIENCE, TLS_DOMAIN

# The adapter gives up on a browser that reads nothing for 25 s.
NEGLECT = 35


def test_a_background_command_keeps_its_output_until_it_is_waited_for(unread):
    command, began = unread
    time.sleep(max(0, began + NEGLECT - time.monotonic()))
    assert command.wait().stdout.count("123456789\n") == 2_000_000


def test_tls_offers_no_http2_whose_pings_would_go_unanswered(proxy):
    trust = ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"])
    with httpx.Client(http2=True, proxy=proxy, verify=trust, timeout=PATIENCE) as web:
        response = web.get(f"https://api.{TLS_DOMAIN}/v2/sandboxes", headers={"X-API-KEY": KEY})
    assert (response.status_code, response.http_version) == (200, "HTTP/1.1")
