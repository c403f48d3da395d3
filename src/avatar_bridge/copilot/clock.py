"""A session's time, derived from the timestamps of its events, without the implausible ones."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from operator import attrgetter

from avatar_bridge.copilot.events import (
    Event,
    RequestClosed,
    SessionResumed,
    SessionShutDown,
    SessionStarted,
    UserMessage,
)

_MIN_TIMESTAMP = 1_577_836_800  # the year 2020
_MAX_TIMESTAMP = 4_102_444_800  # the year 2100
_DAY_SECONDS = 86400
_YEAR_SECONDS = 366 * _DAY_SECONDS
_USER_EVENT_TYPES = (UserMessage, RequestClosed, SessionStarted, SessionResumed, SessionShutDown)
_get_event_datetime = attrgetter("timestamp")


class TimestampReader:
    """Tracks `now`, in seconds since 1970, or 0 while it is unknown. It goes back if the system clock was set back."""

    __slots__ = ("_is_confirmed", "_outlier_timestamp", "now")

    def __init__(self) -> None:
        self.now = 0.0
        self._outlier_timestamp = 0.0  # the previous timestamp, if it was more than a day from `now`
        self._is_confirmed = False  # two consecutive events were within a day of each other

    def read_times(self, events: Sequence[Event]) -> list[float]:
        """Return the result of `read_time` for each of `events`. This is faster if all are within one day."""
        with suppress(TypeError, ValueError):  # an event has no timestamp, or `events` is empty
            timestamps = list(map(datetime.timestamp, map(_get_event_datetime, events)))
            span_seconds = max(max(timestamps), self.now) - min(min(timestamps), self.now)
            if self.now and span_seconds < _DAY_SECONDS:
                self.now = timestamps[-1]
                self._outlier_timestamp = 0.0
                self._is_confirmed = True
                return timestamps
        return list(map(self.read_time, events))

    def read_time(self, event: Event) -> float:
        """Advance to `event` and return `now`. A jump of over a day is accepted only when the next event confirms it.

        A user may return after any pause, so an event that the user causes may jump forward by up to a year.
        """
        if event.timestamp:
            timestamp = event.timestamp.timestamp()
            jump_seconds = timestamp - self.now
            is_within_day = -_DAY_SECONDS < jump_seconds < _DAY_SECONDS
            if self.now and (
                is_within_day or (0 < jump_seconds < _YEAR_SECONDS and isinstance(event, _USER_EVENT_TYPES))
            ):
                self.now = timestamp
                self._outlier_timestamp = 0.0
                self._is_confirmed = is_within_day
            elif _MIN_TIMESTAMP < timestamp < _MAX_TIMESTAMP:
                if not self._is_confirmed or abs(timestamp - self._outlier_timestamp) < _DAY_SECONDS:
                    self.now = timestamp
                self._outlier_timestamp = timestamp
        return self.now
