"""The errors whose messages are shown to the user."""

from pathlib import Path


class BridgeError(Exception):
    """An expected failure. It is reported as one line, without a traceback."""


class FileError(BridgeError):
    """The file or directory `path` cannot be used. The message is `PATH: PROBLEM`."""

    def __init__(self, path: Path, problem: str | OSError) -> None:
        reason = problem if isinstance(problem, str) else problem.strerror or str(problem)
        super().__init__(f"{path}: {reason}")
        self.path = path


class CommandRejectedError(BridgeError):
    """A command to Copilot failed, and certainly had no effect."""


class CopilotUnresponsiveError(CommandRejectedError):
    """The command was not sent, because Copilot did not respond to a ping."""


class CommandOutcomeUnknownError(BridgeError):
    """A command was sent to Copilot but not confirmed. It may have taken effect, or may still do so."""

    def __init__(self, cause: str) -> None:
        super().__init__(describe_unknown_outcome(cause))


def describe_unknown_outcome(cause: str) -> str:
    """Return the error message for a command that was sent and not confirmed, because of `cause`."""
    return f"the outcome is unknown ({cause}); it may still take effect, so check Copilot's terminal before you retry"
