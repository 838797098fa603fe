"""Answers the pool's probe. Its port checks no token, so it serves nothing else."""

import os

from tornado.web import Application, RequestHandler


class Ready(RequestHandler):
    def get(self) -> None:
        self.set_status(204)
        # With this, warmpod need not ask Kubernetes whose address it has probed.
        if uid := os.environ.get("WARMPOD_POD_UID"):
            self.set_header("warmpod-pod-uid", uid)


def answer_probes(port: int) -> None:
    Application([("/ready", Ready)], log_function=lambda _: None).listen(port, max_body_size=1024)
