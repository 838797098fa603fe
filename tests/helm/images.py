"""Loads warmpod's image, and stand-ins for the official postgres and nats images.

The chart asks little of those. From postgres: a shell, the server's programs on the PATH, and the
user `postgres` with uid 999. From nats: an entry point that takes nats-server's flags.
"""

import os
import re
import shutil
import tempfile
from pathlib import Path

from commands import BINARIES, REPO, WARMPOD, attempt, output

CLUSTER = REPO / "deploy/local/cluster"
REPOSITORY = "local.test/helm/warmpod"
OLD_TAG, NEW_TAG = "old", "new"
CLIENT = f"{REPOSITORY}:{OLD_TAG}"  # doubles as the version to upgrade from, which saves a large import
EXAMPLE = "local.test/helm/example:1"
BUSYBOX = "local.test/busybox:1"
POSTGRES = "local.test/helm/postgres:1"
NATS = "local.test/helm/nats:1"


def copy(path, root):
    target = root / Path(path).relative_to("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(path, target)


def load_postgres(root):
    home = Path(shutil.which("initdb")).resolve().parents[1]
    names = ("postgres", "initdb", "pg_ctl", "pg_isready", "psql", "pg_dump", "pg_restore")
    programs = [home / "bin" / name for name in names]
    modules = [home / "lib" / name for name in ("plpgsql.so", "dict_snowball.so")]
    files = [*programs, *modules, shutil.which("busybox")]
    libraries = re.findall(r"(/\S+) \(0x", attempt("ldd", *files).stdout)
    for path in {*files, *libraries, "/usr/share/zoneinfo/UTC"}:
        copy(path, root)
    share = f"usr/share/postgresql/{home.name}"
    shutil.copytree(f"/{share}", root / share, symlinks=True, ignore=shutil.ignore_patterns("man", "*--*--*"))
    for folder in ("bin", "usr/local/bin", "etc"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for program in programs:
        (root / "usr/local/bin" / program.name).symlink_to(program)
    for applet in ("sh", "rm", "mv", "chmod", "sed"):
        (root / "bin" / applet).symlink_to(files[-1])
    (root / "etc/passwd").write_text("postgres:x:999:999::/var/lib/postgresql:/bin/sh\n")
    output("chmod", "-R", "a+rX", root)
    output(CLUSTER, "image", POSTGRES, root, "postgres")


def tag(image, name):
    """Gives a loaded image another name on every node, so that no kubelet tries to pull that one."""
    for runtime in Path(os.environ["CLUSTER_STATE"]).glob("node-*/containerd.sock"):
        output("ctr", "-a", runtime, "-n", "k8s.io", "images", "tag", "--force", image, name)


def load_images():
    with tempfile.TemporaryDirectory() as root:
        load_postgres(Path(root))
    output(CLUSTER, "program-image", NATS, shutil.which("nats-server"))
    output(CLUSTER, "program-image", EXAMPLE, BINARIES / "warmpod-example")
    output(CLUSTER, "program-image", CLIENT, WARMPOD, shutil.which("curl"), shutil.which("jq"))
    output(CLUSTER, "program-image", f"{REPOSITORY}:{NEW_TAG}", WARMPOD, BINARIES / "warmpod-agent")
