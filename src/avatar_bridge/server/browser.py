"""Prints the page's URL, and opens it in a browser."""

import html
import json
import os
import sys
import threading
from urllib.parse import urlsplit
lazy import webbrowser

from avatar_bridge.common.directories import get_runtime_directory
from avatar_bridge.common.files import create_private_directory, write_atomically


def format_url_message(url: str, is_remote: bool) -> str:
    """Return the line that shows `url` to the user, with the command to forward its port if `is_remote`."""
    url_parts = urlsplit(url)
    ssh_hint = f" (first forward the port: ssh -L {url_parts.port}:{url_parts.netloc} <this machine>)"
    return f"Your agents: {url}{ssh_hint if is_remote else ''}"


def announce_url(url: str, *, should_open_browser: bool) -> None:
    """Print the `url` of a running server: as text on a terminal, and otherwise as the JSON `ready` line.

    On a terminal, also open the page if `should_open_browser` is true.
    """
    if not sys.stdout.isatty():
        print(json.dumps({"type": "ready", "url": url}), flush=True)
        return
    print(f"{format_url_message(url, is_over_ssh())}\nPress Ctrl+C to stop.", flush=True)
    if should_open_browser:
        threading.Thread(target=open_page, args=[url], daemon=True).start()


def open_page(url: str) -> bool:
    """Open `url` in a browser. Return False if no browser could be started."""
    if not _has_browser():
        return False

    # The browser's command line, which other users can read, holds only the name of a private file.
    redirect_path = get_runtime_directory() / "open.html"
    url = html.escape(url)
    page = f'<!doctype html><meta http-equiv="refresh" content="0;url={url}"><a href="{url}">avatar-bridge</a>'
    try:
        create_private_directory(redirect_path.parent)
        write_atomically(redirect_path, page.encode())
        return webbrowser.open(redirect_path.as_uri())
    except OSError, webbrowser.Error:
        return False


def is_over_ssh() -> bool:
    """Return whether this process runs in an SSH session."""
    return "SSH_CONNECTION" in os.environ


def _has_browser() -> bool:
    # From WSL, a Windows browser can open the URL but not the file.
    # Without a display, lynx would run in the terminal.
    if is_over_ssh() or "WSL_DISTRO_NAME" in os.environ:
        return False
    return sys.platform in ("win32", "darwin") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
