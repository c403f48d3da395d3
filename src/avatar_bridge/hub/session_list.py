"""Builds the list of live and past sessions that the page and `status` show."""

import time
from collections.abc import Collection, Iterable

import msgspec

from avatar_bridge.common.timestamps import format_optional_timestamp, format_timestamp, parse_timestamp
from avatar_bridge.engine.views.attention import SessionSummary
from avatar_bridge.hub.session import Session, SessionChange
from avatar_bridge.hub.session_registry import SessionRegistry
from avatar_bridge.hub.session_selector import get_foreground_sessions
from avatar_bridge.schema.cards import Need
from avatar_bridge.schema.protocol import LogEntry, Logs, Progress
from avatar_bridge.schema.review import Todo
from avatar_bridge.sources.log_catalog import LogInfo

_MAX_CRASH_AGE_SECONDS = 86400


class SessionList:
    """The entries for `sessions` and for the logs on disk.

    A session ends abnormally if its last turn failed, or if Copilot crashed, that is, exited in the middle of its work.
    If that happens while this process runs, the entry keeps the end as its only need, even after the session is
    closed, so that the user sees it.
    """

    def __init__(self, sessions: SessionRegistry) -> None:
        self._sessions = sessions
        self._followed_entries: dict[str, LogEntry] = {}
        self._abnormal_end_entries: dict[str, LogEntry] = {}
        self._created_at = time.time()
        self._message = b""
        self._message_inputs: object = None

    def list_live_sessions(self) -> list[LogEntry]:
        """Return the entries of the live sessions, the most urgent first."""
        self._update_followed_entries()
        return _sort_by_urgency(filter(_is_live, self._followed_entries.values()))

    def list_crashed_sessions(self, logs: dict[str, LogInfo]) -> list[LogEntry]:
        """Return the entries of the sessions that crashed within the last day.

        One is omitted once it is resumed, or once `logs` has a later session in its directory: the user has seen it.
        """
        self._update_followed_entries()
        logs_by_start = sorted(logs.values(), key=lambda info: info.started_at)
        last_start_by_directory = {info.cwd: info.started_at for info in logs_by_start}
        cutoff = time.time() - _MAX_CRASH_AGE_SECONDS
        crashed_entries = []
        for entry in self._abnormal_end_entries.values():
            end = entry["needs"][0]
            if _is_crash(end) and _get_end_time(end) >= max(cutoff, last_start_by_directory.get(entry["cwd"], 0)):
                crashed_entries.append(entry)
        return crashed_entries

    def restore_crashed_sessions(self, entries: Iterable[LogEntry]) -> None:
        """Add the `entries` that an earlier sidecar listed as crashed."""
        self._abnormal_end_entries |= {entry["logId"]: entry for entry in entries}

    def handle_session_change(self, change: SessionChange) -> None:
        """Record how and when the changed session ended, even if no client has requested the list."""
        session = change.session
        if session.log_id and session.stage.queries.has_ended:
            self._update_entry(session.log_id, session, foreground_sessions=())

    def encode_message(self, logs: dict[str, LogInfo]) -> bytes:
        """Return the `logs` message, which lists the followed sessions and `logs`."""
        self._update_followed_entries()
        inputs = self._followed_entries, logs
        if inputs != self._message_inputs:
            self._abnormal_end_entries = {
                log_id: entry for log_id, entry in self._abnormal_end_entries.items() if log_id in logs
            }
            entries = {log_id: _build_log_entry(log_id, info) for log_id, info in logs.items()}
            entries |= self._abnormal_end_entries | self._followed_entries
            self._message = msgspec.json.encode(Logs(type="logs", logs=_sort_by_urgency(entries.values())))
            self._message_inputs = inputs
        return self._message

    def _update_followed_entries(self) -> None:
        foreground_sessions = get_foreground_sessions(self._sessions).values()
        entries = {}
        for log_id, session in self._sessions.by_log_id.items():
            if not session.is_loading:
                entries[log_id] = self._update_entry(log_id, session, foreground_sessions)
            elif log_id in self._followed_entries:  # a session keeps its entry while it reloads
                entries[log_id] = self._followed_entries[log_id]
        self._followed_entries = entries

    def _update_entry(self, log_id: str, session: Session, foreground_sessions: Collection[Session]) -> LogEntry:
        """Return the entry of `session`, and add it to or remove it from the abnormal ends."""
        summary = session.stage.queries.build_summary()
        entry = _build_session_entry(log_id, session, summary, is_foreground=session in foreground_sessions)
        end = summary.abnormal_end
        if end and self._should_report_end(log_id, session, end):
            end["since"] = self._get_end_timestamp(log_id, session, end)
            entry["needs"] = [end]
            self._abnormal_end_entries[log_id] = entry
        else:
            self._abnormal_end_entries.pop(log_id, None)
        return entry

    def _should_report_end(self, log_id: str, session: Session, end: Need) -> bool:
        """Return False for the abnormal `end` of an old session, which was loaded only because it is viewed."""
        is_already_reported = log_id in self._abnormal_end_entries
        return is_already_reported or session.was_seen_running or _get_end_time(end) >= self._created_at

    def _get_end_timestamp(self, log_id: str, session: Session, end: Need) -> str | None:
        """Return the timestamp to report for the abnormal `end`.

        The engine dates a crash by the last event, which can be long before it. So if Copilot was seen running, the
        crash is dated by its first detection.
        """
        if previous_entry := self._abnormal_end_entries.get(log_id):
            previous_end = previous_entry["needs"][0]
            if _get_end_time(previous_end) > _get_end_time(end):  # the same crash, already dated by its detection
                return previous_end["since"]
        if session.was_seen_running and _is_crash(end):
            return format_timestamp(time.time())
        return end["since"]


def _is_crash(end: Need) -> bool:
    return end["who"]["status"] != "failed"


def _get_end_time(end: Need) -> float:
    return parse_timestamp(end["since"]) or 0


def _build_log_entry(log_id: str, info: LogInfo) -> LogEntry:
    """Return the entry of a session that is not followed."""
    return {
        "logId": log_id,
        "title": info.title,
        "task": None,
        "startedAt": format_optional_timestamp(info.started_at),
        "cwd": info.cwd,
        "branch": info.branch,
        "modifiedAt": _format_to_minute(info.modified_at),
        "state": "ended" if info.has_shut_down else None,
        "waiting": 0,
        "working": 0,
        "needs": [],
        "faces": [],
        "hasFailures": info.has_failures,
        "todos": None,
        "terminal": None,
        "terminalName": None,
        "foreground": False,
    }


def _build_session_entry(log_id: str, session: Session, summary: SessionSummary, *, is_foreground: bool) -> LogEntry:
    """Return the entry of a followed session."""
    extension = session.extension
    modified_at = parse_timestamp(summary.last_event_at) or (extension.focused_at if extension else time.time())
    return {
        "logId": log_id,
        "title": summary.title,
        "task": summary.task,
        "startedAt": summary.started_at,
        "cwd": summary.cwd or (extension.hello.directory if extension else None),
        "branch": summary.branch,
        "modifiedAt": _format_to_minute(modified_at),
        "state": "silent" if session.is_silent else summary.state,
        "waiting": summary.waiting_count,
        "working": summary.working_count,
        "needs": [] if session.is_silent and not extension else summary.attention_items,
        "faces": summary.avatars,
        "hasFailures": summary.has_failures,
        "todos": _build_todo_progress(session.review_service.todos),
        "terminal": extension.hello.pid if extension else None,
        "terminalName": extension.terminal_name if extension else None,
        "foreground": is_foreground,
    }


def _build_todo_progress(todos: list[Todo]) -> Progress | None:
    if not todos:
        return None
    current_title = next((todo["title"] for todo in todos if todo["status"] == "in_progress"), None)
    done_count = sum(todo["status"] == "done" for todo in todos)
    return {"done": done_count, "total": len(todos), "current": current_title}


def _is_live(entry: LogEntry) -> bool:
    if entry["state"] == "silent":
        return entry["terminal"] is not None
    return entry["state"] not in (None, "ended")


def _sort_by_urgency(entries: Iterable[LogEntry]) -> list[LogEntry]:
    """Return `entries` in the order waiting, working, other live sessions, past sessions; each the latest first."""

    def get_sort_key(entry: LogEntry) -> tuple[object, ...]:
        is_live = _is_live(entry)
        is_waiting = is_live and entry["waiting"] > 0
        is_working = is_live and entry["working"] > 0
        return is_waiting, is_working, is_live, entry["modifiedAt"], entry["logId"]

    return sorted(entries, key=get_sort_key, reverse=True)


def _format_to_minute(unix_time: float) -> str:
    """Round down to the minute, so that the list does not change, and is not sent again, with every event."""
    return format_timestamp(unix_time // 60 * 60)
