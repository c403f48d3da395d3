"""The team of each directory in which a session works, reloaded when its files change."""

import asyncio
import logging
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from avatar_bridge.common.concurrency import AutoResetEvent
from avatar_bridge.common.files import get_file_signature
from avatar_bridge.common.watcher import ALL_ENTRIES, DEFAULT_WATCH_INTERVAL_SECONDS, FileWatcher
from avatar_bridge.common.work_trees import find_work_tree
from avatar_bridge.squad.reader import Team, TeamReader
from avatar_bridge.squad.roster import Roster
from avatar_bridge.storage.agents.agent_store import assign_agent_ids
from avatar_bridge.storage.async_store import STORE_RETRY_DELAY_SECONDS, AsyncStore

logger = logging.getLogger(__name__)

_AGENT_ID_TIMEOUT_SECONDS = 0.15
_DEBOUNCE_SECONDS = 0.05  # an editor or git writes several files
_MAX_POLLED_PATHS_PER_SECOND = 100


class Project:
    """The team of `directory`. It follows the team's files from its creation until `close`."""

    def __init__(self, directory: Path, store: AsyncStore, file_watcher: FileWatcher) -> None:
        self.directory = directory
        self.work_tree = find_work_tree(directory)
        self.team = Team(Roster(), directory)
        self.ready = asyncio.Event()  # set once `team` has been read
        self.listeners: set[Callable[[], None]] = set()  # called when `team` changes
        self._store = store
        self._reader = TeamReader()
        self._roster_from_files: Roster | None = None  # without the agent ids from the store
        self._reload_requested = AutoResetEvent()
        self._task = asyncio.create_task(self._follow_team(file_watcher))

    def reload_team(self) -> None:
        """Have the team read again in the background."""
        self._reload_requested.set()

    def close(self) -> None:
        """Stop following the team's files."""
        self._task.cancel()

    async def _follow_team(self, file_watcher: FileWatcher) -> None:
        while True:
            watched_paths = self.team.watched_paths
            read_states = partial(_read_path_states, list(map(str, watched_paths)))
            interval_seconds = max(DEFAULT_WATCH_INTERVAL_SECONDS, len(watched_paths) / _MAX_POLLED_PATHS_PER_SECOND)
            # The watch starts before the files are read, so that no change in between is missed.
            with file_watcher.watch_state(
                read_states, self._reload_requested, paths=watched_paths, interval_seconds=interval_seconds
            ):
                needs_retry = False
                try:
                    needs_retry = not await self._load_team()
                except Exception:  # one project's malformed files must not affect the other projects
                    logger.exception("team.failed")
                    self._set_team(self.team._replace(problems=(f"the team in {self.directory} could not be read",)))
                if watched_paths == self.team.watched_paths:
                    await self._reload_requested.wait_and_clear(STORE_RETRY_DELAY_SECONDS if needs_retry else None)
                    await asyncio.sleep(_DEBOUNCE_SECONDS)

    async def _load_team(self) -> bool:
        """Read the team, and return whether the store assigned its agent ids."""
        team = await asyncio.to_thread(self._reader.read_team, self.directory)
        is_roster_unchanged = team.roster == self._roster_from_files
        self._roster_from_files = team.roster
        assignment = self._store.run_job(lambda store: assign_agent_ids(store, team))
        await asyncio.wait([assignment], timeout=_AGENT_ID_TIMEOUT_SECONDS)
        if not assignment.done() and not is_roster_unchanged:
            self._set_team(team)  # the store is slow: show the names now, and add the ids later
        roster, store_error = await assignment
        if store_error:
            team = team._replace(problems=(*team.problems, str(store_error)))
            if is_roster_unchanged:
                roster = self.team.roster  # keep the ids from the previous load
        self._set_team(team._replace(roster=roster))
        return not store_error

    def _set_team(self, team: Team) -> None:
        previous = self.team
        self.team = team
        self.ready.set()
        if (team.roster, team.unlisted, team.problems) != (previous.roster, previous.unlisted, previous.problems):
            for listener in list(self.listeners):
                listener()


def _read_path_states(paths: Sequence[str]) -> list[object]:
    return list(map(_read_path_state, paths))


def _read_path_state(path: str) -> object:
    """Return a value that changes when `path` changes in a way that can affect the team."""
    if path.endswith(ALL_ENTRIES):
        return get_file_signature(path.removesuffix(ALL_ENTRIES))
    if path.endswith((".md", ".json")):
        return get_file_signature(path)
    return os.path.isdir(path)  # its entries are ignored, because logs are written there


class ProjectRegistry:
    """Holds one `Project` for each directory, for as long as it has a listener."""

    def __init__(self, store: AsyncStore, file_watcher: FileWatcher) -> None:
        self.store = store
        self._file_watcher = file_watcher
        self._projects_by_directory: dict[Path, Project] = {}

    def acquire(self, directory: Path, listener: Callable[[], None]) -> Project:
        """Return the project of `directory`, and call `listener` whenever its team changes, until `release`."""
        if not (project := self._projects_by_directory.get(directory)):
            project = self._projects_by_directory[directory] = Project(directory, self.store, self._file_watcher)
        project.listeners.add(listener)
        return project

    def release(self, project: Project, listener: Callable[[], None]) -> None:
        """Remove `listener` from `project`, and close the project if that was its last listener."""
        project.listeners.remove(listener)
        if not project.listeners:
            self._projects_by_directory.pop(project.directory).close()

    def reload_teams(self) -> None:
        """Have the team of every project read again in the background."""
        for project in self._projects_by_directory.values():
            project.reload_team()
