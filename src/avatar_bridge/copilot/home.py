"""Locating Copilot CLI's home directory and the session logs in it."""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from avatar_bridge.common.errors import BridgeError
from avatar_bridge.common.text import replace_control_characters

LOG_FILE_NAME = "events.jsonl"


def get_copilot_home() -> Path:
    """Return the absolute path of `$COPILOT_HOME`, or of `~/.copilot` if that is not set."""
    return Path(os.environ.get("COPILOT_HOME") or Path.home() / ".copilot").absolute()


def get_sessions_directory(copilot_home: Path | None = None) -> Path:
    """Return the directory in `copilot_home` that has one subdirectory for each session."""
    return (copilot_home or get_copilot_home()) / "session-state"


def find_log(path_or_id: Path) -> Path:
    """Return the log for `path_or_id`: a log, a session directory or a prefix of a session id. Raises BridgeError."""
    log_path = path_or_id / LOG_FILE_NAME if os.path.isdir(path_or_id) else path_or_id
    if not os.path.lexists(log_path):
        _, log_path = find_log_by_prefix(str(path_or_id), [get_sessions_directory()])
    return log_path


def find_log_by_prefix(
    prefix: str, sessions_directories: Collection[Path], extra_session_ids: Iterable[str] = ()
) -> tuple[str, Path]:
    """Return the id and the log of the session whose id starts with `prefix`.

    `extra_session_ids` may have no log yet; the path is then empty. Raises BridgeError if no session or several match.
    """
    logs_by_id = {session_id: Path() for session_id in extra_session_ids if session_id.startswith(prefix)}
    for directory in sessions_directories:
        with suppress(OSError):
            for name in os.listdir(directory):  # noqa: PTH208
                if name.startswith(prefix) and os.path.lexists(log_path := directory / name / LOG_FILE_NAME):
                    logs_by_id[replace_control_characters(name)] = log_path
    if prefix in logs_by_id:
        return prefix, logs_by_id[prefix]
    if len(logs_by_id) == 1:
        return logs_by_id.popitem()
    if logs_by_id:
        examples = ", ".join(sorted(logs_by_id)[:3])
        raise BridgeError(
            f"{prefix}: {len(logs_by_id)} session ids have this prefix, such as {examples}; give more of the id"
        )
    searched = " and ".join(map(str, sessions_directories)) or "$COPILOT_HOME/session-state"
    raise BridgeError(f"{prefix}: no such log; Copilot keeps one for each session in {searched}")


def get_log_id(log: Path) -> str:
    """Return the id of the session whose log is `log`, which is the name of its directory."""
    return replace_control_characters(log.absolute().parent.name)
