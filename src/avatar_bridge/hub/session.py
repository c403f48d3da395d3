"""One session: reads the items of its source, and applies their events to its stage.

It delegates its project to `ProjectBinding`, its warnings to `Notices` and its viewers to `SessionPublisher`.
"""

import asyncio
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress
from typing import NamedTuple

from avatar_bridge.common.ids import AgentId
from avatar_bridge.copilot.events import Event, RunStarted, UserMessage, has_unanswered_permission
from avatar_bridge.copilot.working_directory import WorkingDirectoryTracker
from avatar_bridge.engine.stage import Stage
from avatar_bridge.engine.views.run_records import RunRecord
from avatar_bridge.hub.broadcaster import Subscriber
from avatar_bridge.hub.notices import Notices, NoticeTopic
from avatar_bridge.hub.project_binding import ProjectBinding
from avatar_bridge.hub.projects import Project, ProjectRegistry
from avatar_bridge.hub.publisher import SessionPublisher
from avatar_bridge.hub.review_service import ReviewService
from avatar_bridge.schema.cards import Timeline
from avatar_bridge.schema.session import create_source_state
from avatar_bridge.sources.base import (
    Liveness,
    LivenessState,
    Loading,
    PlaybackChanged,
    PreviewComplete,
    Reset,
    Source,
    SourceItem,
    SourceProblem,
    StoredInfoLoader,
)
from avatar_bridge.sources.extension import ExtensionSource
from avatar_bridge.squad.roster import Roster
from avatar_bridge.storage.history.logs import StoredSessionInfo

logger = logging.getLogger(__name__)

_MAX_IMMEDIATE_EVENTS = 16  # a larger batch is part of a burst, whose changes are published together
_LOAD_TIMEOUT_SECONDS = 0.3
_AUTOMATIC_DENIAL_DELAY_SECONDS = 0.15
_SOURCE_FAILED_NOTICE = "This session could not be followed any further. The sidecar's log says why."


class SessionChange(NamedTuple):
    """Tells a `SessionObserver` that `session` may have changed. The new state is in `session.stage.queries`."""

    session: Session
    runs: Sequence[RunRecord] = ()  # those that started, ended or received a prompt since the previous change
    is_closing: bool = False  # the stage is about to be discarded, so this is the last chance to read it


# Called on the event loop after every publication of a loaded session, so it must return quickly and not raise.
SessionObserver = Callable[[SessionChange], None]


class Session:
    """A Copilot session that the hub follows. `log_id` is None for one that is not in the session list.

    `directory_tracker` determines its project. Without one, `roster` names its runs.
    `has_session_list` and `has_history` tell the page whether the server offers the session list and the history.
    """

    def __init__(
        self,
        log_id: str | None,
        directory_tracker: WorkingDirectoryTracker | None,
        roster: Roster | None = None,
        *,
        projects: ProjectRegistry,
        on_change: SessionObserver,
        load_stored_info: StoredInfoLoader,
        has_session_list: bool = False,
        has_history: bool = False,
    ) -> None:
        self.log_id = log_id
        self.source = Source()
        self.source_state = create_source_state(
            "live", log_id, has_session_list=has_session_list, has_history=has_history
        )
        self.stage = Stage(roster)
        self.review_service = ReviewService(self.stage, self.source)
        self.preview_timeline: Timeline | None = None  # of a replay's entire recording
        self.is_silent = False  # see `Liveness`
        self.was_seen_running = False  # Copilot was alive at some time while this process followed the session
        self._on_change = on_change
        self._load_stored_info = load_stored_info
        self._stored_info = StoredSessionInfo()
        self._loaded = asyncio.Event()
        self._source_task: asyncio.Task[None] | None = None
        self._publisher = SessionPublisher(self, self._notify_observer)
        self._notices = Notices(self._publish_notices)
        self._binding = ProjectBinding(
            projects,
            directory_tracker,
            self._notices,
            get_stage=lambda: self.stage,
            on_roster_change=self._publisher.publish_changes,
        )

    @property
    def project(self) -> Project | None:
        """The project of its working directory, or None if that is unknown."""
        return self._binding.project

    @property
    def extension(self) -> ExtensionSource | None:
        """The connected extension, or None if the events come from another source."""
        return self.source if isinstance(self.source, ExtensionSource) else None

    @property
    def is_loading(self) -> bool:
        """Whether past events are still being applied."""
        return not self._loaded.is_set()

    @property
    def is_inactive(self) -> bool:
        """Whether the session has ended or is silent."""
        return self.is_silent or self.stage.queries.has_ended

    @property
    def is_directory_missing(self) -> bool:
        """Whether the session was loaded from a log, and has no project directory on this machine."""
        if self.source.kind != "log" or self.is_loading:
            return False
        return not (self.project and os.path.isdir(self.project.directory))

    @property
    def has_log_file(self) -> bool:
        """Whether the log is on disk. The store keeps a session's text only while it is."""
        return self.source.log is not None and os.path.isfile(self.source.log)

    @property
    def has_viewers(self) -> bool:
        """Whether any viewer is subscribed."""
        return self._publisher.has_viewers

    def attach_source(
        self, source: Source, directory_tracker: WorkingDirectoryTracker | None = None
    ) -> asyncio.Task[None]:
        """Discard the current state, and read `source`. Return a task that ends when `source` ends or is replaced."""
        if self._source_task:
            self._source_task.cancel()
        if directory_tracker:
            self._binding.directory_tracker = directory_tracker
        self._reset_state(source)
        self.was_seen_running |= self.extension is not None
        self.source_state.update({"source": source.kind, "canAct": self.extension is not None})
        self.set_notices("source", [])
        source.set_has_viewers(self.has_viewers)
        self._source_task = asyncio.create_task(self._read_source(source))
        return self._source_task

    def close(self) -> None:
        """Publish the final state, stop reading the source, and release the project."""
        self._publish_final_state()
        if self._source_task:
            self._source_task.cancel()
        self._binding.release_project()

    async def wait_until_loaded(self, timeout_seconds: float = _LOAD_TIMEOUT_SECONDS) -> None:
        """Wait until loading has finished, or `timeout_seconds` have passed."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._loaded.wait(), timeout_seconds)

    async def has_member(self, agent_id: AgentId) -> bool:
        """Return whether `agent_id` is in the project's team, after a short wait for loading to finish."""
        await self.wait_until_loaded()
        return self.project is not None and self.project.team.has_member(agent_id)

    def subscribe(self, viewer: Subscriber) -> None:
        """Send `viewer` a snapshot now, and patches from then on."""
        self._publisher.subscribe(viewer)
        self.source.set_has_viewers(True)

    def unsubscribe(self, viewer: Subscriber) -> None:
        """Stop sending patches to `viewer`."""
        self._publisher.unsubscribe(viewer)
        self.source.set_has_viewers(self.has_viewers)
        if not self.has_viewers:
            self.review_service.clear_readers()

    def set_notices(self, topic: NoticeTopic, notices: list[str]) -> None:
        """Replace the warnings of `topic` that the page shows with `notices`."""
        self._notices.set_topic(topic, notices)

    async def _read_source(self, source: Source) -> None:
        try:
            async with aclosing(source.read_items()) as items:
                await self._load_initial_project(source)
                async for item in items:
                    if isinstance(item, list):
                        await self._apply_events(item)
                    else:
                        await self._handle_control_item(item)
                    if self.review_service.has_stale_todos and not self.is_loading:
                        await self.review_service.read_todos()
                        self._on_change(SessionChange(self))
        except Exception:  # an error in one session must not affect the others
            logger.exception("session.failed")
            self.set_notices("source", [_SOURCE_FAILED_NOTICE])
            self._set_loading_progress(None)

    async def _load_initial_project(self, source: Source) -> None:
        if source.log and not self.extension:
            self._stored_info = await self._load_stored_info(source.log)
        else:
            self._stored_info = StoredSessionInfo()
        if tracker := self._binding.directory_tracker:
            tracker.fallback_directory = self._stored_info.project
        await self._binding.load_project(is_loading=self.is_loading)

    async def _apply_events(self, events: list[Event]) -> None:
        """Apply `events`. Publish a small batch at once, and the batches of a burst together."""
        is_loading = self.is_loading
        may_be_denied = not is_loading and has_unanswered_permission(events)
        if may_be_denied:
            # Copilot denies some permissions by itself within milliseconds. That answer is then in the next batch,
            # which is applied before anything is published, so "Needs you" does not flash.
            await asyncio.sleep(_AUTOMATIC_DENIAL_DELAY_SECONDS)
        tracker = self._binding.directory_tracker
        segments = tracker.split_by_directory(events) if tracker else [events]
        for segment in segments:
            await self._binding.load_project(is_loading=is_loading)
            self.stage.apply(segment)
            if not is_loading and any(isinstance(event, RunStarted | UserMessage) for event in segment):
                await self._binding.name_unlisted_runs(is_loading=False)
        if is_loading or may_be_denied or len(events) > _MAX_IMMEDIATE_EVENTS:
            self._publisher.schedule_publish()
        else:
            self._publisher.publish_changes()
        await asyncio.sleep(0)  # yield to the event loop, so that loading a large log does not block other sessions

    async def _handle_control_item(self, item: SourceItem) -> None:
        match item:
            case Reset():
                self._reset_state(self.source)
            case PreviewComplete():
                self.preview_timeline = self.stage.queries.build_timeline_delta("")
            case Loading(progress):
                if progress is None and self.is_loading:
                    await self._binding.name_unlisted_runs(is_loading=True)
                self._set_loading_progress(progress)
            case SourceProblem(text):
                self.set_notices("source", [text] if text else [])
            case PlaybackChanged(playback):
                self.source_state["playback"] = playback.copy()
                self._publisher.schedule_publish()
            case Liveness(state):
                self._apply_liveness(state)

    def _apply_liveness(self, state: LivenessState) -> None:
        if state == "exited":
            self.stage.reducer.end_session()
        else:
            self.stage.reducer.end_if_last_event_is_at(self._stored_info.ended_at)
        summary = self.stage.queries.build_summary()
        has_ended = summary.state == "ended"
        self.was_seen_running |= state == "live" and not has_ended
        self.is_silent = state == "silent" and not has_ended
        self.source_state["silentSince"] = summary.last_event_at if self.is_silent else None
        if not self._publisher.is_scheduled:
            self._publisher.publish_changes()

    def _reset_state(self, source: Source) -> None:
        """Replace the stage with an empty one, which is loading from `source`."""
        self._publish_final_state()
        self.source = source
        self.stage = Stage(self.stage.queries.roster)
        self.review_service = ReviewService(self.stage, source)
        self.is_silent = False
        self.source_state["silentSince"] = None
        if tracker := self._binding.directory_tracker:
            tracker.reset()
        self._set_loading_progress(0.0)

    def _set_loading_progress(self, progress: float | None) -> None:
        """Publish `progress`, from 0 to 1. None ends loading."""
        self.source_state["loading"] = None if progress is None else round(progress, 2)
        if progress is not None:
            self._loaded.clear()
            self._publisher.schedule_publish()
        elif self.is_loading:
            self._loaded.set()
            self._publisher.publish_snapshots()

    def _publish_notices(self, notices: list[str]) -> None:
        self.source_state["notices"] = notices
        self._publisher.schedule_publish()

    def _publish_final_state(self) -> None:
        self._publisher.publish_changes()
        self._notify_observer(is_closing=True)

    def _notify_observer(self, *, is_closing: bool = False) -> None:
        if not self.is_loading:
            self._on_change(SessionChange(self, self.stage.queries.drain_run_records(), is_closing))
