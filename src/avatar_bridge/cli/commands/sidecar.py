"""`open`, and the hidden `start` and `sidecar`, which launch and run the shared sidecar."""

import io
import logging
import os
import sys
from argparse import Namespace
from urllib.parse import quote

from avatar_bridge.cli.output import print_line
from avatar_bridge.common.work_trees import require_project_directory
from avatar_bridge.copilot.home import get_copilot_home
from avatar_bridge.server.browser import format_url_message, is_over_ssh, open_page
from avatar_bridge.server.client import Address, build_page_url
from avatar_bridge.server.launcher import ensure_sidecar, get_installation_time
lazy from avatar_bridge.server.instance_lock import acquire_instance_lock
lazy from avatar_bridge.server.log_file import log_to_file
lazy from avatar_bridge.server.runner import run_until_signal
lazy from avatar_bridge.server.sidecar import Sidecar


def run_open(args: Namespace) -> None:
    """Start the sidecar if needed, and open or print the link to its page. Raises BridgeError or OSError."""
    require_project_directory(args.project)
    address = ensure_sidecar_for_copilot_home()
    if args.terminal:
        session_option = f"terminal={args.terminal}"
    else:
        session_option = f"folder={quote(os.fsencode(os.path.realpath(args.project)))}"
    url = build_page_url(address.port, f"token={address.token}&{session_option}")
    if args.print:
        print_line(url)
    else:
        # Also print the link: a sandboxed browser may be denied the private file through which `open_page` passes it.
        print_line(format_url_message(url, is_over_ssh()))
        open_page(url)


def run_start(args: Namespace) -> None:
    """Start the sidecar in the background, unless it is running. Raises BridgeError or OSError."""
    _switch_stderr_to_utf8()
    ensure_sidecar_for_copilot_home()


def run_sidecar(args: Namespace) -> None:
    """Run the sidecar in this process, unless another process holds the instance lock."""
    _switch_stderr_to_utf8()
    installed_at = get_installation_time()
    with acquire_instance_lock(installed_at) as has_lock:
        if not has_lock:
            return
        sidecar = Sidecar(installed_at, args.idle_timeout_seconds)
        logging.getLogger().handlers.clear()  # the launcher reads stderr only during startup
        with log_to_file():
            run_until_signal(sidecar.run())


def ensure_sidecar_for_copilot_home() -> Address:
    """Start the sidecar if needed, have it list our Copilot home's logs, and return its address. Raises BridgeError."""
    return ensure_sidecar({"type": "visit", "copilotHome": str(get_copilot_home())})


def _switch_stderr_to_utf8() -> None:
    # The extension and the launcher decode stderr as UTF-8. On Windows, a pipe would use the legacy code page.
    if isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")
