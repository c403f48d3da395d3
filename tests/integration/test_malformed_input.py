"""Regression tests for malformed inputs. Most were found by `make fuzz`."""

import json
import logging
import sqlite3
from contextlib import closing

import pytest

from avatar_bridge import BridgeError, Stage
from avatar_bridge.copilot.forms import parse_fields, validate_values
from avatar_bridge.copilot.requests import build_dialog
from avatar_bridge.copilot.todos import read_todos
from avatar_bridge.review.reader import AvailableEvents, TranscriptReader
from avatar_bridge.storage.database import Store
from avatar_bridge.storage.history import history_queries, history_writer
from tests.support.builders import (
    encode_log,
    make_call_usage,
    make_event,
    make_prompt,
    make_reply,
    make_run,
    make_run_completed,
    make_session_start,
    make_shutdown,
    make_tool_completed,
    make_tool_started,
)
from tests.support.engine import SAMPLE_ROSTER, build_stage, decode_events
from tests.support.fuzz.targets import TARGETS
from tests.support.in_process_sidecar import run_sidecar

TURN_EVENTS = [
    make_prompt(None, "Dive"),
    make_reply("a", "Ok"),
    make_run_completed("a", totalTokens=500),
    make_shutdown(2000),
]


@pytest.mark.parametrize("hello", [{}, {"log": "log\0"}, {"log": "log", "folder": "\0"}])
async def test_terminal_without_valid_paths_is_rejected(tmp_path, hello):
    async with run_sidecar(tmp_path) as sidecar:
        assert await (await sidecar.connect_link("terminal", sessionId="session", **hello)).receive_message() is None


def test_duplicate_event_id_does_not_hide_the_first_event(tmp_path):
    events = [*make_run("a"), make_tool_started("a", "t", "view"), make_tool_completed("a", "t")]
    path = tmp_path / "events.jsonl"
    path.write_bytes(encode_log(events) + encode_log([make_reply("a", "Ok")], first_index=3))
    reader = TranscriptReader(build_stage(*events).queries.get_run_context("instance-a"), path)
    reader.read_new_events(AvailableEvents())
    assert reader.read_call(1)["output"] == "ok"


@pytest.mark.parametrize("damage", ["invalid UTF-8", "huge row size"])
def test_todos_with_a_corrupt_schema_are_unavailable(tmp_path, damage):
    with closing(sqlite3.connect(path := tmp_path / "session.db")) as db:
        db.executescript("PRAGMA page_size = 512; CREATE TABLE todos (id, title, description, status)")
    content = bytearray(path.read_bytes())
    first_row = int.from_bytes(content[108:110])
    offset, patch = (content.index(b"TABLE"), b"\xd8") if damage == "invalid UTF-8" else (first_row, b"\xff" * 5 + b"e")
    content[offset : offset + len(patch)] = patch
    path.write_bytes(content)
    assert read_todos(tmp_path) is None


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("exit_plan_mode", {"actions": 0.5}),
        ("exit_plan_mode", {"actions": None}),
        ("user_input", {"choices": 1}),
        ("permission", {"permissionRequest": "make"}),
        ("permission", {"promptRequest": {"paths": 1}}),
    ],
)
def test_request_of_unknown_shape_is_answerable_only_in_the_terminal(kind, data):
    dialog = build_dialog(f"{kind}.requested", data, None, has_approver=True)
    assert "only in its terminal" in dialog.terminal_only_reason and not dialog.choices


def count_tokens_after_two_saves(content, directory):
    stage = Stage(SAMPLE_ROSTER)
    stage.apply(decode_events(content))
    with closing(Store(directory / "store.sqlite3")) as store, store.write_transaction() as db:
        for record in stage.queries.build_session_records("unnamed") * 2:
            history_writer.save_session(db, record, directory / "events.jsonl")
        return history_queries.sum_rows(history_queries.query_agents(db, history_queries.HistoryFilter()))["tokens"]


@pytest.mark.parametrize(
    "content",
    [
        encode_log([make_session_start(), *make_run("a"), *TURN_EVENTS]).replace(b"event-2", rb"event\u00002"),
        encode_log([make_session_start(session="a\0b"), *make_run("a"), *TURN_EVENTS]),
        encode_log([*make_run("a"), make_session_start(), *TURN_EVENTS]),
    ],
    ids=["a NUL in an event's id", "a NUL in the session's id", "a run from before the session's start"],
)
def test_session_saved_twice_counts_once(content, tmp_path):
    assert count_tokens_after_two_saves(content, tmp_path) == 2000


@pytest.mark.parametrize(
    "events",
    [
        [make_shutdown(2000, totalPremiumRequests=1e18)],
        [make_event("assistant.usage", **make_call_usage(200, 1e9))] * 10,
    ],
    ids=["premium requests", "credits"],
)
def test_huge_amount_does_not_prevent_saving_the_session(events, tmp_path):
    assert count_tokens_after_two_saves(encode_log([make_session_start(), *events]), tmp_path) == 2000


@pytest.mark.parametrize("event_type", ["\ud800", "\0", "", "é"])
def test_invalid_event_type_does_not_affect_later_events(event_type):
    assert decode_events(json.dumps({"type": event_type}).encode() + b"\n") == []
    assert len(decode_events(encode_log(TURN_EVENTS))) == len(TURN_EVENTS)


@pytest.mark.parametrize("min_length", [1_234_567, 10**400])
def test_form_error_states_the_exact_bound(min_length):
    fields = parse_fields({"properties": {"name": {"type": "string", "minLength": min_length}}})
    with pytest.raises(BridgeError, match=f"at least {min_length} characters"):
        validate_values(fields, {"name": "Nemo"})


@pytest.mark.parametrize("name", TARGETS)
def test_fuzz_target_accepts_its_seeds(name, caplog):
    """`make fuzz` does not run in CI, so this detects a change that breaks a target."""
    for seed in TARGETS[name].list_seeds():
        TARGETS[name].check_input(seed)
    assert [record for record in caplog.records if record.levelno >= logging.ERROR] == []
