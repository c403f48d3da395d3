"""Determines which session a page's URL refers to."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from avatar_bridge.common.work_trees import find_work_tree
from avatar_bridge.hub.session import Session


class SessionSelector(NamedTuple):
    """The URL options that select a session.

    With `log_id`, the viewer stays on that session. With `terminal_pid` or `directory`, it switches to whichever
    session is in use there.
    """

    log_id: str | None = None  # or a unique prefix of it
    terminal_pid: int | None = None
    directory: Path | None = None
    is_replay: bool = False  # replay `log_id`, for this viewer only
    is_home_page: bool = False  # show only the session list


def get_foreground_sessions(sessions: Iterable[Session]) -> dict[int, Session]:
    """Return the session that each terminal shows, by Copilot's process id."""
    connected = [(session.extension, session) for session in sessions if session.extension]
    connected.sort(key=lambda pair: pair[0].focused_at)
    return {extension.hello.pid: session for extension, session in connected}


def find_last_used_session(directory: Path, sessions: Iterable[Session]) -> Session | None:
    """Return the foreground session of the terminal that was last used in the work tree of `directory`.

    An interactive terminal takes precedence over a script's `copilot -p`, and that over an active session without an
    extension. Return None if the work tree has none of these.
    """
    sessions = list(sessions)
    work_tree = find_work_tree(directory)
    foreground_sessions = get_foreground_sessions(sessions).values()

    def get_priority(session: Session) -> tuple[object, ...]:
        focused_at = session.extension.focused_at if session.extension else 0
        is_interactive = session.extension is not None and session.extension.hello.is_interactive
        is_same_directory = session.project and session.project.directory == directory
        return is_interactive, focused_at > 0, is_same_directory, focused_at

    in_work_tree = [session for session in sessions if session.project and session.project.work_tree == work_tree]
    without_extension = [
        session
        for session in in_work_tree
        if session.source.kind == "log" and not (session.is_loading or session.is_inactive)
    ]
    in_foreground = [session for session in in_work_tree if session in foreground_sessions]
    return max(without_extension + in_foreground, key=get_priority, default=None)
