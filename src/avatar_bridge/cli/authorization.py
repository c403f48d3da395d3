"""Which commands an agent's shell may run.

This stops an agent that means well from helping itself. Code that runs freely as the user can unset the variable.
"""

import os

from avatar_bridge.common.errors import BridgeError


def is_copilot_shell() -> bool:
    """Return whether Copilot started this process's shell, for an agent or for the user's `!` command."""
    return "COPILOT_AGENT_SESSION_ID" in os.environ


def require_user_shell(action: str, *, is_on_page: bool = True) -> None:
    """Raise BridgeError in a Copilot shell. `action` is a verb phrase; `is_on_page` says if the page offers it too."""
    if is_copilot_shell():
        alternative = " or on the page" if is_on_page else ""
        raise BridgeError(
            f"a shell inside Copilot may not {action}; the user can do that in another terminal{alternative}"
        )
