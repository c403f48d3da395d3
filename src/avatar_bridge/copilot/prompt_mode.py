"""Distinguishing an interactive Copilot process from one that a script runs. Copilot reports both as interactive."""

import re
from contextlib import suppress
from pathlib import Path

import psutil

_PROMPT_OPTION = re.compile(r"--prompt|-[a-oq-z]*p")
_TERMINAL_DEVICE_PREFIXES = ("/dev/pts", "/dev/tty")


def is_interactive_process(pid: int) -> bool:
    """Return whether the Copilot process `pid` is known to be interactive. Only Linux exposes its stdin and stdout."""
    if not psutil.LINUX:
        return False
    with suppress(psutil.Error, OSError):
        if any(map(_PROMPT_OPTION.match, psutil.Process(pid).cmdline())):
            return False
        return all(str(Path(f"/proc/{pid}/fd/{fd}").readlink()).startswith(_TERMINAL_DEVICE_PREFIXES) for fd in (0, 1))
    return False
