import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest
from readme import ROOT, command
from terminal import PROMPT, Terminal

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
BINARIES = Path(os.environ.get("WARMPOD_BIN_DIR", TARGET / "debug")).resolve()
CONSOLE_PORT = 7071


def pytest_configure():
    if "CLUSTER_STATE" not in os.environ:
        raise pytest.UsageError("use tests/install/run, which keeps away from a running demo")


def bash(script, folder=ROOT, **variables):
    env = os.environ | {name: str(value) for name, value in variables.items()}
    options = {"cwd": folder, "env": env, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
    done = subprocess.run(["bash", "-euo", "pipefail", "-c", script], check=False, **options)
    assert done.returncode == 0, f"{script}: {done.stdout}"
    return done.stdout


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The folder that `cargo install` fills. No source of its programs is left."""
    source, root = tmp_path_factory.mktemp("warmpod-install-test"), tmp_path_factory.mktemp("installed")
    # A repository of the working tree, so that what is not yet committed is tested too.
    files = "git ls-files -z --cached --others --exclude-standard"
    bash(f'{files} | tar -c --null --ignore-failed-read -T - | tar -x -C "$TO"', TO=source)
    bash("git init -q && git add -A && git -c user.name=test -c user.email=test@example.invalid commit -qm test", source)
    # A debug build in the project's target folder spares most of a second compilation.
    flags = '--quiet --debug --root "$TO" --target-dir "$TARGET"'
    bash(f"{command('cargo install')} {flags}", source, TO=root, TARGET=TARGET)
    clones = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo")).glob(f"git/*/{source.name}-*")
    for folder in (source, *clones):
        shutil.rmtree(folder)
    return root / "bin"


@pytest.fixture(scope="session")
def tour(installed, tmp_path_factory):
    """What the demo prints, when something else has its console's port."""
    programs = shutil.copytree(installed, tmp_path_factory.mktemp("demo") / "bin", copy_function=os.link)
    # These two run only in pods, so a user has them from images.
    for name in ("warmpod-example", "warmpod-agent"):
        shutil.copy(BINARIES / name, programs)
    with ExitStack() as held:
        # A demo that runs beside this test has the port already.
        with suppress(OSError):
            held.enter_context(socket.create_server(("127.0.0.1", CONSOLE_PORT)))
        return bash(command("make demo"), WARMPOD_BIN_DIR=programs, MAKEFLAGS="--no-print-directory")


@pytest.fixture
def shell(tour, tmp_path):
    """The demo's shell, in an empty folder."""
    with closing(Terminal(command("deploy/local/stack shell"), ROOT)) as terminal:
        terminal.read_until(PROMPT)
        terminal.run(f"cd {tmp_path}")
        yield terminal
