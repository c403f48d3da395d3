"""Finds the extension that a command must go to, when that depends on more than one session."""

from collections.abc import Iterable
from pathlib import Path

from avatar_bridge.common.errors import BridgeError
from avatar_bridge.control.commands import prompt_main_agent, require_extension
from avatar_bridge.hub.session import Session
from avatar_bridge.hub.session_selector import find_last_used_session, get_foreground_sessions
from avatar_bridge.sources.extension import ExtensionSource


class ApproverRegistry:
    """The connected approvals extensions. Each belongs to one session in one Copilot process."""

    def __init__(self) -> None:
        self._approvers: dict[tuple[int, str], ExtensionSource] = {}

    async def serve_approver(self, approver: ExtensionSource) -> None:
        """Register `approver`, and read its replies until it disconnects."""
        key = _get_approver_key(approver)
        self._approvers[key] = approver
        try:
            async for _ in approver.read_items():
                pass
        finally:
            if self._approvers.get(key) is approver:  # a new connection may have replaced it
                del self._approvers[key]

    def find_approver(self, session: Session) -> ExtensionSource | None:
        """Return the approvals extension of `session`, or None if none is connected."""
        return self._approvers.get(_get_approver_key(session.extension)) if session.extension else None


def _get_approver_key(extension: ExtensionSource) -> tuple[int, str]:
    return extension.hello.pid, extension.hello.session_id


async def show_unlock_code(session: Session, sessions: Iterable[Session]) -> None:
    """Show a code in the terminal of `session`, through whichever of `sessions` it displays. Raises BridgeError."""
    if session.extension:
        session = get_foreground_sessions(sessions).get(session.extension.hello.pid, session)
    await require_extension(session).send_request({"type": "showCode"})


async def prompt_in_directory(sessions: Iterable[Session], directory: Path, text: str) -> dict[str, object]:
    """Send `text` to the main agent of the terminal that was last used in `directory`.

    Return the reply for `avatar-bridge send`, which is empty if there is no such terminal.
    """
    session = find_last_used_session(directory, sessions)
    if not session or not (extension := session.extension):
        return {}
    try:
        await prompt_main_agent(session, text, as_user=False)
    except BridgeError as error:
        return {"error": str(error)}
    return {"logId": session.log_id, "terminalName": extension.terminal_name}
