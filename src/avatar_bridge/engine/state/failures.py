"""Counts how often a run fails at the same command or edit. A card shows the result in its `trouble` field."""

from dataclasses import dataclass
from typing import Literal

from avatar_bridge.common.containers import insert_bounded

_REPEATED_FAILURE_THRESHOLD = 5
_MAX_SHORT_STREAKS = 256

OperationKind = Literal["command", "edit"]
OperationKey = tuple[OperationKind, int]  # with a hash of the complete command, or of the file's path


@dataclass(slots=True)
class FailureStreak:
    """A command, or an edit of one file, that has failed `count` times without a success."""

    kind: OperationKind
    subject: str  # the command or the path
    count: int = 0
    repeated_at: float = 0  # when `count` reached the threshold
    repeated_index: int = 0


class FailureCounter:
    """The failure streaks of one run."""

    __slots__ = ("_repeated_streaks", "_short_streaks")

    def __init__(self) -> None:
        self._short_streaks: dict[OperationKey, FailureStreak] = {}  # below the threshold
        self._repeated_streaks: dict[OperationKey, FailureStreak] = {}

    def get_latest_repeated(self) -> FailureStreak | None:
        """Return the streak that reached the threshold last, or None if none has."""
        return next(reversed(self._repeated_streaks.values()), None)

    def record_failure(self, key: OperationKey, subject: str, timestamp: float, event_index: int) -> None:
        """Count a failure of the operation `key`, which is displayed as `subject`."""
        streak = self._repeated_streaks.get(key) or self._short_streaks.pop(key, None) or FailureStreak(key[0], subject)
        streak.count += 1
        if streak.count == _REPEATED_FAILURE_THRESHOLD:
            streak.repeated_at = timestamp
            streak.repeated_index = event_index
            self._repeated_streaks[key] = streak
        elif streak.count < _REPEATED_FAILURE_THRESHOLD:
            insert_bounded(self._short_streaks, key, streak, _MAX_SHORT_STREAKS)

    def record_success(self, key: OperationKey) -> None:
        """End the streak of the operation `key`, if it has one."""
        self._short_streaks.pop(key, None)
        self._repeated_streaks.pop(key, None)


def build_command_key(command: str) -> OperationKey:
    """Return the key of `command`, which ignores differences in whitespace."""
    return "command", hash(" ".join(command.split()))
