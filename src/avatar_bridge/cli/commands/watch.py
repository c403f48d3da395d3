"""`watch`: keep the shared sidecar running, or follow logs on a private server."""

import os
import signal
import socket
from argparse import Namespace
from contextlib import suppress

from avatar_bridge.cli.commands.sidecar import ensure_sidecar_for_copilot_home
from avatar_bridge.server.browser import announce_url
from avatar_bridge.server.client import SidecarNotRunningError, build_page_url, connect_to_sidecar
lazy from avatar_bridge.cli.commands.serve import run_private_watch


def run_watch(args: Namespace) -> None:
    """Serve the page until interrupted. A log, `--project` or `--port` selects a private server. Raises BridgeError."""
    if args.log or args.project or args.port:
        run_private_watch(args)
        return
    cards_option = "" if args.cards == "identity" else f"&cards={args.cards}"
    announced_url = None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        while True:  # reconnect whenever the sidecar is killed or replaced
            ensure_sidecar_for_copilot_home()
            with (
                suppress(SidecarNotRunningError, OSError),
                connect_to_sidecar({"type": "hold", "pid": os.getpid()}) as (address, _, connection),
            ):
                url = build_page_url(address.port, f"token={address.token}{cards_option}")
                if url != announced_url:
                    announce_url(url, should_open_browser=not args.no_open and announced_url is None)
                    announced_url = url
                _wait_until_closed(connection)


def _wait_until_closed(connection: socket.socket) -> None:
    while True:
        with suppress(TimeoutError):  # on Windows, Ctrl+C is handled only between two `recv` calls
            if not connection.recv(1):
                return
