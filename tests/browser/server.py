"""usage: server.py PORT NAME

A web app for a sandbox, as strict as a development server: it listens on 127.0.0.1 alone, and refuses a foreign Host
or Origin. It needs only the standard library.
"""

import base64
import hashlib
import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

PORT, NAME = int(sys.argv[1]), sys.argv[2]
HOST = f"localhost:{PORT}"
WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
PAGE = f"""<!doctype html><title>{NAME}</title><link rel="stylesheet" href="/style.css">
<script type="module" src="/app.js"></script><h1>{NAME}</h1><img src="dot.svg">"""
FILES = {
    "/": ("text/html", PAGE),
    "/style.css": ("text/css", "h1 { color: rgb(1, 2, 3) }"),
    "/app.js": ("text/javascript", "document.body.dataset.script = 'ran'"),
    "/dot.svg": ("image/svg+xml", '<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"/>'),
}

seen: list[dict[str, str]] = []


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, format: str, *args: object) -> None:
        pass

    def begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, status: int, body: str = "", headers: dict[str, str] | None = None) -> None:
        self.begin(status, {"content-type": "text/plain", "content-length": str(len(body)), **(headers or {})})
        self.wfile.write(body.encode())

    def note(self) -> dict[str, str]:
        request = {name.lower(): value for name, value in self.headers.items()}
        seen.append(request | {"path": self.path, "peer": str(self.client_address[1])})
        return seen[-1]

    def is_local(self) -> bool:
        return self.headers["host"] == HOST and self.headers["origin"] in (None, f"http://{HOST}")

    def do_GET(self) -> None:
        request, url = self.note(), urlsplit(self.path)
        if url.path == "/request":
            self.reply(200, json.dumps(request))
        elif not self.is_local():
            self.reply(403, "a foreign host or origin")
        elif url.path in FILES:
            kind, body = FILES[url.path]
            self.reply(200, body, {"content-type": kind, "referrer-policy": "unsafe-url"})
        elif url.path == "/seen":
            self.reply(200, json.dumps(seen))
        elif url.path == "/login":
            cookie = f"session={NAME}; Domain={url.query}; Path=/"
            self.reply(302, headers={"set-cookie": cookie, "location": f"http://{HOST}/"})
        elif url.path == "/logout":
            self.reply(200, headers={"clear-site-data": '"cookies"'})
        elif url.path == "/events":
            self.send_events()
        elif url.path == "/socket":
            self.echo_messages()
        else:
            self.reply(404)

    def do_POST(self) -> None:
        self.note()
        body = self.rfile.read(int(self.headers["content-length"]))
        self.reply(200 if self.is_local() else 403, str(len(body)))

    def send_events(self) -> None:
        self.begin(200, {"content-type": "text/event-stream", "connection": "close"})
        while True:
            self.wfile.write(b"data: tick\n\n")
            time.sleep(0.2)

    def echo_messages(self) -> None:
        """Only of up to 125 bytes, whose length fits the frame's second byte."""
        digest = hashlib.sha1((self.headers["sec-websocket-key"] + WEBSOCKET_GUID).encode()).digest()
        accept = base64.b64encode(digest).decode()
        self.begin(101, {"connection": "upgrade", "upgrade": "websocket", "sec-websocket-accept": accept})
        self.close_connection = True
        while head := self.rfile.read(6):
            length, mask = head[1] & 0x7F, head[2:]
            message = bytes(byte ^ mask[place % 4] for place, byte in enumerate(self.rfile.read(length)))
            self.wfile.write(bytes([head[0], length]) + message)


class Server(ThreadingHTTPServer):
    request_queue_size = 64


with Server(("127.0.0.1", PORT), Handler) as server:
    print("listening", flush=True)
    server.serve_forever()
