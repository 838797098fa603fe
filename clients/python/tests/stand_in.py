"""A server on loopback, for what neither the example server nor the gateway can be made to do."""

import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer


@contextmanager
def stand_in(handle, certificate=None):
    """Gives its URL. It passes each request to `handle`, with the body unread, and then closes the connection."""

    class Handler(BaseHTTPRequestHandler):
        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle

        def reply(self, status, body, headers=None):
            self.send_response_only(status)
            for name, value in {"content-length": len(body), **(headers or {})}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        # A reply that is still queued would be dropped by a reset.
        disable_nagle_algorithm = True

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
