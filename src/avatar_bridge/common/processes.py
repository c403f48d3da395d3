"""Identifying processes by a tag of process id and start time, which stays unique when a process id is reused."""

import sys
from contextlib import suppress
from typing import NewType

import psutil

ProcessTag = NewType("ProcessTag", str)  # `PID-START`, with the start time in hundredths of a second


def get_process_tag(pid: int | None = None) -> ProcessTag | None:
    """Return the tag of the process `pid`, by default this one, or None if it has exited."""
    try:
        process = psutil.Process(pid)
        # Linux derives the start time from the boot time, which changes whenever the clock is set.
        started_at = process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return ProcessTag(f"{process.pid}-{round(started_at * 100)}")
    except psutil.Error, ValueError, OverflowError:
        return None


def get_own_process_tag() -> ProcessTag:
    """Return the tag of this process."""
    tag = get_process_tag()
    assert tag, "this process is running"
    return tag


def get_pid(tag: str) -> int:
    """Return the process id in `tag`, or 0 if `tag` is malformed."""
    pid = tag.partition("-")[0]
    return int(pid) if pid.isdecimal() else 0


def is_running(tag: str) -> bool:
    """Return whether the process that `tag` identifies is still running."""
    return get_process_tag(get_pid(tag)) == tag


def is_suspended(pid: int) -> bool:
    """Return whether the process `pid` is stopped, as by Ctrl+Z."""
    with suppress(psutil.Error):
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    return False


def is_running_since(pid: int, timestamp: float) -> bool:
    """Return whether the process `pid` is running and had started by `timestamp`, in seconds since 1970."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return process.create_time() <= timestamp and process.status() != psutil.STATUS_ZOMBIE
    return False


def terminate_process(tag: str) -> None:
    """Terminate the process that `tag` identifies, and kill it if it still runs after one second."""
    with suppress(psutil.Error):
        process = psutil.Process(get_pid(tag))
        process.terminate()
        _, still_running = psutil.wait_procs([process], timeout=1)
        if still_running:
            process.kill()


def get_terminal_name(pid: int) -> str:
    """Return the terminal device of the process `pid`, such as `pts/3`, or `process PID` if it has none."""
    if sys.platform != "win32":
        with suppress(AttributeError):  # psutil caches the list of terminals, and would miss those opened later
            psutil._psposix.get_terminal_map.cache_clear()  # type: ignore[attr-defined]
        with suppress(psutil.Error, ValueError, OverflowError):
            if device := psutil.Process(pid).terminal():
                return device.removeprefix("/dev/")
    return f"process {pid}"
