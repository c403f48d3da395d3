"""Time ranges, and the fixed intervals (slots) by which usage is summed."""

from math import inf
from typing import NamedTuple

SLOT_SECONDS = 900  # in every time zone, midnight falls on a multiple of 15 minutes


class TimeRange(NamedTuple):
    """From `since`, inclusive, to `until`, exclusive, in seconds since 1970. The defaults are unbounded."""

    since: float = 0
    until: float = inf

    @property
    def boundaries(self) -> list[float]:
        """Those of `since` and `until` that are set."""
        return [boundary for boundary in self if 0 < boundary < inf]

    def includes_timestamp(self, timestamp: float) -> bool:
        """Return whether `timestamp` is in the range."""
        return self.since <= timestamp < self.until

    def measure_overlap(self, start: float, end: float) -> float:
        """Return how many seconds of the interval from `start` to `end` are in the range."""
        return max(0, min(end, self.until) - max(start, self.since))


def get_slot_start(timestamp: float) -> float:
    """Return the start of the slot that contains `timestamp`."""
    return timestamp // SLOT_SECONDS * SLOT_SECONDS
