"""Installs and removes the stubs: the small `extension.mjs` files that Copilot runs, and that load this package."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from avatar_bridge.common.directories import APPLICATION_NAME
from avatar_bridge.common.errors import FileError
from avatar_bridge.common.files import write_atomically
from avatar_bridge.common.version import VERSION
from avatar_bridge.common.work_trees import find_work_tree, require_project_directory
from avatar_bridge.copilot.home import get_copilot_home

_SOURCE_DIRECTORY = Path(__file__).parent
STUB_PATH = _SOURCE_DIRECTORY / "extension.mjs"
APPROVALS_STUB_PATH = _SOURCE_DIRECTORY / "approvals-extension.mjs"
RELAY_PATH = _SOURCE_DIRECTORY / "relay.mjs"
_STUB_MARKER = b"// avatar-bridge:"
_MARKER_SEARCH_BYTES = 64
# What the stub of every version does: run `locate`, construct the relay, and start itself.
_STUB_CONTRACT = (b'"locate"', b".Relay(session, installation)", b"\nconst started = start()")


def get_user_extension_directory() -> Path:
    """Return the directory of the extension that runs in all of the user's sessions."""
    return get_copilot_home() / "extensions" / APPLICATION_NAME


def get_approvals_extension_directory() -> Path:
    """Return the directory of the approvals extension. It has no project copy: a team cannot opt in for a user."""
    return get_user_extension_directory().with_name(f"{APPLICATION_NAME}-approvals")


def get_project_extension_directory(start_directory: Path) -> Path:
    """Return the extension directory in the repository root above `start_directory`. Raises FileError."""
    require_project_directory(start_directory)
    return find_work_tree(start_directory) / ".github" / "extensions" / APPLICATION_NAME


def get_launch_settings_path() -> Path:
    """Return the path of launch.json, which has this machine's settings, also for a project's copy of the stub."""
    return get_user_extension_directory() / "launch.json"


def read_launch_settings() -> dict[str, Any]:
    """Return the content of launch.json, or an empty dictionary if it is missing or invalid."""
    with suppress(OSError, ValueError):
        if isinstance(settings := json.loads(get_launch_settings_path().read_bytes()), dict):
            return settings
    return {}


def is_installed(directory: Path) -> bool:
    """Return whether `directory` has a stub that any version of avatar-bridge wrote."""
    with suppress(OSError):
        return _STUB_MARKER in (directory / STUB_PATH.name).read_bytes()[:_MARKER_SEARCH_BYTES]
    return False


def is_current_stub(directory: Path, stub_path: Path) -> bool:
    """Return whether the extension in `directory` equals `stub_path`, apart from line endings. Raises OSError."""
    return (directory / STUB_PATH.name).read_bytes().splitlines() == stub_path.read_bytes().splitlines()


def is_compatible_stub(directory: Path) -> bool:
    """Return whether the extension in `directory`, of any version, can load this package. Raises OSError."""
    content = (directory / STUB_PATH.name).read_bytes()
    return all(statement in content for statement in _STUB_CONTRACT)


def install_extension(directory: Path, *, auto_open: bool | None, canvas: bool | None) -> None:
    """Write the stub to `directory`, and register this installation. None keeps an option's value. Raises FileError."""
    _write_stub(directory, STUB_PATH)
    options = {name: value for name, value in {"autoOpen": auto_open, "canvas": canvas}.items() if value is not None}
    update_launch_settings(python=sys.executable, version=VERSION, **options)


def update_launch_settings(**changes: object) -> None:
    """Apply `changes` to launch.json, keep its other values, and fill in the defaults. Raises FileError."""
    defaults = {"autoOpen": False, "canvas": sys.platform != "linux"}
    settings = defaults | read_launch_settings() | changes
    _write_file(get_launch_settings_path(), f"{json.dumps(settings, indent=2)}\n".encode())


def refresh_user_stubs() -> None:
    """Rewrite the outdated stubs in the user's Copilot home. Raises FileError or OSError."""
    for directory, stub_path in (
        (get_user_extension_directory(), STUB_PATH),
        (get_approvals_extension_directory(), APPROVALS_STUB_PATH),
    ):
        if is_installed(directory) and not is_current_stub(directory, stub_path):
            _write_stub(directory, stub_path)


def install_approvals() -> None:
    """Write the stub of the approvals extension. Raises FileError."""
    _write_stub(get_approvals_extension_directory(), APPROVALS_STUB_PATH)


def _write_stub(directory: Path, stub_path: Path) -> None:
    target_path = directory / STUB_PATH.name
    if os.path.lexists(target_path) and not is_installed(directory):
        raise FileError(target_path, "was not written by avatar-bridge; move or delete it first")
    _write_file(target_path, stub_path.read_bytes())


def _write_file(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content, mode=0o644)
    except OSError as error:
        raise FileError(path, error) from None


def uninstall_extension(directory: Path) -> list[Path]:
    """Remove the installed files from `directory`, and the directory if it is then empty. Return the removed files."""
    own_paths = [directory / STUB_PATH.name] if is_installed(directory) else []
    if directory == get_user_extension_directory() and get_launch_settings_path().exists():
        own_paths.append(get_launch_settings_path())
    for path in own_paths:
        path.unlink()
    with suppress(OSError):
        directory.rmdir()
    return own_paths
