import httpx
import pytest
from bed import API, KEYS_FILE, PATIENCE, add_key, api, until, write_keys
from e2b import AuthenticationException, Sandbox, SandboxException, SandboxNotFoundException


def test_an_unknown_key_opens_nothing():
    with pytest.raises(AuthenticationException):
        Sandbox.create(api_key="e2b_" + "f" * 32)
    assert httpx.get(f"{API}/v2/sandboxes", timeout=PATIENCE).status_code == 401


@pytest.mark.parametrize(
    ("digit", "account"), [("a", {"owner": "bob"}), ("b", {"pools": ["no-agent"]})], ids=["owner", "pools"]
)
def test_a_key_does_not_reach_the_sandboxes_of_another_owner_or_pool(shared, digit, account):
    key = add_key("e2b_" + digit * 32, **account)
    assert Sandbox.list(api_key=key).next_items() == []
    assert not Sandbox.kill(shared.sandbox_id, api_key=key)
    for call in [Sandbox.connect, Sandbox.get_info, Sandbox.get_metrics]:
        with pytest.raises(SandboxNotFoundException):
            call(shared.sandbox_id, api_key=key)
    with pytest.raises(SandboxNotFoundException):
        Sandbox.set_timeout(shared.sandbox_id, 1, api_key=key)
    assert shared.is_running()


def test_a_key_creates_only_in_its_pools():
    key = add_key("e2b_" + "c" * 32, pools=["no-agent"])
    with pytest.raises(SandboxException, match="may not use the template"):
        Sandbox.create(api_key=key)


def test_a_key_that_leaves_the_file_stops_working():
    before = KEYS_FILE.read_text()
    key = add_key("e2b_" + "d" * 32)
    write_keys(before)
    until(lambda: api("GET", "/v2/sandboxes", key).status_code == 401)


def test_the_id_alone_opens_neither_the_agent_nor_run_code(sandbox, private, way):
    others = {"X-Access-Token": private._envd_access_token, "E2B-Traffic-Access-Token": private.traffic_access_token}
    for headers in [{}, others]:
        assert way.visit(sandbox.get_host(49983), "/files?path=/etc/passwd", headers).status_code == 401
        assert way.visit(sandbox.get_host(49999), "/contexts", headers).status_code == 403
    own = {"E2B-Traffic-Access-Token": sandbox.traffic_access_token}
    assert way.visit(sandbox.get_host(49983), "/files?path=/etc/passwd", own).status_code == 401


def test_the_id_of_a_lease_does_not_give_that_of_its_sandbox(shared):
    guess = shared.sandbox_id[:32] + "0" * 24
    response = httpx.get(API, headers={"Host": f"3000-{guess}.localhost"}, timeout=PATIENCE)
    assert response.status_code == 502 and "was not found" in response.json()["message"]
    assert api("GET", f"/sandboxes/{guess}").status_code == 404
