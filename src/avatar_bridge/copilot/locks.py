"""Detecting whether a Copilot process has a session open, from the session's `inuse.<pid>.lock` files."""

import re
from contextlib import suppress
from pathlib import Path

lazy from avatar_bridge.common.processes import is_running_since  # psutil is slow to import

_LOCK_FILE_NAME = re.compile(r"inuse\.([0-9]{1,9})\.lock")
_CLOCK_TOLERANCE_SECONDS = 10


def is_session_in_use(session_directory: Path, resumed_at: float = 0) -> bool | None:
    """Return True if the process of a lock file is running, and False if it has exited, which means a crash.

    Return None if there is no lock file, or only one from before the timestamp `resumed_at`.
    """
    is_in_use = None
    with suppress(OSError):
        for path in session_directory.glob("inuse.*"):
            if match := _LOCK_FILE_NAME.fullmatch(path.name):
                locked_at = path.stat().st_mtime + _CLOCK_TOLERANCE_SECONDS
                if is_running_since(int(match[1]), locked_at):
                    return True
                if locked_at > resumed_at:
                    is_in_use = False
    return is_in_use
