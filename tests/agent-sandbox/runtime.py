"""Stands in for agent-sandbox's Python runtime, with the routes that session.py needs."""

import json
import subprocess
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.reply({"status": "ok"})

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        done = subprocess.run(request["command"], shell=True, capture_output=True, text=True, check=False)
        self.reply({"stdout": done.stdout, "stderr": done.stderr, "exit_code": done.returncode})

    def reply(self, body: dict[str, object]) -> None:
        data = json.dumps(body).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


# HTTPServer would look up the host's name, which takes many seconds where DNS leads nowhere.
ThreadingTCPServer(("", 8888), Handler).serve_forever()
