"""The session's background shells. Shell ids are session-wide: any run can read or stop another run's shell."""

from collections.abc import Container
from typing import NamedTuple

from avatar_bridge.common.containers import insert_bounded
from avatar_bridge.engine.state.run import Run

_MAX_SHELLS = 2048
_MAX_COMMAND_LENGTH = 4000


class BackgroundShell(NamedTuple):
    """A `command` that continues after the call of `owner` has returned."""

    owner: Run
    command: str


class BackgroundShells:
    """Which run owns each background shell, and which shells Copilot still waits for."""

    def __init__(self) -> None:
        self.by_id: dict[str, BackgroundShell] = {}  # until a call reads the exit status
        self.awaited_owners: dict[str, Run] = {}  # by the id of each shell that Copilot waits for
        self.is_listed_by_host = False  # the extension reports which shells still run

    def add(self, shell_id: str, owner: Run, command: str, *, is_awaited: bool) -> None:
        """Record that `owner` left `command` running in `shell_id`. Copilot does not await a detached command."""
        insert_bounded(self.by_id, shell_id, BackgroundShell(owner, command[:_MAX_COMMAND_LENGTH]), _MAX_SHELLS)
        if is_awaited:
            insert_bounded(self.awaited_owners, shell_id, owner, _MAX_SHELLS)

    def pop(self, shell_id: str) -> BackgroundShell | None:
        """Remove and return `shell_id`, whose exit status has been read. Return None if it is unknown."""
        if shell := self.by_id.pop(shell_id, None):
            self.mark_exited(shell_id)
        return shell

    def mark_exited(self, shell_id: str) -> None:
        """Record that Copilot no longer waits for `shell_id`."""
        self.awaited_owners.pop(shell_id, None)

    def mark_all_exited(self) -> None:
        """Record that Copilot waits for no shell."""
        self.awaited_owners.clear()

    def apply_host_list(self, running_ids: Container[str]) -> None:
        """Mark each shell as exited that is not among the host's `running_ids`."""
        self.is_listed_by_host = True
        self.awaited_owners = {
            shell_id: owner for shell_id, owner in self.awaited_owners.items() if shell_id in running_ids
        }
