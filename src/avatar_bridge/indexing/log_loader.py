"""Loading a complete log into a `Stage`."""

from collections.abc import Callable
from pathlib import Path

from avatar_bridge.copilot.locks import is_session_in_use
from avatar_bridge.copilot.logs import get_last_resume_time, read_batches
from avatar_bridge.copilot.working_directory import WorkingDirectoryTracker
from avatar_bridge.copilot.workspace import read_title_event
from avatar_bridge.engine.stage import Stage
from avatar_bridge.indexing.run_naming import RunNamer
from avatar_bridge.squad.reader import Team


def load_stage(
    log: Path,
    tracker: WorkingDirectoryTracker,
    get_team: Callable[[Path], Team],
    on_read: Callable[[int], None] = lambda _: None,
    *,
    run_namer: RunNamer,
) -> Stage:
    """Return the stage after the last event of `log`. Raises BridgeError.

    `tracker` follows the working directory, and `get_team` returns a directory's team. `on_read` is called with the
    number of bytes read so far.
    """
    directory = tracker.directory
    stage = Stage(get_team(directory).build_naming_roster() if directory else None)
    resumed_at = 0.0

    def name_unlisted_runs() -> None:
        if directory:
            run_namer.name_runs(stage, get_team(directory), directory, tracker.get_revisions())

    for events, read_byte_count in read_batches(log):
        for directory_events in tracker.split_by_directory(events):
            if tracker.directory and tracker.directory != directory:
                name_unlisted_runs()
                directory = tracker.directory
                stage.reducer.move_to_project(get_team(directory).build_naming_roster())
            stage.apply(directory_events)
        resumed_at = get_last_resume_time(events) or resumed_at
        on_read(read_byte_count)
    name_unlisted_runs()
    stage.apply([read_title_event(log)])
    if is_session_in_use(log.parent, resumed_at) is False:
        stage.reducer.end_session()
    return stage
