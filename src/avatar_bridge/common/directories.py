"""The locations of avatar-bridge's own files. `AVATAR_BRIDGE_HOME` overrides the platform's directories."""

import os
from pathlib import Path

import platformdirs

APPLICATION_NAME = "avatar-bridge"


def get_data_directory() -> Path:
    """Return the directory of the store. It may not exist yet."""
    return _get_home_override() or platformdirs.user_data_path(APPLICATION_NAME, appauthor=False)


def get_config_path() -> Path:
    """Return the path of `config.toml`. It may not exist."""
    return (_get_home_override() or platformdirs.user_config_path(APPLICATION_NAME, appauthor=False)) / "config.toml"


def get_runtime_directory() -> Path:
    """Return the directory of the sidecar's address and lock files. It may not exist yet."""
    # Not the platform's runtime directory: $XDG_RUNTIME_DIR differs between a desktop's terminal and an SSH login.
    return _get_state_directory() / "run"


def get_sidecar_log_path() -> Path:
    """Return the path of the sidecar's diagnostic log."""
    return _get_state_directory() / "log" / "sidecar.log"


def _get_state_directory() -> Path:
    return _get_home_override() or platformdirs.user_state_path(APPLICATION_NAME, appauthor=False)


def _get_home_override() -> Path | None:
    return Path(home).absolute() if (home := os.environ.get("AVATAR_BRIDGE_HOME")) else None
