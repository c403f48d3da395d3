"""The JSON types that describe a session's event source. The hub adds them to the engine's `SessionView`."""

from typing import Literal, TypedDict

MIN_PLAYBACK_SPEED = 0.1
MAX_PLAYBACK_SPEED = 1000

SourceKind = Literal["live", "log", "replay", "demo"]


class Playback(TypedDict):
    """The state of a replay. Times are seconds since 1970, on the recording's clock."""

    start: float
    end: float
    position: float
    speed: float
    paused: bool


class SessionSourceState(TypedDict):
    """Where a session's events come from, and what a client can do with the session."""

    source: SourceKind
    canAct: bool  # the extension is connected, so the session accepts commands
    loading: float | None  # the fraction of past events that is loaded, or None once all are
    silentSince: str | None  # the time of the last event, while the session is silent
    notices: list[str]  # warnings for the user
    playback: Playback | None
    logId: str | None
    hasList: bool  # the server has several sessions, and sends `logs`
    hasHistory: bool  # it answers `history`, which the demo does not


def create_source_state(
    source: SourceKind, log_id: str | None = None, *, has_session_list: bool = False, has_history: bool = False
) -> SessionSourceState:
    """Return the initial state of a session whose events come from `source`."""
    return {
        "source": source,
        "canAct": False,
        "loading": None,
        "silentSince": None,
        "notices": [],
        "playback": None,
        "logId": log_id,
        "hasList": has_session_list,
        "hasHistory": has_history,
    }
