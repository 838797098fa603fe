"""Stands between a client and the real server, to lose, hold up or edit what passes."""

import http.client
import json
import ssl
import threading
from contextlib import closing, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import TCPServer, ThreadingMixIn
from urllib.parse import urlsplit

from bed import setting


@dataclass
class Call:
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def is_acquire(self):
        return self.method == "POST" and self.path.endswith(("/leases", "/leases/batch"))

    @property
    def renewed_ids(self):
        return json.loads(self.body)["ids"] if self.path.endswith("/leases/renew") else []


class Cut(Exception):
    """Raised by a hook, to close the connection without a reply."""


class Handler(BaseHTTPRequestHandler):
    def relay(self):
        length = int(self.headers.get("content-length", 0))
        body = self.rfile.read(length)
        if len(body) < length:  # The call was cancelled as it went out.
            return
        call = Call(self.command, self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        self.server.calls.append(call)
        upstream = http.client.HTTPConnection(urlsplit(setting("WARMPOD_URL")).netloc)
        with closing(upstream), suppress(Cut, OSError, http.client.HTTPException):
            if status := self.server.on_request(call):
                return self.send_error(status)
            upstream.request(call.method, call.path, body, call.headers)
            reply = upstream.getresponse()
            for number, line in enumerate(reply):
                line = self.server.on_reply(call, line)
                if number == 0:
                    self.send_response(reply.status)
                    self.end_headers()
                self.wfile.write(line)

    do_GET = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass


class Relay(ThreadingMixIn, HTTPServer):
    daemon_threads = True
    request_queue_size = 128
    server_bind = TCPServer.server_bind

    def __init__(self, host="127.0.0.1", certificate=None):
        super().__init__((host, 0), Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.port = self.server_address[1]
        self.url = f"{'https' if certificate else 'http'}://{host}:{self.port}"
        self.calls = []
        self.on_request = lambda call: None
        """May return a status, which is then the reply."""
        self.on_reply = lambda call, line: line
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def on_first_grant(self, action):
        """Runs `action` once the server has answered the first acquire, and then loses that reply."""

        def on_reply(call, line):
            if call is next((call for call in self.calls if call.is_acquire), None):
                action()
                raise Cut
            return line

        self.on_reply = on_reply

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
