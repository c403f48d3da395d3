"""Repairs launch.json and the user's stubs after the package was upgraded or moved to another interpreter."""

import os
import sys
from pathlib import Path
lazy import shutil
lazy import subprocess

from avatar_bridge.common.directories import APPLICATION_NAME
from avatar_bridge.common.version import VERSION, is_older_version
from avatar_bridge.extension import installer
lazy from avatar_bridge.common.subprocesses import CREATE_NO_WINDOW, SELF_COMMAND

_IS_CHECKOUT = Path(__file__).parents[2].name == "src"
_VERSION_TIMEOUT_SECONDS = 10


def repair_extension(*, replace_older: bool = True, verify: bool = False) -> bool:
    """Register this installation in launch.json and refresh the user's stubs, unless another one should stay.

    A working installation stays if its version is the same or newer, or if `replace_older` is false. With `verify`,
    the registered interpreter is run even if launch.json looks valid. Nothing is written if no extension is installed.

    Returns whether this installation is the registered one afterwards. Raises FileError or OSError.
    """
    settings = installer.read_launch_settings()
    if not settings and not installer.is_installed(installer.get_user_extension_directory()):
        return False
    python, recorded_version = settings.get("python"), settings.get("version")
    if python != sys.executable:
        python_exists = isinstance(python, str) and os.path.isfile(python)
        if python_exists and not verify and not is_older_version(recorded_version):
            return False
        # The recorded version is stale if that installation was upgraded and has not run since.
        version = _query_version(str(python), *SELF_COMMAND[1:]) if python_exists else None
        if version and not (replace_older and is_older_version(version)):
            if version != recorded_version and replace_older:
                installer.update_launch_settings(version=version)
            return False
        if _IS_CHECKOUT and _has_other_installation_on_path():
            return False
    if (python, recorded_version) != (sys.executable, VERSION):
        installer.update_launch_settings(python=sys.executable, version=VERSION)
    installer.refresh_user_stubs()
    return True


def _has_other_installation_on_path() -> bool:
    """Return whether the stubs' fallback, the program on the PATH, is another installation that is not older."""
    program = shutil.which(APPLICATION_NAME)
    if not program or Path(program).resolve().parent == Path(sys.executable).parent.resolve():
        return False
    return not is_older_version(_query_version(program))


def _query_version(*command: str) -> str | None:
    """Return the version of the installation that `command` runs, or None if it fails."""
    try:
        output = subprocess.check_output(
            [*command, "--version"],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_VERSION_TIMEOUT_SECONDS,
            creationflags=CREATE_NO_WINDOW,
        )
    except OSError, subprocess.SubprocessError:
        return None
    return output.decode(errors="replace").rpartition(f"{APPLICATION_NAME} ")[2].strip() or None
