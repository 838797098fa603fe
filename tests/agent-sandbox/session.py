"""Uses a pool through the unmodified k8s-agent-sandbox package, and prints the pods that it got.

Usage: session.py NAMESPACE POOL
"""

import sys

import pytest
from k8s_agent_sandbox import SandboxClient
from k8s_agent_sandbox.exceptions import (
    SandboxClaimFailedError,
    SandboxNotFoundError,
    SandboxWarmPoolNotFoundError,
)
from k8s_agent_sandbox.models import SandboxInClusterConnectionConfig
from k8s_agent_sandbox.sandbox import Sandbox


def new_client() -> SandboxClient[Sandbox]:
    return SandboxClient(connection_config=SandboxInClusterConnectionConfig())


def run(sandbox: Sandbox, command: str) -> str:
    assert sandbox.commands is not None
    result = sandbox.commands.run(command)
    assert result.exit_code == 0, result
    return str(result.stdout).strip()


def use_and_reattach(namespace: str, pool: str) -> None:
    sandbox = new_client().create_sandbox(pool, namespace, shutdown_after_seconds=3600)
    claim, pod = sandbox.claim_name, sandbox.get_pod_name()
    assert claim is not None
    print(pod)
    assert run(sandbox, "sh -c 'echo kept > note; cat /proc/sys/kernel/hostname'") == pod
    sandbox.close_connection()

    later = new_client()
    again = later.get_sandbox(claim, namespace)
    assert run(again, "cat note") == "kept"
    later.delete_sandbox(claim, namespace)
    with pytest.raises(SandboxNotFoundError):
        new_client().get_sandbox(claim, namespace)


def start_cold(namespace: str, pool: str) -> None:
    sandbox = new_client().create_sandbox(pool, namespace, env={"GREETING": "hello"})
    print(sandbox.get_pod_name())
    assert run(sandbox, "sh -c 'echo $GREETING'") == "hello"
    sandbox.terminate()


def be_refused(namespace: str, pool: str) -> None:
    """Waiting in vain would end in a TimeoutError instead."""
    with pytest.raises(SandboxWarmPoolNotFoundError, match="pyhton"):
        new_client().create_sandbox("pyhton", namespace)
    with pytest.raises(SandboxClaimFailedError, match="InvalidMetadata"):
        new_client().create_sandbox(pool, namespace, pod_labels={"example.com/role": "admin"})


if __name__ == "__main__":
    for step in (use_and_reattach, start_cold, be_refused):
        step(sys.argv[1], sys.argv[2])
