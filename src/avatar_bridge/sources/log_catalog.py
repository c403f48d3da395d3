"""Lists the recent session logs, and reads only the start and the end of each."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from avatar_bridge.common.files import get_file_signature
from avatar_bridge.common.text import replace_control_characters, truncate_line
from avatar_bridge.copilot.clock import TimestampReader
from avatar_bridge.copilot.events import SessionShutDown, UserMessage, get_working_context
from avatar_bridge.copilot.home import LOG_FILE_NAME
from avatar_bridge.copilot.locks import is_session_in_use
from avatar_bridge.copilot.logs import read_first_events, read_last_events
from avatar_bridge.copilot.workspace import read_session_name

_MAX_LOG_AGE_SECONDS = 7 * 86400
_MAX_ACTIVE_AGE_SECONDS = 3600
_MAX_EXPECTED_LOGS = 16


class LogInfo(NamedTuple):
    """What the session list shows for a log that is not followed."""

    path: Path
    signature: tuple[int, int, int]  # from `get_file_signature`
    title: str | None = None
    cwd: str | None = None
    branch: str | None = None
    started_at: float = 0
    has_shut_down: bool = False  # its last event is `session.shutdown`
    has_failures: bool | None = None  # None until `Discovery` has checked
    is_in_use: bool | None = None  # by its lock files; None if it has none

    @property
    def modified_at(self) -> float:
        """The Unix time of the last write."""
        return self.signature[0] / 1e9

    @property
    def size_bytes(self) -> int:
        """The size of the file."""
        return self.signature[1]

    @property
    def is_active(self) -> bool:
        """Whether the session may be live."""
        if self.has_shut_down:
            return False
        return self.is_in_use or time.time() - self.modified_at < _MAX_ACTIVE_AGE_SECONDS


class LogCatalog(NamedTuple):
    """The result of `scan_logs`."""

    logs: dict[str, LogInfo]  # by log id
    expected_logs: list[str]  # the paths of the newest sessions' logs that Copilot has yet to create
    directory_count: int = 0


def scan_logs(sessions_directories: Iterable[Path], known_logs: dict[str, LogInfo]) -> LogCatalog:
    """Return the logs of the last week in `sessions_directories`. One that equals `known_logs` costs one `stat`."""
    logs: dict[str, LogInfo] = {}
    missing_logs: list[tuple[float, str]] = []  # each with the modification time of its directory
    cutoff_nanoseconds = (time.time() - _MAX_LOG_AGE_SECONDS) * 1e9
    directory_count = 0
    for root in sessions_directories:
        with suppress(OSError), os.scandir(root) as directories:
            for directory in directories:
                directory_count += 1
                path = f"{directory.path}{os.sep}{LOG_FILE_NAME}"
                if not (signature := get_file_signature(path)):
                    with suppress(OSError):
                        missing_logs.append((directory.stat().st_mtime, path))
                elif signature[0] > cutoff_nanoseconds:
                    log_id = replace_control_characters(directory.name)
                    logs[log_id] = _read_log_info(path, signature, known_logs.get(log_id))
    expected_logs = [path for _, path in sorted(missing_logs)[-_MAX_EXPECTED_LOGS:]]
    return LogCatalog(logs, expected_logs, directory_count)


def _read_log_info(log: str, signature: tuple[int, int, int], previous: LogInfo | None) -> LogInfo:
    if previous and previous.signature == signature:
        if previous.is_in_use:
            return previous._replace(is_in_use=is_session_in_use(previous.path.parent))
        return previous
    path = Path(log)
    info = LogInfo(path, signature)
    with suppress(OSError):
        if previous and previous.title:
            info = info._replace(
                title=previous.title, cwd=previous.cwd, branch=previous.branch, started_at=previous.started_at
            )
        else:
            info = _read_start_fields(info)
        has_shut_down = any(isinstance(event, SessionShutDown) for event in read_last_events(path)[-1:])
        info = info._replace(
            title=read_session_name(path) or info.title,
            has_shut_down=has_shut_down,
            is_in_use=not has_shut_down and is_session_in_use(path.parent),
        )
    return info


def _read_start_fields(info: LogInfo) -> LogInfo:
    """Return `info` with the fields that the main agent's first events give. Raises OSError."""
    events = [event for event in read_first_events(info.path) if not event.agent_id]
    prompt = next((event for event in events if isinstance(event, UserMessage)), None)
    context = next(filter(None, map(get_working_context, events)), None)
    return info._replace(
        title=truncate_line(prompt.data.display_text) if prompt else None,
        started_at=next(filter(None, map(TimestampReader().read_time, events)), 0),
        cwd=context.cwd if context else None,
        branch=context.branch if context else None,
    )
