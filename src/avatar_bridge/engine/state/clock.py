"""The position of the reducer in a session's events."""

from dataclasses import dataclass, field

from avatar_bridge.copilot.clock import TimestampReader
from avatar_bridge.engine.state.run import Period

_OUT_OF_ORDER_TOLERANCE_SECONDS = 2  # the events of parallel runs can be slightly out of order
_MIN_OUTLIER_SECONDS = 300


@dataclass(slots=True)
class EventClock:
    """The timestamp and index of the current event. For speed, the reducer's loop advances the first three itself."""

    now: float = 0.0
    previous_timestamp: float = 0.0
    event_index: int = 0
    resumed_at: float = 0.0  # the latest resume in a new Copilot process
    resumed_index: int = 0
    backward_step: Period | None = None  # from the old to the new timestamp, if the current event set the clock back
    timestamp_reader: TimestampReader = field(default_factory=TimestampReader)

    def mark_resumed(self) -> None:
        """Record that the current event resumed the session in a new Copilot process."""
        self.resumed_at = self.now
        self.resumed_index = self.event_index

    def repeat_timestamp(self) -> None:
        """Make the current event the previous one, for a change of state that has no event."""
        self.previous_timestamp = self.now

    def detect_step(self, next_timestamp: float) -> Period | None:
        """Return the step of the system clock that `next_timestamp` reveals, from the old to the new time, or None.

        A large backward step that the next event reverses was one wrong timestamp: its inverse is then returned.
        """
        if step := self.backward_step:
            self.backward_step = None
            if _is_step_reversed(step, next_timestamp):
                return Period(step.end, step.start)
        is_earlier = 0 < next_timestamp < self.now - _OUT_OF_ORDER_TOLERANCE_SECONDS
        if is_earlier and not _is_step_reversed(Period(self.previous_timestamp, self.now), next_timestamp):
            self.backward_step = Period(self.now, next_timestamp)
        return self.backward_step


def _is_step_reversed(step: Period, timestamp: float) -> bool:
    """Return whether `step` is large and `timestamp` is near its start again."""
    step_seconds = abs(step.end - step.start)
    max_distance_seconds = min(step_seconds / 2, _MIN_OUTLIER_SECONDS)
    return step_seconds > _MIN_OUTLIER_SECONDS and abs(timestamp - step.start) < max_distance_seconds
