"""`install`, `uninstall`, and the hidden `locate`, which tells the installed extension where this package is."""

import json
import os
import sys
from argparse import Namespace
from pathlib import Path

from avatar_bridge.cli.output import print_line
from avatar_bridge.common.directories import APPLICATION_NAME, get_data_directory, get_sidecar_log_path
from avatar_bridge.copilot.prompt_mode import is_interactive_process
from avatar_bridge.copilot.settings import EXPERIMENTAL_MODE_HINT, is_experimental_mode_enabled
from avatar_bridge.extension import installer
from avatar_bridge.server.client import get_address_path


def run_install(args: Namespace) -> None:
    """Install the extension for the user, or in the repository `args.project`. Raises BridgeError or OSError."""
    directory = _get_extension_directory(args.project)
    installer.install_extension(directory, auto_open=args.auto_open, canvas=args.canvas)
    installer.refresh_user_stubs()
    print_line(f"Installed the extension in {directory}")
    if args.project:
        print_line(
            "You can commit it: it holds no path of this machine. Each teammate needs avatar-bridge on their PATH."
        )
    approvals_directory = installer.get_approvals_extension_directory()
    if args.approvals is False:
        for path in installer.uninstall_extension(approvals_directory):
            print_line(f"Removed {path}")
    elif args.approvals or installer.is_installed(approvals_directory):
        installer.install_approvals()
        print_line(f"Installed the approvals extension in {approvals_directory}")
        print_line(
            'Copilot will ask whether it may have "elevated permissions". A No turns off only approvals on the page.'
        )
    if is_experimental_mode_enabled():
        print_line("Start Copilot, or restart it.")
    else:
        print_line(f"Copilot loads extensions only in experimental mode, which is off: {EXPERIMENTAL_MODE_HINT}.")
    print_line("It then shows the link to your page, and /avatar opens it.")


def run_uninstall(args: Namespace) -> None:
    """Remove the user's extensions, or the copy in the repository `args.project`. Raises BridgeError or OSError."""
    directory = _get_extension_directory(args.project)
    removed_paths = installer.uninstall_extension(directory)
    if not args.project:
        removed_paths += installer.uninstall_extension(installer.get_approvals_extension_directory())
    for path in removed_paths:
        print_line(f"Removed {path}")
    if not removed_paths:
        print_line(f"The extension is not installed in {directory}")
    elif not args.project:
        print_line(f"History and messages stay in {get_data_directory()}")


def run_locate(args: Namespace) -> None:
    """Print, as JSON, the paths that the installed extension needs to load the relay and reach the sidecar."""
    copilot_pid = os.environ.get("COPILOT_EXTENSION_PARENT_PID", "")
    installation = {
        "python": sys.executable,  # must be the first key: installed stubs search the output for `{"python"`
        "launchFile": str(installer.get_launch_settings_path()),
        "program": APPLICATION_NAME,
        "relay": installer.RELAY_PATH.as_uri(),
        "log": str(get_sidecar_log_path()),
        "address": str(get_address_path()),
        "hasScreen": copilot_pid.isdecimal() and is_interactive_process(int(copilot_pid)),
    }
    print(json.dumps(installation))


def _get_extension_directory(project: Path | None) -> Path:
    return installer.get_project_extension_directory(project) if project else installer.get_user_extension_directory()
