"""Answers a viewer's requests about a session's past. Files are read in a thread, so that no card is delayed."""

import asyncio
import os
from collections.abc import Callable
from itertools import dropwhile

from avatar_bridge.common.containers import insert_bounded
from avatar_bridge.common.errors import BridgeError
from avatar_bridge.copilot.logs import LogRewrittenError
from avatar_bridge.copilot.todos import parse_checklist, read_plan, read_todos
from avatar_bridge.engine.stage import Stage
from avatar_bridge.review.overview import build_overview_view
from avatar_bridge.review.pagination import TranscriptRange, build_fallback_transcript, build_transcript_page
from avatar_bridge.review.reader import AvailableEvents, TranscriptReader
from avatar_bridge.review.report import render_report
from avatar_bridge.schema.review import DiffView, OverviewView, Todo, TranscriptView, WholeCall
from avatar_bridge.sources.base import Source

UNKNOWN_RUN_MESSAGE = "there is no such run in this session"
_MAX_CACHED_READERS = 4
_MAX_READ_ATTEMPTS = 3
_DIFFS_PER_PAGE = 20
_TIMESTAMP_TOLERANCE_SECONDS = 0.0005  # for rounding errors


class ReviewService:
    """Reads transcripts, diffs and reports for `stage`, whose events came from `source`.

    The methods that take an `instance_id` raise BridgeError if there is no such run, or its log cannot be read.
    """

    def __init__(self, stage: Stage, source: Source) -> None:
        self.todos: list[Todo] = []
        self._stage = stage
        self._source = source
        self._readers: dict[str, TranscriptReader] = {}  # by instance id
        self._transcript_version = _generate_transcript_version()
        self._reader_lock = asyncio.Lock()
        self._todo_call_count = -1  # the number of todo tool calls when `todos` was read
        self._database_todos: list[Todo] = []
        # A replay must not use the files beside the log, because they hold the session's final state.
        self._session_directory = source.log.parent if source.log and source.kind in ("live", "log") else None

    @property
    def has_stale_todos(self) -> bool:
        """Whether a tool call may have changed the todos since `read_todos`."""
        return self._todo_call_count != self._stage.queries.todo_state[0]

    def clear_readers(self) -> None:
        """Release the cached transcripts."""
        self._readers = {}

    async def read_transcript(self, instance_id: str, requested_range: TranscriptRange) -> TranscriptView:
        """Return `requested_range` of a run's transcript, or the stage's shorter record if its events are lost."""
        queries = self._stage.queries
        context = queries.get_run_context(instance_id)
        is_live = bool(context and context.is_live)
        has_all_events = bool(self._source.recent_events and self._source.recent_events.is_complete)

        def build_page(reader: TranscriptReader) -> TranscriptView | None:
            reader.transcript.has_start_event |= has_all_events
            if not (reader.has_log or reader.transcript.has_start_event):
                return None
            shift_seconds = self._source.shift_seconds
            return build_transcript_page(
                reader, requested_range, self._transcript_version, is_live=is_live, shift_seconds=shift_seconds
            )

        view = await self._run_with_reader(instance_id, build_page)
        if not view:
            view = await asyncio.to_thread(build_fallback_transcript, queries.get_retained_details(instance_id))
        editors = queries.find_other_editors(instance_id, (file["path"] for file in view["files"]))
        for file in view["files"]:
            file["alsoEditedBy"] = editors.get(file["path"], [])
        for call in view["calls"]:
            if call["activity"] == "delegating" and (target_run := queries.get_run_record(call["label"] or "")):
                call["label"] = target_run.name
        return view

    async def find_reply(self, instance_id: str, prompt_event_id: str) -> str | None:
        """Return the run's first reply after the prompt with `prompt_event_id`, or None if there is none."""

        def find_reply(reader: TranscriptReader) -> str | None:
            prompt_key = hash(prompt_event_id)
            for message in dropwhile(lambda message: message.event_key != prompt_key, reader.transcript.messages):
                if message.kind == "answer":
                    return reader.read_message_text(message.event_key)
            return None

        return await self._run_with_reader(instance_id, find_reply)

    async def read_call(self, instance_id: str, call_number: int) -> WholeCall:
        """Return the arguments and the result of the run's tool call `call_number`."""
        return await self._run_with_reader(instance_id, lambda reader: reader.read_call(call_number))

    async def read_diffs(self, instance_id: str, path: str, first_index: int) -> list[DiffView]:
        """Return one page of the run's edits of `path`, starting at `first_index`."""
        return await self._run_with_reader(
            instance_id, lambda reader: reader.read_diffs(path, max(0, first_index), _DIFFS_PER_PAGE)
        )

    async def read_overview(self, turn_count: int) -> OverviewView:
        """Return the session's plan, its todos and its last `turn_count` turns."""
        await self.read_todos()
        plan = await asyncio.to_thread(read_plan, self._session_directory) if self._session_directory else None
        overview = self._stage.queries.build_overview(max_turns=turn_count)
        return await asyncio.to_thread(build_overview_view, overview, turn_count, plan, self.todos)

    async def render_report(self) -> str:
        """Return the session's report in Markdown."""
        overview = self._stage.queries.build_overview()
        costs = self._stage.queries.compute_costs(overview)
        return await asyncio.to_thread(render_report, self._stage.session(), overview, costs)

    async def read_todos(self) -> None:
        """Update `todos` from the session's database and from its checklist."""
        self._todo_call_count, checklist = self._stage.queries.todo_state
        if self._session_directory:
            database_todos = await asyncio.to_thread(read_todos, self._session_directory)
            if database_todos is not None:
                self._database_todos = database_todos
        self.todos = self._database_todos + parse_checklist(checklist)

    async def _run_with_reader[T](self, instance_id: str, job: Callable[[TranscriptReader], T]) -> T:
        """Call `job` in a thread, with a reader that has read all available events of the run."""
        source = self._source
        if not (context := self._stage.queries.get_run_context(instance_id)):
            raise BridgeError(UNKNOWN_RUN_MESSAGE)

        def update_and_run(reader: TranscriptReader | None, available: AvailableEvents) -> tuple[TranscriptReader, T]:
            for _ in range(_MAX_READ_ATTEMPTS):
                reader = reader or TranscriptReader(context, source.log)
                try:
                    reader.read_new_events(available)
                except LogRewrittenError:
                    reader = None
                    self._transcript_version = _generate_transcript_version()
                else:
                    return reader, job(reader)
            raise BridgeError("the log is being rewritten")

        async with self._reader_lock:
            available = AvailableEvents(source.recent_events.get_complete_lines() if source.recent_events else b"")
            if source.kind in ("replay", "demo"):
                available = available._replace(
                    until_timestamp=context.now - source.shift_seconds + _TIMESTAMP_TOLERANCE_SECONDS
                )
            reader, result = await asyncio.to_thread(update_and_run, self._readers.pop(instance_id, None), available)
            # Without a log, a cached reader would miss the events that leave the buffer between two requests.
            if reader.has_log:
                insert_bounded(self._readers, instance_id, reader, _MAX_CACHED_READERS)
        return result


def _generate_transcript_version() -> str:
    """Return a new value for the JSON field `edition`, which tells the page to discard the messages that it has."""
    return os.urandom(6).hex()
