"""The crashed sessions that a sidecar knew of when it exited. `status` reports them while none runs."""

import json
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from avatar_bridge.common.directories import get_runtime_directory
from avatar_bridge.common.files import write_atomically

_FILE_NAME = "crashed.json"
_LIFETIME_SECONDS = 86400


def save_crashed_sessions(entries: Sequence[Mapping[str, object]]) -> None:
    """Replace the saved list with `entries`, which are items of the `logs` message, without their prompts."""
    redacted_entries = [{**entry, "title": None, "task": None, "todos": None} for entry in entries]
    with suppress(OSError):  # at worst `status` omits a crash
        write_atomically(get_runtime_directory() / _FILE_NAME, json.dumps(redacted_entries).encode())


def load_crashed_sessions() -> list[Any]:
    """Return the entries that were saved within the last day, or an empty list."""
    path = get_runtime_directory() / _FILE_NAME
    with suppress(OSError, ValueError):
        if path.stat().st_mtime > time.time() - _LIFETIME_SECONDS:
            return list(json.loads(path.read_bytes()))
    return []
