"""What has changed since the views last read the state."""

from collections.abc import Collection
from dataclasses import dataclass, field

from avatar_bridge.engine.state.run import Run


@dataclass(slots=True)
class ChangeSet:
    """Dirty marks. The reducer sets them, and `CardIndex` and `SessionQueries` clear them. The dicts are ordered sets.

    The reducer's loop holds a reference to `dirty_runs`, so clear that dict in place.
    """

    dirty_runs: dict[Run, None] = field(default_factory=dict)  # their cards may differ
    runs_to_record: dict[Run, None] = field(default_factory=dict)  # more than a counter has changed
    has_renamed_runs: bool = False
    has_new_directory: bool = False  # the working directory has changed, and with it every relative path

    def mark_changed(self, runs: Collection[Run]) -> None:
        """Mark both the cards and the records of `runs` as outdated."""
        self.dirty_runs.update(dict.fromkeys(runs))
        self.runs_to_record.update(dict.fromkeys(runs))

    def drain_runs_to_record(self) -> list[Run]:
        """Return `runs_to_record`, and clear it."""
        runs = list(self.runs_to_record)
        self.runs_to_record.clear()
        return runs
