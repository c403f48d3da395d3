"""Properties that hold for any sequence of events: truncated, duplicated, interleaved or malformed."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from avatar_bridge import Decoder, Roster, Stage
from avatar_bridge.copilot.events import EVENT_TYPES, RunStarted, ToolStarted
from tests.support import builders
from tests.support.engine import SAMPLE_ROSTER, PatchChecker, decode_events
from tests.support.event_types import get_event_tag, list_leaf_fields

SPAWN_NAMES = st.sampled_from(["aouda", "ned-land", "tester", "aouda-gauge", "scout", None, " ", "instance-a"])


@st.composite
def run_events(draw, call_id):
    mode, parent = draw(st.sampled_from(["sync", "background"])), draw(st.sampled_from([None, None, "a"]))
    steps = [
        builders.make_turn_start(call_id),
        builders.make_tool_started(call_id, f"{call_id}1", "bash", command="git stash"),
        builders.make_tool_completed(call_id, f"{call_id}1"),
        builders.make_tool_started(call_id, f"{call_id}2", "edit", path="same.py"),
        builders.make_tool_completed(call_id, f"{call_id}2"),
        builders.make_permission_request(call_id, call_id, "ls"),
        builders.make_event("permission.completed", call_id, requestId=call_id),
        builders.make_event("session.usage_record", call_id, usage={"inputTokens": 5, "outputTokens": 2}),
        builders.make_event("session.error", call_id, message="No."),
        builders.make_event("subagent.failed", call_id, toolCallId=call_id, error="No."),
        builders.make_reply(call_id, "Done."),
        builders.make_run_completed(call_id, totalTokens=7),
        builders.make_run_completed(call_id, cancelled=True),
        builders.make_run_started(call_id),
        builders.make_event("assistant.message", call_id, content="", toolRequests=[{}], model="m"),
        builders.make_event("session.info", call_id, infoType="session_limits", message="Session limit reached."),
        builders.make_event("user.message", call_id, content="You are Aouda."),
        builders.make_event(
            "bridge.check", tasks=[{"toolCallId": call_id, "status": "running"}], permissions=[call_id]
        ),
        builders.make_shutdown(900, 3, agentMetrics={f"instance-{call_id}": builders.make_metrics(200, 1)}),
        builders.make_tool_completed(parent, call_id),
    ]
    start_events = builders.make_run(
        call_id, draw(SPAWN_NAMES), draw(st.sampled_from([None, "Aouda: Gauge", "Look"])), mode=mode, spawned_by=parent
    )
    return start_events[draw(st.sampled_from([0, 0, 0, 1, 2])) :] + draw(st.lists(st.sampled_from(steps), max_size=8))


MAIN_AGENT_EVENTS = st.lists(
    st.sampled_from(
        [
            *builders.COORDINATOR,
            builders.make_agent_selected("Scribe"),
            builders.make_pause(400),
            builders.make_event("session.context_changed", cwd="/elsewhere"),
            *map(
                builders.make_event,
                ["subagent.deselected", "abort", "session.resume", "session.shutdown", "session.idle"],
            ),
        ]
    ),
    max_size=6,
)


@st.composite
def session_logs(draw):
    sequences = [draw(MAIN_AGENT_EVENTS), *(draw(run_events(call_id)) for call_id in "abcd")]
    order = draw(st.permutations([index for index, sequence in enumerate(sequences) for _ in sequence]))
    return builders.encode_log([sequences[index].pop(0) for index in order])


def replay_log(content):
    stage = Stage(SAMPLE_ROSTER)
    stage.apply(decode_events(content))
    return stage


@pytest.mark.parametrize("example_count", [20, pytest.param(100, marks=pytest.mark.soak)])
def test_patches_from_arbitrary_chunks_equal_a_replay(example_count):
    @settings(max_examples=example_count)
    @given(session_logs(), st.randoms(use_true_random=False))
    def check_log(log, random):
        checker, decoder, offset = PatchChecker(Stage(SAMPLE_ROSTER)), Decoder(), 0
        while offset < len(log):
            chunk = log[offset : offset + random.randint(1, 600)]
            offset += len(chunk)
            checker.stage.apply(decoder.feed(chunk))
            checker.apply_changes()
            checker.assert_matches(replay_log(log[: log.rfind(b"\n", 0, offset) + 1]))

    check_log()


@given(session_logs(), st.randoms(use_true_random=False))
def test_duplicate_events_change_nothing(log, random):
    lines = log.splitlines(keepends=True)
    log_with_duplicates = b"".join(line + random.choice(lines[: index + 1]) for index, line in enumerate(lines))
    assert replay_log(log_with_duplicates).cards("instance") == replay_log(log).cards("instance")


@given(session_logs())
def test_reverted_roster_change_restores_the_cards(log):
    checker = PatchChecker(replay_log(log))
    for roster in (Roster(), SAMPLE_ROSTER):
        checker.stage.set_roster(roster)
        checker.apply_changes()
        checker.assert_matches(checker.stage)
    checker.assert_matches(replay_log(log))


@given(session_logs())
def test_instance_id_is_never_a_key_and_live_work_is_never_hidden(log):
    stage = replay_log(log)
    visible_cards = {card["instanceId"]: card for card in stage.cards("identity")}
    for card in stage.cards("instance"):
        assert card["instanceId"] not in (card["stableIdentityKey"] or "")
        assert stage.details(card["instanceId"])["card"]["status"] == card["status"]
        if card["status"] in ("working", "waiting") and card["instanceId"] not in visible_cards:
            assert (card["status"], card["activity"]) == ("working", "thinking")
            group_cards = [
                other for other in visible_cards.values() if other["stableIdentityKey"] == card["stableIdentityKey"]
            ]
            assert any(group_card["status"] in ("working", "waiting") for group_card in group_cards)


@given(session_logs())
def test_usage_parts_sum_to_the_total(log):
    stage = replay_log(log)
    totals = stage.session()["totals"]
    parts = [*stage.cards("instance"), totals["main"], totals["unattributed"]]
    for measure in ("tokens", "credits"):
        assert sum(part[measure] or 0 for part in parts) == (totals[measure] or 0)
        assert all((part[measure] or 0) >= 0 for part in parts)


SAMPLE_STRINGS = [
    "a",
    "b",
    "",
    "task",
    "bash",
    "edit",
    "ask_user",
    "apply_patch",
    "git reset 'x",
    "2026-01-01",
    "9999-12-31T23:59:59-23:59",
]
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.sampled_from(SAMPLE_STRINGS),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["name", "path", "command", "prompt", "input"]), inner)
    ),
    max_leaves=4,
)


@st.composite
def malformed_events(draw):
    event_type = draw(st.sampled_from([*EVENT_TYPES, *8 * [RunStarted, ToolStarted]]))
    event = {"type": get_event_tag(event_type)}
    for path, _ in list_leaf_fields(event_type):
        *parents, name = path.split(".")
        container = event
        for parent in parents:
            container = container.setdefault(parent, {})
        container[name] = draw(st.sampled_from(SAMPLE_STRINGS) | JSON_VALUES)
    return json.dumps(event).encode()


@given(st.lists(malformed_events() | st.binary(max_size=30), max_size=20))
def test_malformed_input_raises_no_error(lines):
    checker = PatchChecker(replay_log(b"\n".join(lines)))
    checker.apply_changes()
    checker.assert_matches(checker.stage)
    assert len(checker.stage.timeline()) >= 1
