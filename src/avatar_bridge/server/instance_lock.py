"""The lock that allows only one sidecar. It has few imports, so that a redundant sidecar exits quickly."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from avatar_bridge.common.directories import get_runtime_directory
from avatar_bridge.common.files import create_private_directory
from avatar_bridge.common.processes import is_running, terminate_process
from avatar_bridge.server.client import load_address
from avatar_bridge.server.manifest import read_manifest

_ACQUIRE_TIMEOUT_SECONDS = 5


@contextmanager
def acquire_instance_lock(installed_at: float) -> Iterator[bool]:
    """Try to acquire the lock, and yield whether this process holds it.

    A holder is terminated if its code is older than this code, which was installed at `installed_at`.
    """
    lock = FileLock(create_private_directory(get_runtime_directory()) / "sidecar.lock")
    deadline = time.monotonic() + _ACQUIRE_TIMEOUT_SECONDS
    while not lock.is_locked and time.monotonic() < deadline:
        with suppress(Timeout):
            lock.acquire(timeout=0.05, poll_interval=0.01)
        if not lock.is_locked and (holder := load_address()) and is_running(holder.process):
            if not read_manifest(holder).is_older_than(installed_at):
                break
            terminate_process(holder.process)
    try:
        yield lock.is_locked
    finally:
        lock.release()
