"""The file that records which installation the sidecar runs from, and which Copilot homes it serves.

It is separate from the address file because version 0.2.0 rejects an address with unknown fields.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from avatar_bridge.common.directories import get_runtime_directory
from avatar_bridge.common.files import write_atomically
from avatar_bridge.common.version import VERSION, parse_version
from avatar_bridge.server.client import Address


class Manifest(NamedTuple):
    """The content of `manifest.json`. The field names are its keys."""

    process: str  # the sidecar's process tag, as in its address
    version: str
    installed_at: float
    python: str  # the path of its interpreter
    copilot_homes: list[str]

    def save(self) -> None:
        """Write the manifest file. Raises OSError."""
        write_atomically(_get_manifest_path(), json.dumps(self._asdict()).encode())

    def is_older_than(self, installed_at: float) -> bool:
        """Return whether the sidecar's code is older than this code, by version and then by the time `installed_at`."""
        return (parse_version(self.version), self.installed_at) < (parse_version(VERSION), installed_at)


def read_manifest(address: Address) -> Manifest:
    """Return the manifest of the sidecar at `address`. One that wrote none, as 0.2.0, has an empty version."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        fields = json.loads(_get_manifest_path().read_bytes())
        if fields["process"] == address.process:
            return Manifest(*(fields[name] for name in Manifest._fields))
    return Manifest(address.process, "", 0, "", [])


def _get_manifest_path() -> Path:
    return get_runtime_directory() / "manifest.json"
