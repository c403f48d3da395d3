"""Keeps a session's project and roster in step with its working directory."""

from collections.abc import Callable

from avatar_bridge.copilot.working_directory import WorkingDirectoryTracker
from avatar_bridge.engine.stage import Stage
from avatar_bridge.hub.notices import Notices
from avatar_bridge.hub.projects import Project, ProjectRegistry
from avatar_bridge.hub.run_naming import LiveRunNamer
from avatar_bridge.indexing.run_naming import list_lookup_inputs
from avatar_bridge.squad.roster import Roster

_LIVE_NAMING_TIMEOUT_SECONDS = 0.1
_LOADING_NAMING_TIMEOUT_SECONDS = 2


class ProjectBinding:
    """Binds one session to the project in which it works, and names its runs from that project's team.

    `get_stage` returns the session's current stage, and `on_roster_change` is called after its roster was replaced.
    Without a `directory_tracker` there is no project, and the stage keeps its initial roster.
    """

    def __init__(
        self,
        projects: ProjectRegistry,
        directory_tracker: WorkingDirectoryTracker | None,
        notices: Notices,
        *,
        get_stage: Callable[[], Stage],
        on_roster_change: Callable[[], None],
    ) -> None:
        self.project: Project | None = None
        self.directory_tracker = directory_tracker
        self._projects = projects
        self._notices = notices
        self._get_stage = get_stage
        self._on_roster_change = on_roster_change
        self._run_namer = LiveRunNamer(projects.store, self._update_roster)

    async def load_project(self, *, is_loading: bool) -> None:
        """Switch to the project of the current working directory, and wait until its team has been read."""
        if not (tracker := self.directory_tracker):
            return
        directory = tracker.directory
        self._notices.set_topic("directory", [tracker.warning] if tracker.warning else [])
        if directory != (self.project and self.project.directory):
            await self.name_unlisted_runs(is_loading=is_loading)
            self.release_project()
            self.project = self._projects.acquire(directory, self._handle_team_change) if directory else None
            self._handle_team_change()
        if self.project:
            await self.project.ready.wait()

    def release_project(self) -> None:
        """Stop following the current project, if there is one."""
        self._run_namer.cancel_lookup()
        if self.project:
            self._projects.release(self.project, self._handle_team_change)
            self.project = None

    async def name_unlisted_runs(self, *, is_loading: bool) -> None:
        """Look up the agents that the roster lacks, and wait briefly, so that no card first shows Copilot's label.

        The timeout is longer if the session `is_loading`, because no card is shown then.
        """
        self._start_naming_lookup()
        timeout_seconds = _LOADING_NAMING_TIMEOUT_SECONDS if is_loading else _LIVE_NAMING_TIMEOUT_SECONDS
        await self._run_namer.wait_for_lookup(timeout_seconds=timeout_seconds)

    def _handle_team_change(self) -> None:
        project, stage = self.project, self._get_stage()
        if project and not project.ready.is_set():
            return
        self._notices.set_topic("team", list(project.team.problems) if project else [])
        if not project or project.team.project != stage.queries.roster.project:
            self._run_namer = LiveRunNamer(self._projects.store, self._update_roster)
        elif self.directory_tracker and self.directory_tracker.get_revisions():
            self._run_namer.retain_members(stage, project.team)
        self._update_roster()
        self._start_naming_lookup()

    def _start_naming_lookup(self) -> None:
        if self.project and self.project.ready.is_set() and self.directory_tracker:
            revisions = self.directory_tracker.get_revisions()
            naming_inputs = list_lookup_inputs(self._get_stage())
            self._run_namer.start_lookup(self.project.team, self.project.directory, revisions, naming_inputs)

    def _update_roster(self) -> None:
        stage = self._get_stage()
        roster = self._run_namer.build_roster(self.project.team) if self.project else Roster()
        if roster != stage.queries.roster:
            stage.reducer.move_to_project(roster)
            self._on_roster_change()
