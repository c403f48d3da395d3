"""Determines the failure mark of a past session, which the hub does not follow.

The engine alone decides what a failure is (`SessionSummary.has_failures`), so the mark equals the one that the session
has when it is opened. A byte search only skips the logs in which the engine cannot find one.
"""

import re
import time
from collections.abc import Iterator
from pathlib import Path

from avatar_bridge.common.errors import FileError
from avatar_bridge.copilot.decoder import Decoder
from avatar_bridge.copilot.events import HostChecked, RunFailed, SessionError
from avatar_bridge.copilot.locks import is_session_in_use
from avatar_bridge.copilot.logs import LogReader, LogRewrittenError, get_last_resume_time
from avatar_bridge.engine.stage import Stage

# Apart from a crash, a run can fail only after an event of one of these types, or after an unsuccessful tool call.
_FAILURE_EVENT_TYPES = (RunFailed, SessionError, HostChecked)
_FAILURE_TAGS = tuple(f'{event_type.__struct_config__.tag}"'.encode() for event_type in _FAILURE_EVENT_TYPES)
_UNSUCCESSFUL_CALL = re.compile(rb'success"\s*:\s*[^\st]')
_CHUNK_OVERLAP_BYTES = 64
# The engine holds the GIL. This pause after each chunk lets the event loop publish cards without waiting for it.
_PAUSE_SECONDS = 0.004


def has_failures(log: Path, ended_at: float | None = None) -> bool:
    """Return whether the session of `log` had a failed run or crashed. Return False if `log` cannot be read.

    `ended_at` is that of the session's `StoredSessionInfo`. This function blocks, so call it in a thread.
    """
    may_have_crashed = ended_at is not None or is_session_in_use(log.parent) is False
    try:
        if not (may_have_crashed or _contains_failure_pattern(log)):
            return False
        return _load_stage(log, ended_at).queries.build_summary().has_failures
    except FileError, LogRewrittenError:
        return False


def _contains_failure_pattern(log: Path) -> bool:
    window = b""
    for chunk in _read_chunks(log):
        window = window[-_CHUNK_OVERLAP_BYTES:] + chunk
        if any(tag in window for tag in _FAILURE_TAGS) or _UNSUCCESSFUL_CALL.search(window):
            return True
    return False


def _load_stage(log: Path, ended_at: float | None) -> Stage:
    """Return the stage of `log`, ended under the same conditions as that of a session with a `LogSource`."""
    stage = Stage()
    decoder = Decoder(quiet=True)
    resumed_at = 0.0
    for chunk in _read_chunks(log):
        events = decoder.feed(chunk)
        stage.apply(events)
        resumed_at = get_last_resume_time(events) or resumed_at
        time.sleep(_PAUSE_SECONDS)
    stage.apply(decoder.finish())
    if is_session_in_use(log.parent, resumed_at) is False:
        stage.reducer.end_session()
    else:
        stage.reducer.end_if_last_event_is_at(ended_at)
    return stage


def _read_chunks(log: Path) -> Iterator[bytes]:
    return iter(LogReader(log).read_bytes, b"")
