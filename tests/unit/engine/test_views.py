"""Collisions, details, the timeline, the main agent, and the todos."""

import pytest

from avatar_bridge import Member, Roster, Stage
from tests.support.builders import (
    COORDINATOR,
    encode_log,
    make_event,
    make_file_write,
    make_permission_request,
    make_reply,
    make_run,
    make_run_completed,
    make_session_start,
    make_shell_call,
    make_tool_completed,
    make_tool_started,
    make_turn_start,
)
from tests.support.engine import SAMPLE_ROSTER, build_stage, decode_events
from tests.support.generators.long_session import make_long_session

TWO_RUNS = [make_session_start("/work"), *make_run("a", "aouda"), *make_run("b", "ned-land")]


def list_collisions(*events):
    return [
        (item["kind"], item["subject"], item["names"])
        for item in build_stage(*TWO_RUNS, *events).session()["collisions"]
    ]


def test_writes_to_one_normalized_path_collide():
    assert list_collisions(*make_file_write("a", "src/../x.py"), *make_file_write("b", "/work/x.py")) == [
        ("file", "x.py", ["Aouda", "Ned Land"])
    ]


@pytest.mark.parametrize(
    "events",
    [
        [*make_file_write("a", "x.py"), *make_file_write("b", "y.py")],
        [*make_file_write("a", "x.py"), make_run_completed("a"), *make_file_write("b", "x.py")],
        [
            *make_file_write("a", "x.py"),
            make_tool_started("b", "t", "edit", path="x.py"),
            make_tool_completed("b", "t", False),
        ],
        [
            *make_file_write("a", "x.py"),
            *make_file_write("b", "x.py"),
            make_run_completed("a"),
            make_run_completed("b"),
        ],
        [
            *make_file_write("a", "x.py"),
            *make_run("c", "scribe", spawned_by="a", mode="sync"),
            *make_file_write("c", "x.py"),
        ],
        [make_turn_start(), *make_file_write(None, "x.py"), *make_run("c", "scribe"), *make_file_write("c", "x.py")],
        [*make_file_write("a", "x.py"), *make_shell_call("b", "t", "git stash", 1)],
        [
            *make_file_write("a", "x.py"),
            *make_shell_call("b", "t", "git stash"),
            *make_shell_call("a", "u", "git stash pop && make", 2),
        ],
        [*make_file_write("a", "x.py"), *make_shell_call("b", "t", "git stash"), make_run_completed("a")],
        [*make_file_write("a", "src/x.py"), *make_shell_call("b", "t", "cd src && git restore .")],
        [*make_file_write("a", ".worktrees/topic/x.py"), *make_shell_call("b", "t", "git stash")],
        [
            *make_file_write("a", "x.py"),
            *make_shell_call("a", "s", "git commit -am Done"),
            *make_shell_call("b", "t", "git stash"),
        ],
        [
            *make_file_write("a", "x.py"),
            *make_shell_call("b", "s", "git stash"),
            *make_shell_call("b", "t", "git reset --hard"),
            *make_shell_call("b", "u", "git stash pop"),
        ],
    ],
    ids=[
        "other files",
        "one after the other",
        "a failed write",
        "both have ended",
        "a parent waits for its child",
        "the main agent delegates a file",
        "a failed command",
        "a pop in a line that fails later",
        "the writer has ended",
        "only a subdirectory",
        "a work tree inside",
        "committed work",
        "stashed work",
    ],
)
def test_no_collision(events):
    assert list_collisions(*events) == []


@pytest.mark.parametrize(
    ("command", "is_collision"),
    [
        ("git stash", True),
        ("npm test && git reset --hard HEAD~1", True),
        ("git -c core.x=1 checkout -f main", True),
        ("git clean -fdx", True),
        ("git stash list", False),
        ("git clean -n", False),
        ("git checkout -b topic", False),
        ("git status", False),
        ('echo "git stash"', False),
        ("git -C /other stash", False),
    ],
)
def test_git_commands_that_discard_changes_collide(command, is_collision):
    collisions = list_collisions(*make_file_write("a", "x.py"), *make_shell_call("b", "t", command))
    assert [names for _, _, names in collisions] == ([["Ned Land", "Aouda"]] if is_collision else [])


def test_details_have_prompt_result_files_calls_and_other_runs():
    stage = build_stage(
        *make_run("old", "aouda", "Aouda: Sketch"),
        make_run_completed("old"),
        *make_run("a", "aouda", prompt="Build it."),
        *make_file_write("a", "gauge.ts"),
        make_tool_started("a", "t", "bash", command="make"),
        make_tool_completed("a", "t", False),
        make_reply("a", "Built."),
        make_run_completed("a"),
    )
    details = stage.details("instance-a")
    assert (details["prompt"], details["result"], details["files"]) == ("Build it.", "Built.", ["gauge.ts"])
    assert [(item["label"], item["outcome"], item["seconds"]) for item in details["calls"]] == [
        ("gauge.ts", "ok", 0.1),
        ("make", "failed", 0.1),
    ]
    assert [(other["taskSummary"], other["folded"]) for other in details["otherRuns"]] == [("Sketch", True)]


def test_timeline_has_activity_and_open_wait_spans():
    _, track = build_stage(
        *make_run("a", "aouda"), *make_file_write("a", "x"), make_permission_request("a", "r", "ls")
    ).timeline()
    assert [(kind, end is None) for _, end, kind in track["spans"]] == [
        ("thinking", True),
        ("writing", False),
        ("waiting", True),
    ]


def test_main_agent_waits_while_its_question_is_open():
    question_events = [*COORDINATOR, make_tool_started(None, "q", "ask_user", question="Dive?")]
    assert [build_stage(*question_events).session()[key] for key in ("state", "waitingFor")] == ["waiting", "Dive?"]
    assert build_stage(*question_events, make_tool_completed(None, "q")).session()["state"] == "working"


def test_model_call_reported_twice_counts_once():
    usage = {"inputTokens": 100, "outputTokens": 5, "copilotUsage": {"totalNanoAiu": 2e9}}
    stage = build_stage(
        *make_run("a"),
        make_event("assistant.usage", "a", **usage),
        make_event("session.usage_record", "a", usage=usage),
    )
    assert [stage.cards()[0][key] for key in ("tokens", "credits")] == [105, 2]


def test_run_is_named_after_the_member_active_at_its_start():
    def get_role_if_retired_at(seconds):
        members = [Member("Aouda", "Old", is_retired=True, retired_at=seconds), Member("Aouda", "New")]
        return build_stage(*make_run("a", "aouda"), roster=Roster(members)).cards()[0]["role"]

    assert (get_role_if_retired_at(4e9), get_role_if_retired_at(1e9)) == ("Old", "New")


def test_timeline_keeps_every_long_span_and_run():
    (stage := Stage(SAMPLE_ROSTER)).apply(
        decode_events(
            encode_log(make_long_session("/work") + [event for index in range(300) for event in make_run(f"x{index}")])
        )
    )
    tracks = {track["instanceId"]: track for track in stage.timeline()}
    assert len(tracks) == stage.session()["totals"]["runs"] + 1
    slow_track = tracks["instance-slow"]
    assert [(round(end - start), kind) for start, end, kind in slow_track["spans"][1:]] == [
        (420, "running"),
        (30, "reading"),
    ]
    assert slow_track["notes"] == [None, (1, "make everything"), (None, "150 short calls")]
    assert tracks[""]["spans"][0][0] < tracks["instance-1-0"]["spans"][0][0]


def test_timeline_deltas_reproduce_the_full_timeline():
    stage, tracks_by_id, version, events = (
        Stage(SAMPLE_ROSTER),
        {},
        "",
        decode_events(encode_log([*make_long_session("/work"), make_event("session.resume")])),
    )
    for start in range(0, len(events), 97):
        stage.apply(events[start : start + 97])
        delta = stage.queries.build_timeline_delta(version)
        tracks_by_id = ({} if delta["whole"] else tracks_by_id) | {
            track["instanceId"]: track for track in delta["tracks"]
        }
        assert list(tracks_by_id.values()) == stage.timeline()
        assert not version or len(delta["tracks"]) < 20
        version = delta["version"]


def test_renewed_collision_is_listed_last():
    write_pairs = [[*make_file_write("a", path), *make_file_write("b", path)] for path in ("x.py", "y.py")]
    assert [
        subject for _, subject, _ in list_collisions(*write_pairs[0], *write_pairs[1], *make_file_write("a", "x.py"))
    ] == [
        "y.py",
        "x.py",
    ]


def test_collision_returns_when_inferred_ends_are_reverted():
    later_events = [
        *make_run("c", "scribe"),
        *make_run("d", "ralph"),
        *make_file_write("c", "y.py"),
        *make_file_write("d", "y.py"),
    ]
    events = [
        *make_file_write("a", "x.py"),
        *make_file_write("b", "x.py"),
        make_event("session.resume"),
        *later_events,
        make_turn_start("a"),
        make_turn_start("b"),
    ]
    assert [subject for _, subject, _ in list_collisions(*events)] == ["x.py", "y.py"]


@pytest.mark.parametrize(
    ("context", "path", "command", "is_collision"),
    [
        ({"cwd": "/work/src", "gitRoot": "/work"}, "/work/x.py", "git stash", True),
        ({"cwd": "/work/src", "gitRoot": "/work"}, "/work/x.py", "git restore .", False),
        ({"cwd": "/work"}, "/work/x.py", "git -C inner stash", False),
        ({"cwd": "/work"}, "/work/inner/x.py", "git -C inner stash", True),
        ({}, "x.py", "git stash", True),
        ({}, "x.py", "git -C inner stash", False),
    ],
)
def test_git_command_affects_only_its_own_work_tree(context, path, command, is_collision):
    stage = build_stage(
        make_event("session.start", context=context),
        *TWO_RUNS[1:],
        *make_file_write("a", path),
        *make_shell_call("b", "t", command),
    )
    assert len(stage.session()["collisions"]) == is_collision


def test_file_edits_of_any_tool_are_recorded():
    completion = make_event("tool.execution_complete", "a", toolCallId="t", success=True, fileEdits=[{"path": "x.py"}])
    assert build_stage(*TWO_RUNS, make_tool_started("a", "t", "formatter"), completion).details("instance-a")[
        "files"
    ] == ["x.py"]


def test_only_todo_tools_change_the_todos():
    calls = [("update_todo", {"todos": "- [ ] Dive"}), ("sql", {"query": "DELETE FROM todos"}), *[("view", {})] * 3]
    events = [
        event
        for name, arguments in calls
        for event in (make_tool_started(None, "t", name, **arguments), make_tool_completed(None, "t"))
    ]
    assert build_stage(*events).queries.todo_state == (2, "- [ ] Dive")
