"""The language `bash`."""

import pytest
from bed import LEASE_ENV, Reply, Server, first


def bash(server: Server, code: str, **fields: object) -> Reply:
    return server.run(code, language="bash", **fields)


def test_variables_functions_and_the_folder_last(server: Server) -> None:
    bash(server, 'declare -A kept=([a]=1); greet() { echo "hi $1"; }\r\ncd /usr\r\nbreak\r\n')
    reply = bash(server, "greet ${kept[a]}; pwd; cat; echo oops >&2; cat <<E\nhere\nE")
    assert (reply.stdout, reply.stderr, reply.error) == ("hi 1\n/usr\nhere\n", "oops\n", None)


def test_a_calls_variables_hide_the_leases_for_that_call(server: Server) -> None:
    code = "printenv FROM_LEASE; printenv ONCE || echo unset"
    assert bash(server, code, env_vars={"FROM_LEASE": "x", "ONCE": "'$(id)\n"}).stdout == "x\n'$(id)\n\n"
    assert bash(server, code).stdout == f"{LEASE_ENV['FROM_LEASE']}\nunset\n"
    assert "'a;b'" in bash(server, code, env_vars={"a;b": ""}).error["value"]


@pytest.mark.parametrize(
    ("code", "name", "value"),
    [
        ("(exit 3)", "ExitStatus", "3"),
        ("echo 'unclosed", "ExitStatus", "2"),
        ("exit 4", "ShellExited", "status 4"),
        ("set -e; false; echo unreached", "ShellExited", "status 1"),
    ],
)
def test_a_failure_is_an_error_and_the_next_call_runs(server: Server, code: str, name: str, value: str) -> None:
    reply = bash(server, code)
    assert reply.error["name"] == name and value in reply.error["value"] and reply.stdout == ""
    assert bash(server, "echo next").stdout == "next\n"


@pytest.mark.parametrize(
    "code", ["sleep 600", "while :; do sleep 1; done", "while :; do :; done", "f() { sleep 600; }; f"]
)
def test_hanging_up_interrupts_and_keeps_the_state(server: Server, code: str) -> None:
    with server.start(f"kept='{code}'; echo begun; {code}; kept=unreached", language="bash") as events:
        first(events, "stdout")
    assert bash(server, 'echo "$kept"').stdout == f"{code}\n"
