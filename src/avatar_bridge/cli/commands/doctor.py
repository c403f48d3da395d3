"""`doctor`: check each component from Copilot CLI to the page, and print how to fix the ones that fail."""

import shutil
import subprocess
from argparse import Namespace
from pathlib import Path

from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from avatar_bridge.cli.check_result import CheckResult
from avatar_bridge.cli.output import print_line
from avatar_bridge.cli.store_checks import check_sqlite, check_store
from avatar_bridge.common.directories import APPLICATION_NAME, get_config_path, get_sidecar_log_path
from avatar_bridge.common.errors import BridgeError
from avatar_bridge.common.subprocesses import SELF_COMMAND
from avatar_bridge.config.file import load_config
from avatar_bridge.copilot.settings import EXPERIMENTAL_MODE_HINT, is_experimental_mode_enabled
from avatar_bridge.copilot.versions import parse_copilot_version
from avatar_bridge.extension import installer
from avatar_bridge.server.client import HOST
from avatar_bridge.server.launcher import ensure_sidecar
from avatar_bridge.squad.reader import TeamReader

_MIN_COPILOT_VERSION = (1, 0, 70)
_CHECK_TIMEOUT_SECONDS = 30
_INSTALL_HINT = "run `avatar-bridge install`"


def run_doctor(args: Namespace) -> int:
    """Print the result of each check. Return 1 if any has failed, else 0."""
    project_extension_directory = installer.get_project_extension_directory(args.project)
    checks = {
        "Copilot CLI": _check_copilot,
        "experimental": _check_experimental_mode,
        "extension": lambda: _check_extension(project_extension_directory),
        "interpreter": _check_interpreter,
        "team": lambda: _check_team(args.project),
        "configuration": _check_config,
        "SQLite": check_sqlite,
        "store": check_store,
        "sidecar": _check_sidecar,
    }
    has_failed = False
    for name, run_check in checks.items():
        result = run_check()
        print_line(f"{'FAIL' if result.fix else 'ok':5}{name:14}{result.text}")
        if result.fix:
            has_failed = True
            print_line(f"{'':19}Fix: {result.fix}.")
    print_line(f"The sidecar's log is {get_sidecar_log_path()}")
    return 1 if has_failed else 0


def _capture_output(*command: str) -> str | None:
    """Run `command` and return its stdout, or None if it fails."""
    try:
        process = subprocess.run(
            command, capture_output=True, stdin=subprocess.DEVNULL, timeout=_CHECK_TIMEOUT_SECONDS, check=True
        )
    except OSError, ValueError, subprocess.SubprocessError:
        return None
    return process.stdout.decode(errors="replace")


def _check_copilot() -> CheckResult:
    if not (executable := shutil.which("copilot")):
        return CheckResult("`copilot` is not on the PATH", "install it with `npm install -g @github/copilot`")
    if not (version := parse_copilot_version(_capture_output(executable, "--version") or "")):
        return CheckResult(f"`{executable} --version` prints no version", "install Copilot CLI again")
    version_text = ".".join(map(str, version))
    if version < _MIN_COPILOT_VERSION:
        return CheckResult(
            f"{version_text} is too old", "run `copilot update`; until then, `avatar-bridge watch` works"
        )
    return CheckResult(version_text)


def _check_experimental_mode() -> CheckResult:
    if is_experimental_mode_enabled():
        return CheckResult("on")
    return CheckResult("off, so Copilot loads no extension", EXPERIMENTAL_MODE_HINT)


def _check_extension(project_extension_directory: Path) -> CheckResult:
    candidates = (installer.get_user_extension_directory(), project_extension_directory)
    directory = next(filter(installer.is_installed, candidates), None)
    if directory is None:
        return CheckResult("not installed", _INSTALL_HINT)
    if installer.is_current_stub(directory, installer.STUB_PATH):
        return CheckResult(str(directory))
    is_project_copy = directory == project_extension_directory
    if is_project_copy and installer.is_compatible_stub(directory):
        return CheckResult(f"{directory} (from another version, and compatible)")
    fix = "run `avatar-bridge install --project`" if is_project_copy else _INSTALL_HINT
    return CheckResult(f"the copy in {directory} differs from this version's", fix)


def _check_interpreter() -> CheckResult:
    """Check that the extension can run avatar-bridge: with the Python in `launch.json`, or else from the PATH."""
    python = installer.read_launch_settings().get("python")
    if isinstance(python, str) and _capture_output(python, *SELF_COMMAND[1:], "locate"):
        return CheckResult(python)
    if python:
        return CheckResult(f"{python} cannot run avatar-bridge", _INSTALL_HINT)
    executable = shutil.which(APPLICATION_NAME)
    if executable and _capture_output(executable, "locate"):
        return CheckResult(f"found through {executable}")
    return CheckResult("none is registered, and avatar-bridge is not on the PATH", _INSTALL_HINT)


def _check_team(project: Path) -> CheckResult:
    team = TeamReader().read_team(project)
    if team.problems:
        return CheckResult("; ".join(team.problems), "repair that file, and check with `avatar-bridge team`")
    if not team.files:
        return CheckResult(f"none in {team.project}, so cards show Copilot's own labels")
    return CheckResult(f"{len(team.roster.active_members)} active in {team.directory}")


def _check_config() -> CheckResult:
    if problem := load_config().problem:
        return CheckResult(problem, "correct the file. Until then, its last valid content stays in force")
    path = get_config_path()
    return CheckResult(str(path) if path.exists() else f"the defaults, because {path} does not exist")


def _check_sidecar() -> CheckResult:
    """Start the sidecar if it is not running, and connect to its WebSocket as the page does."""
    try:
        address = ensure_sidecar({"type": "visit"})
        with connect(f"ws://{HOST}:{address.port}/ws?token={address.token}", proxy=None, max_size=None) as connection:
            connection.recv(_CHECK_TIMEOUT_SECONDS)
    except (BridgeError, OSError, WebSocketException) as error:
        fix = f"resolve the error above, or look in the log. Python must be allowed to listen on {HOST}"
        return CheckResult(str(error), fix)
    return CheckResult(f"the sidecar answered on {HOST}:{address.port}")
