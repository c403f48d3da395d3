"""The fuzz targets. Each takes arbitrary bytes, and must not raise or log an error."""

import asyncio
import json
import re
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, get_args
from unittest.mock import Mock, patch

import msgspec
from markdown_it import MarkdownIt

from avatar_bridge import BridgeError, Roster, Stage
from avatar_bridge.common.directories import get_runtime_directory
from avatar_bridge.common.files import create_private_directory
from avatar_bridge.copilot.events import ToolCompleted
from avatar_bridge.copilot.requests import build_dialog
from avatar_bridge.copilot.todos import parse_checklist, read_plan, read_todos
from avatar_bridge.review.diffs import build_file_diffs
from avatar_bridge.review.escaping import escape_inline, format_blockquote
from avatar_bridge.review.markdown import parse_escaped_markdown, parse_markdown
from avatar_bridge.review.pagination import TranscriptRange, build_fallback_transcript, build_transcript_page
from avatar_bridge.review.reader import AvailableEvents, TranscriptReader
from avatar_bridge.review.report import render_report
from avatar_bridge.schema.dialogs import FieldValue
from avatar_bridge.server import sidecar
from avatar_bridge.squad import decisions
from avatar_bridge.squad.casting import get_latest_cast, parse_casting
from avatar_bridge.squad.charters import parse_charter
from avatar_bridge.squad.files import TeamFileError
from avatar_bridge.squad.members import join_members
from avatar_bridge.squad.prompts import find_assigned_work_tree, split_prompt
from avatar_bridge.squad.team_file import parse_team_file
from avatar_bridge.storage.database import Store
from avatar_bridge.storage.history import history_queries
from avatar_bridge.storage.history.history_view import build_history_view
from avatar_bridge.storage.history.history_writer import save_session
from tests.support import builders
from tests.support.builders import encode_log
from tests.support.engine import SAMPLE_ROSTER, PatchChecker, decode_events
from tests.support.environment import REPOSITORY
from tests.support.fuzz import seeds

TEAM_ROWS = parse_team_file((REPOSITORY / "squad/team.md").read_text(encoding="utf-8")).rows
_SCRATCH = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
SCRATCH_DIRECTORY = Path(_SCRATCH.name)
# Text that GitHub would turn into a mention or a link.
AUTOLINK_PATTERN = re.compile(r"@|://|www\.|#\d|h\.com")
INERT_TOKENS = {"text", "code_inline", "paragraph", "bullet_list", "list_item", "blockquote", "inline"}


def render_views(stage):
    """Build every view of `stage`."""
    PatchChecker(stage).apply_changes()
    stage.timeline()
    for card in stage.cards("instance"):
        stage.details(card["instanceId"])


def fuzz_decoder(data):
    render_views(build_stage_from_log(data))


def fuzz_team(data):
    text = data.decode(errors="replace")
    with suppress(TeamFileError):
        parse_charter(text)
    with suppress(TeamFileError):
        parsed = parse_team_file(text)
        render_views(Stage(Roster(join_members(parsed.rows, {}, (), get_latest_cast([])), team_name=parsed.team_name)))


def fuzz_casting(data):
    with suppress(TeamFileError):
        parsed = parse_casting(data.decode(errors="replace"))
        render_views(Stage(Roster(join_members(TEAM_ROWS, {}, parsed.entries, get_latest_cast(parsed.snapshots)))))


def build_stage_from_log(data):
    stage = Stage(SAMPLE_ROSTER)
    stage.apply(decode_events(data))
    return stage


def fuzz_link(data):
    """Treat the first line as the hello, and the rest as events. Any proof is accepted, so that they are reached."""
    hello_line, _, rest = data.partition(b"\n")
    try:
        hello = dict(json.loads(hello_line.decode(errors="replace")))
    except ValueError, TypeError, RecursionError:
        data = b"?" + data
    else:
        for key in ("folder", "log", "copilotHome"):  # so that nothing outside the scratch directory is read
            if (path := hello.get(key)) and isinstance(path, str):
                hello[key] = f"{SCRATCH_DIRECTORY}/_{path.replace('..', '')}"
        data = json.dumps(hello).encode() + b"\n" + rest

    async def serve_connection():
        server, reader = sidecar.Sidecar(0, 0), asyncio.StreamReader()
        reader.feed_data(b'{"nonce": "n"}\n' + data)
        reader.feed_eof()
        with server._page_listener, server._link_listener:
            await server._handle_connection(reader, Mock(is_closing=lambda: False))
            msgspec.json.encode(server._hub.session_list.list_live_sessions())

    create_private_directory(get_runtime_directory())
    with patch.object(sidecar, "compute_proof", return_value=""):
        asyncio.run(serve_connection())


def fuzz_review(data):
    log_path = SCRATCH_DIRECTORY / "events.jsonl"
    log_path.write_bytes(data)
    stage = build_stage_from_log(data)
    overview = stage.queries.build_overview()
    render_report(stage.session(), overview, stage.queries.compute_costs(overview)).encode()
    for instance_id in ["", *(card["instanceId"] for card in stage.cards("instance"))]:
        reader = TranscriptReader(stage.queries.get_run_context(instance_id), log_path)
        reader.read_new_events(AvailableEvents())
        view = build_transcript_page(reader, TranscriptRange(), "", is_live=False, shift_seconds=0)
        calls = [reader.read_call(call["number"]) for call in view["calls"]]
        changes = [reader.read_diffs(entry["path"], 0, 20) for entry in view["files"]]
        msgspec.json.encode(
            [view, calls, changes, build_fallback_transcript(stage.queries.get_retained_details(instance_id))]
        )


def fuzz_diffs(data):
    """Treat `data` as an edit's old text and new text, separated by NUL."""
    old_text, _, text = data.decode(errors="replace").partition("\0")
    completion = ToolCompleted.Data(
        result=decode_events(encode_log(builders.make_file_edit("a", "t", "x.py", text)))[1].data.result
    )
    msgspec.json.encode(
        [tuple(diff) for diff in build_file_diffs(None, {"input": old_text + text}, completion, "/work")]
    )
    msgspec.json.encode(
        [tuple(diff) for diff in build_file_diffs("y.py", {"old_str": old_text, "new_str": text}, completion, "/work")]
    )


def fuzz_markdown(data):
    """Check that escaped text renders as plain text."""
    msgspec.json.encode(parse_markdown(text := data.decode(errors="replace")))
    for escaped in (escape_inline(text), "\n".join(format_blockquote(text))):
        for token in (
            part for block in MarkdownIt().enable("table").parse(escaped) for part in block.children or [block]
        ):
            assert token.type.removesuffix("_open").removesuffix("_close") in INERT_TOKENS, escaped
            assert token.type != "text" or not AUTOLINK_PATTERN.search(token.content), escaped


def fuzz_todos(data):
    (SCRATCH_DIRECTORY / "session.db").write_bytes(data)
    (SCRATCH_DIRECTORY / "plan.md").write_bytes(data)
    msgspec.json.encode([read_todos(SCRATCH_DIRECTORY), parse_checklist(read_plan(SCRATCH_DIRECTORY))])


def fuzz_prompts(data):
    assert "".join(split_prompt(text := data.decode(errors="replace"))) == text
    assert (find_assigned_work_tree(text) or "") in text


def fuzz_decisions(data):
    """Treat the first line as a path, and the rest as its content."""
    path, _, text = data.decode(errors="replace").partition("\n")
    extracted = [
        *decisions.extract_decisions_from_command(f"{path}\n{text}"),
        *decisions.extract_decisions_from_edits({path: text}),
    ]
    for tool in ("squad_decide", "squad_state_write"):
        extracted += decisions.extract_decisions_from_tool_call(tool, {"key": path, "content": text})
    assert all(decision.key for decision in extracted)


def fuzz_dialogs(data):
    """Each line is a request, with the `values` of an answer to it."""
    for line in data.splitlines():
        try:
            request = msgspec.json.decode(line)
            event_type = request["type"]
            request_data = dict(request["data"])
            values = msgspec.convert(request["values"], dict[str, FieldValue])
        except ValueError, TypeError, KeyError:
            continue
        with suppress(BridgeError):
            dialog = build_dialog(event_type, request_data, "/work", has_approver=True)
            msgspec.json.encode(dialog.build_view("r", parse_escaped_markdown))
            for choice in dialog.choices:
                with suppress(BridgeError):
                    msgspec.json.encode(dialog.build_response(choice, values))


@cache
def open_store():
    return Store(SCRATCH_DIRECTORY / "history.sqlite3")


def fuzz_history(data):
    """Save half of the log, and then all of it twice. Each grouping must sum to one total, unchanged by the repeat."""
    with open_store().write_transaction() as db:
        no_filter, totals = history_queries.HistoryFilter(), []
        for content in (data[: len(data) // 2], data, data):
            for record in build_stage_from_log(content).queries.build_session_records("unnamed"):
                save_session(db, record, SCRATCH_DIRECTORY / "events.jsonl")
            totals.append(history_queries.sum_rows(history_queries.query_agents(db, no_filter))["tokens"])
        for grouping in get_args(history_queries.Grouping):
            assert (
                history_queries.sum_rows(history_queries.query_groups(db, no_filter, grouping))["tokens"] == totals[-1]
            ), grouping
        assert totals[1] == totals[2]
        for selection in (no_filter, history_queries.HistoryFilter(paths=["x.py"], search="a")):
            msgspec.json.encode(
                [
                    history_queries.query_runs(db, selection),
                    *(build_history_view(db, selection, grouping) for grouping in ("agent", "model")),
                ]
            )
        db.rollback()


class FuzzTarget(NamedTuple):
    """A function to fuzz, and its initial inputs."""

    check_input: Callable[[bytes], None]
    seeds: Iterable[bytes | str]
    is_json_lines: bool = False

    def list_seeds(self):
        """Return the initial inputs as bytes."""
        return [seed if isinstance(seed, bytes) else seed.encode() for seed in self.seeds]


TARGETS = {
    "decoder": FuzzTarget(fuzz_decoder, list(seeds.generate_case_logs())),
    "team": FuzzTarget(fuzz_team, seeds.list_case_files(is_team_file=True)),
    "casting": FuzzTarget(fuzz_casting, seeds.list_case_files(is_team_file=False)),
    "link": FuzzTarget(fuzz_link, list(seeds.generate_link_streams()), is_json_lines=True),
    "review": FuzzTarget(fuzz_review, list(seeds.generate_work_logs()), is_json_lines=True),
    "diffs": FuzzTarget(fuzz_diffs, seeds.DIFFS),
    "markdown": FuzzTarget(fuzz_markdown, seeds.MARKDOWN),
    "todos": FuzzTarget(fuzz_todos, seeds.create_todo_files()),
    "prompts": FuzzTarget(fuzz_prompts, seeds.PROMPTS),
    "decisions": FuzzTarget(fuzz_decisions, seeds.DECISIONS),
    "dialogs": FuzzTarget(fuzz_dialogs, list(seeds.generate_requests()), is_json_lines=True),
    "history": FuzzTarget(fuzz_history, list(seeds.generate_work_logs()), is_json_lines=True),
}
