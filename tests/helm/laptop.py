"""An operator's machine: a new home with a kubeconfig in it, and no route to anything but the API server."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import images
from commands import HERE, REPO, attempt, eventually, kubectl, output

ASSIGNMENT = re.compile(r"^([A-Z_]+)=\S+$", re.MULTILINE)
# The laptop's processes have this group, by which the firewall knows them.
GROUP = 61000
FIREWALL = """
table inet laptop {
  chain output {
    type filter hook output priority raw
    meta skgid != %(group)d accept
    ip daddr 127.0.0.1 accept
    ip daddr %(host)s tcp dport %(port)d accept
    meta skgid %(group)d reject
  }
}
"""


class Laptop:
    def __init__(self, bed):
        self.package = Path(os.environ["WARMPOD_DIST"])
        self.home, self.folder = bed.folder / "home", bed.folder / "work"
        self.variables = self.home / "variables"
        (self.home / ".kube").mkdir(parents=True)
        self.variables.touch()

        self.admin = json.loads(kubectl("config", "view", "--raw", "--minify", "-o", "json"))
        self.kubeconfig = self.home / ".kube/config"
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(self.admin))

        # The manual's commands find the packaged chart where a checkout has it.
        (chart,) = self.package.glob("*.tgz")
        shutil.unpack_archive(chart, self.folder / "deploy/helm")
        shutil.copy(REPO / "Dockerfile", self.folder)

        self.env = {
            "HOME": str(self.home),
            "PATH": f"{self.home}/.cargo/bin:{HERE}/stand-ins:{os.environ['PATH']}",
            # For the stand-ins.
            "CLUSTER_STATE": os.environ["CLUSTER_STATE"],
            "PACKAGE": str(self.package),
            "PREBUILT_IMAGE": f"{images.REPOSITORY}:{images.NEW_TAG}",
        }

        server = urlsplit(self.admin["clusters"][0]["cluster"]["server"])
        output("nft", "-f", "-", stdin=FIREWALL % {"group": GROUP, "host": server.hostname, "port": server.port})
        bed.afterwards.callback(attempt, "nft", "delete", "table", "inet", "laptop")

    def member(self, user, group):
        """A kubeconfig whose one context is `group`: that user, in the namespace of the group's name."""
        credentials = {**self.admin["users"][0]["user"], "as": user, "as-groups": [group]}
        context = {"cluster": self.admin["clusters"][0]["name"], "user": user, "namespace": group}
        return {
            **self.admin,
            "users": [{"name": user, "user": credentials}],
            "contexts": [{"name": group, "context": context}],
            "current-context": group,
        }

    def add_contexts(self, other):
        """Adds another kubeconfig's contexts to the laptop's own, whose current one stays."""
        merged = {**self.admin, **{key: self.admin[key] + other[key] for key in ("users", "contexts")}}
        self.kubeconfig.write_text(json.dumps(merged))

    def start(self, script, **streams):
        """Later scripts have the variables that this one sets, as if all were typed into one shell."""
        saved = "".join(f"declare -p {name} >>{self.variables}\n" for name in ASSIGNMENT.findall(script))
        command = ["bash", "-euo", "pipefail", "-c", f"source {self.variables}\n{script}\n{saved}"]
        where = {"cwd": self.folder, "env": self.env, "group": GROUP, "start_new_session": True}
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, text=True, **where, **streams)

    def attempt(self, script):
        with self.start(script, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as shell:
            try:
                printed, complained = shell.communicate(timeout=420)
            except BaseException:
                os.killpg(shell.pid, signal.SIGKILL)
                raise
        return subprocess.CompletedProcess(script, shell.returncode, printed, complained)

    def run(self, script):
        """What a script prints, none of whose commands may fail."""
        done = self.attempt(script)
        assert done.returncode == 0, f"{script}: exit {done.returncode}\n{done.stdout}{done.stderr}"
        return done.stdout

    def refusal(self, script):
        done = self.attempt(script)
        assert done.returncode == 1, f"{script}: exit {done.returncode}\n{done.stdout}{done.stderr}"
        return done.stdout + done.stderr

    def json(self, script):
        return json.loads(self.run(f"{script} -o json"))

    @contextmanager
    def serving(self, script):
        """Runs a script that does not end by itself, and gives its first line."""
        log = self.home / "serving.log"
        with log.open("w") as file, self.start(script, stdout=file) as shell:
            try:
                eventually("a first line", lambda: "\n" in log.read_text() or shell.poll() is not None)
                assert shell.poll() is None, f"{script}: exit {shell.returncode}"
                yield log.read_text().splitlines()[0]
            finally:
                if shell.poll() is None:
                    os.killpg(shell.pid, signal.SIGKILL)
