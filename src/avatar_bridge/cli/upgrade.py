"""Completing an upgrade. It precedes every command, and costs `status` two small file reads."""

import sys
import time
from contextlib import suppress

from avatar_bridge.common.errors import BridgeError
from avatar_bridge.common.text import replace_control_characters
from avatar_bridge.common.version import is_older_version
from avatar_bridge.server.client import SidecarNotRunningError, connect_to_sidecar, load_address
from avatar_bridge.server.manifest import read_manifest
lazy from avatar_bridge.extension.repair import repair_extension
lazy from avatar_bridge.server.launcher import ensure_sidecar

_RECONNECT_TIMEOUT_SECONDS = 3


def complete_upgrade(command_name: str) -> None:
    """Before a command runs, repair the installed extension and replace a running sidecar of an older version.

    That sidecar could not open the store after the command has migrated it. A failure is printed as a warning.
    """
    if command_name == "sidecar":
        return
    terminal_sessions = _query_outdated_sidecar()
    is_registered = False
    # `index` runs without COPILOT_HOME. `status` must start no process unless a sidecar is outdated.
    if command_name not in ("index", "install", "uninstall") and (
        command_name != "status" or terminal_sessions is not None
    ):
        try:
            is_registered = repair_extension(replace_older=command_name != "demo", verify=command_name == "locate")
        except (BridgeError, OSError) as error:
            _print_warning(f"the installed extension could not be updated: {error}")
    # `demo` does not open the store, so it leaves another installation's sidecar running.
    if terminal_sessions is not None and (command_name != "demo" or is_registered):
        try:
            _replace_sidecar(terminal_sessions)
        except (BridgeError, OSError) as error:
            _print_warning(f"the outdated sidecar could not be replaced: {error}")


def _query_outdated_sidecar() -> set[str] | None:
    """Return the ids of the sessions that terminals have joined to an outdated sidecar, or None if none is running."""
    if not (address := load_address()) or not is_older_version(read_manifest(address).version):
        return None
    try:
        return _query_terminal_sessions()
    except SidecarNotRunningError:
        return None
    except BridgeError:  # it is running, but unresponsive
        return set()


def _query_terminal_sessions() -> set[str]:
    """Return the ids of the sessions that terminals have joined to the sidecar. Raises BridgeError."""
    with connect_to_sidecar({"type": "status"}) as (_, reply, _):
        return {entry["logId"] for entry in reply["logs"] if entry["terminal"]}


def _replace_sidecar(terminal_sessions: set[str]) -> None:
    """Start our sidecar, and wait until `terminal_sessions` have joined it. Raises BridgeError or OSError."""
    ensure_sidecar({"type": "visit"})
    deadline = time.monotonic() + _RECONNECT_TIMEOUT_SECONDS
    with suppress(BridgeError):
        while terminal_sessions - _query_terminal_sessions() and time.monotonic() < deadline:
            time.sleep(0.05)


def _print_warning(message: str) -> None:
    print(replace_control_characters(f"avatar-bridge: {message}"), file=sys.stderr)
