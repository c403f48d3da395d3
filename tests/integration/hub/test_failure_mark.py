"""The failure mark in the list of past sessions equals that of the opened session."""

import asyncio
import gzip
import json
import os
import subprocess
import sys

import pytest

from avatar_bridge.common.watcher import FileWatcher
from avatar_bridge.copilot.logs import CHUNK_BYTES
from avatar_bridge.hub.hub import Hub
from avatar_bridge.sources.discovery import Discovery
from avatar_bridge.sources.failures import has_failures
from avatar_bridge.sources.log import LogSource
from avatar_bridge.storage.history.logs import StoredSessionInfo
from tests.support.builders import (
    encode_log,
    make_event,
    make_prompt,
    make_reply,
    make_run,
    make_run_completed,
    make_session_start,
    make_tool_completed,
)
from tests.support.engine import decode_events
from tests.support.environment import FIXTURES, TIMEOUT_SECONDS
from tests.support.in_process_sidecar import wait_until

START = [make_session_start(), make_prompt(None, "Go.")]
SHUTDOWN = make_event("session.shutdown")
MODEL_ERROR = make_event("session.error", "a", message="Overloaded")
RUN_FAILED = make_event("subagent.failed", "a", toolCallId="a", error="No quota")
SCENARIOS = {
    "completed run": ([*make_run("a"), make_run_completed("a")], False),
    "failed run": ([*make_run("a"), RUN_FAILED], True),
    "model error": ([*make_run("a"), MODEL_ERROR, make_run_completed("a")], True),
    "recovered model error": ([*make_run("a"), MODEL_ERROR, make_reply("a", "Done."), make_run_completed("a")], False),
    "error of main agent": ([make_event("session.error", message="Overloaded")], True),
    "failed spawn call": ([*make_run("a", mode="sync"), make_tool_completed(None, "a", success=False)], True),
    "other failed call": ([*make_run("a"), make_tool_completed("a", "t", success=False)], False),
    "event type in text": ([make_prompt(None, '{"type":"subagent.failed"')], False),
}


@pytest.fixture
def log(tmp_path):
    (session_directory := tmp_path / "session-state/session").mkdir(parents=True)
    return session_directory / "events.jsonl"


async def get_mark_of_opened_session(log):
    hub = Hub(has_history=False)
    session = hub.sessions.create_session("session", None)
    session.attach_source(LogSource(log, FileWatcher()))
    await session.wait_until_loaded(TIMEOUT_SECONDS)
    summary = session.stage.queries.build_summary()
    session.close()
    return summary.has_failures


def reformat_log(content):
    """Return `content` with sorted keys, and with spaces around the separators."""
    lines = (json.dumps(json.loads(line), sort_keys=True, separators=(" , ", " : ")) for line in content.splitlines())
    return "".join(f"{line}\n" for line in lines).encode()


@pytest.mark.parametrize(
    "recording", sorted(FIXTURES.rglob("*.jsonl.gz")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
async def test_marks_agree_on_recording(log, recording):
    log.write_bytes(gzip.decompress(recording.read_bytes()))
    assert has_failures(log) == await get_mark_of_opened_session(log)


@pytest.mark.parametrize("is_reformatted", [False, True])
@pytest.mark.parametrize(("events", "expected"), SCENARIOS.values(), ids=SCENARIOS)
async def test_marks_agree_on_scenario(log, events, expected, is_reformatted):
    content = encode_log([*START, *events, SHUTDOWN])
    log.write_bytes(reformat_log(content) if is_reformatted else content)
    assert has_failures(log) == await get_mark_of_opened_session(log) == expected


async def test_marks_agree_on_lock_file_of_exited_process(log):
    log.write_bytes(encode_log([*START, *make_run("a")]))
    assert has_failures(log) is await get_mark_of_opened_session(log) is False
    with subprocess.Popen([sys.executable, "-c", ""]) as copilot:
        log.with_name(f"inuse.{copilot.pid}.lock").touch()
    assert has_failures(log) is await get_mark_of_opened_session(log) is True


@pytest.mark.parametrize(("seconds_before_last_event", "expected"), [(0, True), (0.1, False)])
async def test_stored_crash_is_marked_unless_log_has_later_event(log, seconds_before_last_event, expected):
    log.write_bytes(content := encode_log([*START, *make_run("a")]))
    two_hours_ago = log.stat().st_mtime - 7200
    os.utime(log, (two_hours_ago, two_hours_ago))

    async def load_stored_info(_):
        return StoredSessionInfo(ended_at=decode_events(content)[-1].timestamp.timestamp() - seconds_before_last_event)

    discovery = Discovery({log.parent.parent})
    discovery.enable_failure_detection()
    async with asyncio.TaskGroup() as task_group:
        task = task_group.create_task(discovery.run(FileWatcher(), lambda: None, load_stored_info))
        await wait_until(lambda: discovery.logs and discovery.logs["session"].has_failures is not None)
        task.cancel()
    assert discovery.logs["session"].has_failures is expected


def test_failure_that_spans_two_chunks_is_found(log):
    start = encode_log([*START, *make_run("a")])
    log.write_bytes(start.ljust(CHUNK_BYTES - 15) + b"\n" + encode_log([RUN_FAILED], first_index=100))
    assert has_failures(log)


def test_missing_log_has_no_failures(log):
    assert not has_failures(log)
