"""Starts the shared sidecar as a detached process."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from avatar_bridge.common.directories import get_sidecar_log_path
from avatar_bridge.common.errors import BridgeError
from avatar_bridge.common.files import create_private_directory
from avatar_bridge.common.subprocesses import CREATE_NO_WINDOW, SELF_COMMAND
from avatar_bridge.common.version import is_older_version
from avatar_bridge.extension.installer import read_launch_settings
from avatar_bridge.server.client import Address, SidecarNotRunningError, connect_to_sidecar, load_address
from avatar_bridge.server.manifest import read_manifest

_START_TIMEOUT_SECONDS = 20
_POLL_INTERVAL_SECONDS = 0.02
_MAX_LOGGED_STDERR_CHARACTERS = 4000
_PACKAGE_DIRECTORY = Path(__file__).parent.parent
# The sidecar outlives its parent process, so it must not inherit the secrets in that process's environment.
_INHERITED_VARIABLES = (
    *("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "SYSTEMROOT", "PATH", "LD_LIBRARY_PATH", "TMPDIR", "TEMP"),
    *("LANG", "LC_ALL", "LC_CTYPE", "TZ", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"),
    *("SQUAD_PERSONAL_DIR", "SQUAD_NO_PERSONAL"),
)


def get_installation_time() -> float:
    """Return the time at which this package's files last changed, or 0 if they or the interpreter are missing."""
    try:
        return _get_latest_change_time(str(_PACKAGE_DIRECTORY)) if Path(sys.executable).exists() else 0
    except OSError:
        return 0


def _get_latest_change_time(directory: str) -> float:
    """Return the latest change time below `directory`. This runs every few seconds; `Path` would triple its cost."""
    latest_time = 0.0
    with os.scandir(directory) as entries:
        for entry in entries:
            if not entry.is_dir():
                stat = entry.stat()
                latest_time = max(latest_time, stat.st_mtime, stat.st_ctime)  # an installer may preserve st_mtime
            elif entry.name != "__pycache__":
                latest_time = max(latest_time, _get_latest_change_time(entry.path))
    return latest_time


def ensure_sidecar(hello: dict[str, object]) -> Address:
    """Send `hello` to the sidecar and return its address. Start one first if none runs, or if its code is older.

    Raises BridgeError, with the cause, if it cannot be started.
    """
    installed_at = get_installation_time()
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    process = None
    with tempfile.TemporaryFile() as stderr_file:
        while time.monotonic() < deadline:
            if (saved_address := load_address()) and not _should_replace(saved_address, installed_at):
                with suppress(SidecarNotRunningError), connect_to_sidecar(hello) as (address, _, _):
                    if address.process == saved_address.process:
                        return address
            if process and process.poll():
                stderr_file.seek(0)
                stderr = stderr_file.read().decode(errors="replace")
                _log_start_failure(stderr, process.returncode)
                raise BridgeError(_describe_start_failure(stderr, process.returncode))
            # Exit status 0 means that another sidecar held the lock, and that one may have exited since.
            if not process or process.returncode == 0:
                process = _spawn_sidecar(stderr_file.fileno())
            time.sleep(_POLL_INTERVAL_SECONDS)
    raise BridgeError(
        f"the sidecar did not start within {_START_TIMEOUT_SECONDS} s; its log is {get_sidecar_log_path()}"
    )


def _should_replace(address: Address, installed_at: float) -> bool:
    """Return whether this code, installed at `installed_at`, replaces the sidecar at `address`."""
    manifest = read_manifest(address)
    # A second copy of the same version, such as a checkout, yields to the installation that the extension uses.
    if manifest.python != sys.executable and manifest.python == read_launch_settings().get("python"):
        return is_older_version(manifest.version)
    return manifest.is_older_than(installed_at)


def _spawn_sidecar(stderr_descriptor: int) -> subprocess.Popen[bytes]:
    environment = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    if home := os.environ.get("AVATAR_BRIDGE_HOME"):
        environment["AVATAR_BRIDGE_HOME"] = str(Path(home).absolute())
    creation_flags = 0
    if sys.platform == "win32":
        creation_flags = CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    return subprocess.Popen(
        [*SELF_COMMAND, "sidecar"],
        cwd=_PACKAGE_DIRECTORY.anchor,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=stderr_descriptor,
        start_new_session=True,
        creationflags=creation_flags,
    )


def _log_start_failure(stderr: str, exit_status: int) -> None:
    """Append the end of `stderr` to the log. A sidecar that fails this early has not opened the log itself."""
    heading = f"{time.strftime('%Y-%m-%d %H:%M:%S')} sidecar.not_started status={exit_status}"
    with suppress(OSError):
        create_private_directory(get_sidecar_log_path().parent)
        with get_sidecar_log_path().open("a", encoding="utf-8") as log_file:
            log_file.write(f"{heading}\n{stderr[-_MAX_LOGGED_STDERR_CHARACTERS:]}")


def _describe_start_failure(stderr: str, exit_status: int) -> str:
    cause = stderr.strip().rpartition("\n")[2].removeprefix("avatar-bridge: ") or f"exit status {exit_status}"
    return f"the sidecar did not start: {cause}"
