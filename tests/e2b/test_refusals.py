import pytest
from bed import api
from e2b import Sandbox, SandboxException, Template, Volume


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"template": "missing"}, "a template is a WarmPool"),
        ({"template": "no-agent"}, "no spec.agent"),
        ({"timeout": 7200}, "maxDuration"),
        ({"allow_internet_access": False}, "spec.agent.network"),
        ({"network": {"deny_out": ["192.0.2.0/24"]}}, "network.denyOut"),
        ({"network": {"mask_request_host": "example.com"}}, "network.maskRequestHost"),
        ({"lifecycle": {"on_timeout": "pause"}}, "pausing"),
        ({"volume_mounts": {"/data": "name"}}, "volumes"),
        ({"envs": {"A=B": "c"}}, "envVars"),
        ({"metadata": {"big": "x" * 40_000}}, "the limit is 32000"),
        ({"envs": {"BIG": "x" * 300_000}}, "more than 262144 bytes"),
    ],
)
def test_a_create_that_cannot_be_honoured_says_why(options, words):
    with pytest.raises(SandboxException, match=words):
        Sandbox.create(**options)


def test_what_is_not_built_says_so(shared):
    calls = {
        "pausing": shared.pause,
        "snapshots": shared.create_snapshot,
        "network": lambda: shared.update_network({"deny_out": ["192.0.2.0/24"]}),
        "volumes": Volume.list,
        "templates": lambda: Template.build(Template().from_base_image(), "name"),
    }
    for words, call in calls.items():
        with pytest.raises(Exception, match=f"warmpod does not support .*{words}"):
            call()
    assert shared.is_running()


@pytest.mark.parametrize("path", ["/sandboxes/x/fork", "/v3/templates", "/something/new"])
def test_the_sdk_is_told_not_to_try_again(path):
    response = api("POST", path, json={})
    assert (response.status_code, response.json()["code"], response.headers["Should-Retry"]) == (501, 501, "false")
