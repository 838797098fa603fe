"""Why a command or a call on a pod's files failed. The lease API has none of these reasons."""

from __future__ import annotations

from typing import Any

from .agent_models import CommandResult
from .errors import WarmpodError


class AgentError(WarmpodError):
    """Raised as it is for a refusal that has no class. Its `reason` is then the agent's, such as ALREADY_EXISTS."""

    reason = "AGENT_REFUSED"


class NoAgent(AgentError):
    """The lease's pool has no `agent`."""

    reason = "NO_AGENT"


class BadReply(AgentError):
    """The pod's reply is not an agent's, or is over a limit that no agent passes."""

    reason = "BAD_REPLY"


class FileNotFound(AgentError, FileNotFoundError):
    """The pod has no such file or folder."""

    reason = "FILE_NOT_FOUND"


class PermissionDenied(AgentError, PermissionError):
    """The user may not do that in the pod."""

    reason = "PERMISSION_DENIED"


class ProcessNotFound(AgentError):
    """The command has ended, or the agent did not start it."""

    reason = "PROCESS_NOT_FOUND"


class CommandError(AgentError):
    """A command did not end as it should. `result` has its output so far."""

    def __init__(self, message: str, result: CommandResult) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.message, self.result)


class CommandFailed(CommandError):
    """With `check`, the exit code was not 0."""

    reason = "COMMAND_FAILED"


class CommandTimedOut(CommandError):
    """The command had not ended at its `timeout`."""

    reason = "COMMAND_TIMED_OUT"


class OutputTooLarge(CommandError):
    """There was more output than could be kept. The message gives the limit."""

    reason = "OUTPUT_TOO_LARGE"
