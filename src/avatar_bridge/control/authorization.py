"""Which requests a connection may send.

A *program* is a connection that acts for an agent, with the header `X-Agent-Id`. Any other connection acts for the
user, and is *unlocked* once it has presented a code from Copilot's terminal.
"""

from avatar_bridge.common.errors import BridgeError

_UNLOCKED_ONLY_REQUEST_TYPES = frozenset({"answer", "interrupt"})
_USER_ONLY_REQUEST_TYPES = _UNLOCKED_ONLY_REQUEST_TYPES | {"stop", "forwardAnswer", "showCode", "unlock"}


def authorize_request(request_type: str, *, is_program: bool, is_unlocked: bool) -> None:
    """Raise BridgeError unless a connection with these properties may send a request of `request_type`."""
    if is_program and request_type in _USER_ONLY_REQUEST_TYPES:
        raise BridgeError(f"only the user may send `{request_type}`, and this connection has an X-Agent-Id")
    if not is_unlocked and request_type in _UNLOCKED_ONLY_REQUEST_TYPES:
        raise BridgeError(f"only an unlocked page may send `{request_type}`")
