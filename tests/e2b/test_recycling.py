"""For the example's recycling pool, with a `max` of one pod."""

import pytest
from bed import PATIENCE, NotRunning, Way, create_patiently
from e2b_code_interpreter import Sandbox
from httpx import Client

SERVE = "python3 -u -m http.server 3000 --bind 127.0.0.1 --directory /tmp"


def serve(sandbox, text):
    sandbox.files.write("/tmp/page", text)
    server = sandbox.commands.run(SERVE, background=True, timeout=0)
    assert "Serving" in next(iter(server))[0]
    server.disconnect()


def test_the_next_sandbox_has_the_same_pod_and_nothing_of_the_last():
    with Client(timeout=PATIENCE) as web:
        way = Way(None, web)
        with create_patiently(Sandbox, envs={"SECRET": "first"}, metadata={"user": "first"}) as first:
            pod = first.commands.run("hostname").stdout
            code = "import os, json; kept = os.environ['SECRET']; json.patched = True; open('notes', 'w').write(kept)"
            assert first.run_code(code).text == "5"
            assert first.run_code("export IN_SHELL=first", language="bash").error is None
            first.files.write("/tmp/left", "first")
            serve(first, "first")
            signed = first.download_url("/tmp/page")
            assert web.get(signed).text == "first"
            assert way.visit(first.get_host(3000), "/page").text == "first"

        with create_patiently(Sandbox) as second:
            assert second.commands.run("hostname").stdout == pod
            assert len(second.list_code_contexts()) == 1
            code = "import json, os, sys; 'kept' in dir(), hasattr(json, 'patched'), 'SECRET' in os.environ"
            fresh = second.run_code(code)
            assert (fresh.text, fresh.execution_count) == ("(False, False, False)", 1)
            assert second.run_code("'pandas' in sys.modules").text == "True"
            assert "first" not in second.commands.run("env").stdout
            assert not second.files.exists("notes") and not second.files.exists("/tmp/left")
            assert second.commands.list() == [] and second.get_info().metadata == {}

            serve(second, "second")
            assert way.visit(second.get_host(3000), "/page").text == "second"
            assert way.visit(first.get_host(3000), "/page").status_code == 502
            assert web.get(signed).status_code in (401, 502)
            old_token = {"E2B-Traffic-Access-Token": first.traffic_access_token}
            assert way.visit(second.get_host(49999), "/contexts", old_token).status_code == 403
            assert not first.is_running()
            with pytest.raises(NotRunning):
                first.files.read("/tmp/page")
            assert not first.kill() and second.is_running()
