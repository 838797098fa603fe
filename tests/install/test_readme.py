"""The README, from `cargo install` and `make demo` to `make down`. The tests share one demo, which the last one ends."""

import os
import re
import socket
import sys
from urllib.parse import parse_qs, urljoin, urlsplit

import httpx
import pytest
from conftest import CONSOLE_PORT, bash
from readme import BLOCKS, ROOT, TEXT, block, command, transcript

# How the lines of the README's blocks start, by what runs them. A whole block is named by its first line alone.
WHOLE_BLOCKS = {"tests/install": ("$ ", "apiVersion:", "import warmpod"), "tests/helm": ("helm install",)}
LINES = {
    "tests/install": ("make demo", "deploy/local/stack shell", "cargo install", "pip install", "warmpod connect"),
    "tests/compose": (
        "docker compose up",
        "curl -X POST localhost",
        "docker compose exec kubernetes curl",
        "IMAGE=",
        "docker build",
        "docker push",
    ),
}


def console_of(tour):
    return urlsplit(re.fullmatch(r"The console is at (\S+)", tour.splitlines()[-1])[1])


def preview_of(tour):
    return urlsplit(re.search(r"http://\S+\.localhost:\d+/", tour)[0])


def get(url, **headers):
    """From this machine's own network, as its browser would."""
    return httpx.get(url, headers=headers, trust_env=False, timeout=60)


def test_no_command_of_the_readme_is_left_without_a_test():
    whole, known = sum(WHOLE_BLOCKS.values(), ()), sum(LINES.values(), ())
    lines = [line for text in BLOCKS if not text.startswith(whole) for line in text.splitlines()]
    assert [line for line in lines if not line.startswith(known)] == []
    assert TEXT.count("```") == 2 * len(BLOCKS)


def test_cargo_installs_the_command_and_the_plugin_for_kubectl(installed):
    assert sorted(os.listdir(installed)) == ["kubectl-warmpod", "warmpod"]


def test_the_tour_shows_each_of_its_steps(tour):
    steps = ("Retired +NotAnswering", "^42$", "^a page from base-", "^E2B says 42$", "^Conditions:", "HIT-RATE")
    assert [step for step in steps if not re.search(step, tour, re.M)] == [], tour


def test_the_demo_ends_with_an_address_at_which_this_machine_gets_the_console(tour):
    address = console_of(tour)
    assert address.hostname == "127.0.0.1" and address.port != CONSOLE_PORT
    scripts = re.findall(r'<script[^>]* src="(.*?)"', get(address.geturl()).raise_for_status().text)
    assert scripts and all(get(urljoin(address.geturl(), script)).is_success for script in scripts)
    assert bash("deploy/local/stack console").split()[-1] == address.geturl()


def test_the_addresss_token_opens_the_pools_and_no_other_does(tour):
    address = console_of(tour)
    [token], pools = parse_qs(address.fragment)["token"], urljoin(address.geturl(), "/v1/namespaces/-/pools")
    found = get(pools, authorization=f"Bearer {token}").raise_for_status().json()["pools"]
    assert {"base", "sandboxes"} <= {pool["name"] for pool in found}
    assert (get(pools).status_code, get(pools, authorization="Bearer another").status_code) == (401, 401)
    assert bash('grep -rlF -e "$TOKEN" "$CLUSTER_STATE/log" || true', TOKEN=token) == ""


def test_this_machine_gets_the_tours_preview(tour):
    preview = preview_of(tour)
    assert get(f"http://127.0.0.1:{preview.port}/", host=preview.netloc).text.startswith("a page from base-")


def test_the_published_ports_are_on_loopback_alone_and_the_stack_has_no_route_out(tour):
    for port in (console_of(tour).port, preview_of(tour).port):
        assert bash(f"ss -Hltn 'sport = {port}'").split()[3::5] == [f"127.0.0.1:{port}"]
    assert bash("deploy/local/cluster exec ip route show default") == ""


@pytest.mark.parametrize(("typed", "shown"), transcript(), ids=[typed for typed, _ in transcript()])
def test_a_command_of_the_session_prints_what_the_readme_shows(shell, typed, shown):
    shell.type(typed)
    if " -it " in typed:
        shell.read_until(r"\n.*\$ $")
        shell.type("tty; exit")
        shell.read_until(r"/dev/pts/\d")
        shell.finish()
    else:
        printed = shell.finish()
        # A table's counts differ from run to run. Its header and the names of its rows do not.
        assert printed[0].split() == shown[0].split()
        assert [line.split()[0] for line in printed] == [line.split()[0] for line in shown]


def test_kubectl_runs_the_installed_plugin(shell):
    assert shell.run("kubectl warmpod run base -- warmpod exec -- echo hello") == ["hello"]


def test_the_readmes_python_runs_in_the_readmes_pool(shell, tmp_path):
    # The local cluster can pull no image.
    (tmp_path / "pool.yaml").write_text(block("apiVersion:").replace("python:3.13-slim", "local.test/sandbox:1"))
    (tmp_path / "app.py").write_text(block("import warmpod"))
    shell.run("kubectl apply -f pool.yaml")
    install = f'"$PYTHON" -m venv "$VENV" && PATH=$VENV/bin:$PATH && {command("pip install")}'
    bash(install, PYTHON=sys.executable, VENV=tmp_path / "venv", PIP_CONSTRAINT=ROOT / "tests/python-requirements.txt")
    shell.run("kubectl wait --for=jsonpath={.status.ready}=5 --timeout=170s warmpool/code-sandboxes")
    shell.run("PATH=$PWD/venv/bin:$PATH")
    assert shell.run(command("warmpod connect")) == ["42"]


def test_make_down_closes_the_published_ports(tour):
    bash(re.search("`(make down)`", TEXT)[1])
    for port in (console_of(tour).port, preview_of(tour).port):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))
    assert not os.path.exists(os.environ["CLUSTER_STATE"])
