"""Cases modelled on real sessions and public bug reports. A model labelled the expected values."""

from tests.integration.acceptance import recorded_cases
from tests.support.builders import (
    NEMO,
    Case,
    make_call_usage,
    make_event,
    make_file_write,
    make_metrics,
    make_pause,
    make_reply,
    make_run,
    make_run_completed,
    make_run_started,
    make_session_start,
    make_shell_call,
    make_shutdown,
    make_team_file,
    make_tool_completed,
    make_tool_started,
    make_turn_start,
)

TURN_START = [make_event("user.message", content="Get ready to dive."), make_turn_start()]
TURN_END = [
    make_event("assistant.message", messageId="m", content="Ready.", toolRequests=[]),
    make_event("assistant.turn_end"),
]
RUN_A, RUN_B = make_run("a", "aouda", "Aouda: Gauge"), make_run("b", "ned-land", "Ned Land: Pump")
RESUME, BOTH_CARDS = make_event("session.resume"), {"a": {}, "b": {}}
SHARED_FILE = "/home/dev/nautilus/src/depth.py"

TOTALS = [
    Case(
        "the shutdown states the total",
        [
            make_session_start(version="1.0.78"),
            *TURN_START,
            *RUN_A,
            make_run_completed("a", totalTokens=1000),
            *TURN_END,
            make_shutdown(10_000, 7),
        ],
        {"a": {"tokens": 1000}},
        session={"totals.tokens": 10_000, "totals.credits": 7},
    ),
    Case(
        "a checkpoint states the credits",
        [
            make_session_start(version="1.0.78"),
            *TURN_START,
            *TURN_END,
            make_event("session.usage_checkpoint", totalNanoAiu=7e9),
        ],
        session={"totals.credits": 7},
    ),
    Case(
        "early versions restart the count after a resume",
        [
            make_session_start(version="1.0.10"),
            *TURN_START,
            *TURN_END,
            make_shutdown(1000),
            RESUME,
            *TURN_START,
            *TURN_END,
            make_shutdown(2000),
        ],
        session={"totals.tokens": 3000},
    ),
    Case(
        "later versions continue the count after a resume",
        [
            make_session_start(version="1.0.78"),
            *TURN_START,
            *TURN_END,
            make_shutdown(1000, 1),
            RESUME,
            *TURN_START,
            *TURN_END,
            make_shutdown(3000, 3),
        ],
        session={"totals.tokens": 3000, "totals.credits": 3},
    ),
    Case(
        "calls and their total count once",
        [
            make_session_start(),
            *TURN_START,
            make_event("session.usage_record", usage=make_call_usage(1000, 1)),
            *TURN_END,
            make_shutdown(1000, 1),
        ],
        session={"totals.tokens": 1000, "totals.credits": 1},
    ),
    Case(
        "the shutdown has the total usage of a reactivated run",
        [
            make_session_start(),
            *TURN_START,
            *RUN_A,
            make_run_completed("a", totalTokens=1000),
            make_turn_start("a"),
            make_reply("a", "That too."),
            *TURN_END,
            make_shutdown(10_000, 7, agentMetrics={"main": make_metrics(7000, 5), "instance-a": make_metrics(3000, 2)}),
        ],
        {"a": {"tokens": 3000, "credits": 2}},
    ),
    Case(
        "compaction costs credits",
        [
            make_session_start(),
            *TURN_START,
            make_event("session.usage_record", usage=make_call_usage(1000, 2)),
            make_event("session.compaction_complete", success=True, compactionTokensUsed=make_call_usage(1000, 0.5)),
        ],
        session={"totals.credits": 2.5},
    ),
    Case(
        "waiting for the user is not worked time",
        [
            *RUN_A,
            make_tool_started("a", "t", "bash", command="make"),
            make_event(
                "permission.requested", "a", requestId="r", permissionRequest={"kind": "shell", "toolCallId": "t"}
            ),
            make_pause(600),
            make_event("permission.completed", "a", requestId="r", result={"kind": "approved"}),
            make_tool_completed("a", "t"),
            make_run_completed("a"),
        ],
        {"a": {"workedSeconds<": 5}},
    ),
]

STATE = [
    Case(
        "the model that answered, not `auto`",
        [
            make_session_start(version="1.0.78"),
            make_event("session.model_change", newModel="auto"),
            *TURN_START,
            *RUN_A,
            make_tool_started("a", "t", "view", path="x"),
            make_event("tool.execution_complete", "a", toolCallId="t", success=True, model="model-b"),
            make_event("assistant.message", messageId="m", content="On it.", toolRequests=[], model="model-a"),
        ],
        {"a": {"model": "model-b"}},
        session={"model": "model-a"},
    ),
    Case(
        "task_complete ends the turn",
        [
            make_session_start(version="1.0.78"),
            *TURN_START,
            make_event("assistant.message", messageId="m", content="", toolRequests=[{"name": "task_complete"}]),
            make_tool_started(None, "t", "task_complete", summary="Ready."),
            make_tool_completed(None, "t"),
            make_event("session.task_complete", summary="Ready.", success=True),
            make_event("assistant.turn_end"),
        ],
        session={"state": "idle"},
    ),
    Case(
        "a last answer with no end event is done",
        [*TURN_START, *RUN_A, make_reply("a", "Finished."), *TURN_END, make_pause(600), make_shutdown(1000)],
        {"a": {"status": "done"}},
    ),
    Case(
        "a run that the credit limit cut off is not done",
        [
            *RUN_A,
            make_event(
                "session.info", "a", infoType="session_limits", message="Session limit reached. Raise it to go on."
            ),
            make_run_completed("a"),
        ],
        {"a": {"status": "interrupted", "error~": "limit"}},
    ),
    Case(
        "nearing the limit ends nothing",
        [
            *RUN_A,
            make_event(
                "session.info", "a", infoType="session_limits", message="Session limits: 26/30 AI credits used."
            ),
            make_run_completed("a"),
        ],
        {"a": {"status": "done"}},
    ),
    Case(
        "an MCP server's question waits on its caller",
        [
            *RUN_A,
            *RUN_B,
            make_tool_started("a", "t", "charts-plot"),
            make_event("elicitation.requested", requestId="r", elicitationSource="charts", message="Which port?"),
        ],
        {"a": {"status": "waiting", "waitingFor~": "Which port?"}, "b": {"status": "working"}},
    ),
    Case(
        "an MCP sampling request is a pending request",
        [
            *RUN_A,
            make_tool_started("a", "t", "charts-plot"),
            make_event("sampling.requested", requestId="r", serverName="charts"),
        ],
        {"a": {"status": "waiting"}},
    ),
    Case(
        "with no spawn call, the first prompt names the run",
        [
            make_run_started("a", display_name="check"),
            make_event("user.message", "a", content="You are Captain Nemo, the Lead."),
        ],
        {"a": NEMO},
    ),
    Case(
        "a renamed session",
        [*TURN_START, make_event("session.title_changed", title="Dive plan")],
        session={"title": "Dive plan"},
    ),
    Case(
        "a label skips the cd",
        [
            make_session_start(),
            *RUN_A,
            make_tool_started("a", "t", "bash", command="cd /home/dev/nautilus && make dive"),
        ],
        {"a": {"activityLabel": "make dive"}},
    ),
    Case(
        "a Windows path with forward slashes",
        [
            make_session_start(cwd="C:\\code\\nautilus"),
            *RUN_A,
            make_tool_started("a", "t", "view", path="C:/code/nautilus/depth.py"),
        ],
        {"a": {"activityLabel": "depth.py"}},
    ),
    Case(
        "a write request shows the short path",
        [
            make_session_start(),
            *RUN_A,
            make_event(
                "permission.requested", "a", requestId="r", permissionRequest={"kind": "write", "fileName": SHARED_FILE}
            ),
        ],
        {"a": {"waitingFor": "Write: src/depth.py"}},
    ),
    Case(
        "a replacement character before a name is ignored",
        files={".squad/team.md": make_team_file("\ufffd Aouda | Frontend Dev", "\ufffd📋 Scribe | Logger")},
        members={"Aouda": "Frontend Dev", "Scribe": "Logger"},
    ),
    Case(
        "a role full of emoji is parsed without backtracking",
        RUN_A,
        {"a": {"displayName": "Aouda"}},
        files={".squad/team.md": make_team_file("Aouda | Dev " + "⭐️" * 40 + " UI")},
    ),
]

AFTER_WRITE = [make_session_start(), *RUN_A, *RUN_B, *make_file_write("a", SHARED_FILE)]
DENIED = make_event("tool.execution_complete", "b", toolCallId="t", success=False, error={"message": "Denied."})
HARMLESS_COMMANDS = [
    "git reset",
    "git reset HEAD Makefile",
    "git checkout -b dive HEAD",
    "git checkout Makefile",
    "git clean -fd dist",
    "git stash list",
    "git checkout \\\n -- other.py",
    "cat > notes.md <<'EOF'\ngit reset --hard\n" + "Prose.\n" * 2000 + "EOF",
    "git status; cat <<" + "A" * 4000 + "\n" * 4000,
]
DESTRUCTIVE_COMMANDS = [
    "git stash",
    "git reset --hard origin/1.x",
    "# Let's start clean\ngit reset --hard",
    "timeout 30 git stash",
    "git stash push -m 'wip on app.py'",
    "git restore .",
]
COLLISIONS = [
    *(
        Case(
            f"none for {command[:40]!r}",
            [*AFTER_WRITE, *make_shell_call("b", "t", command)],
            BOTH_CARDS,
            session={"collisions#": 0},
        )
        for command in HARMLESS_COMMANDS
    ),
    *(
        Case(
            f"one for {command!r}",
            [*AFTER_WRITE, *make_shell_call("b", "t", command)],
            BOTH_CARDS,
            session={"collisions#": 1},
        )
        for command in DESTRUCTIVE_COMMANDS
    ),
    Case(
        "a denied command causes no collision",
        [*AFTER_WRITE, make_tool_started("b", "t", "bash", command="git stash"), DENIED],
        BOTH_CARDS,
        session={"collisions#": 0},
    ),
    Case(
        "popping the stash clears the collision",
        [*AFTER_WRITE, *make_shell_call("b", "t", "git stash"), *make_shell_call("b", "u", "git stash pop")],
        BOTH_CARDS,
        session={"collisions#": 0},
    ),
    Case(
        "the main agent collides too",
        [*TURN_START, *AFTER_WRITE, *make_file_write(None, SHARED_FILE)],
        BOTH_CARDS,
        session={"collisions#": 1},
    ),
    Case(
        "a collision ends with either run",
        [*AFTER_WRITE, *make_file_write("b", SHARED_FILE), make_run_completed("b")],
        BOTH_CARDS,
        session={"collisions#": 0},
    ),
]

FAILING_CALLS = [
    event
    for index in range(5)
    for event in (*make_shell_call("a", f"t{index}", "pytest tests", 1), *make_file_write("a", SHARED_FILE))
]
LEGACY_FAILING_CALLS = [
    event
    for index in range(5)
    for event in (
        make_tool_started("a", f"t{index}", "powershell", command="dotnet test"),
        make_event("tool.execution_complete", "a", toolCallId=f"t{index}", toolTelemetry={"metrics": {"exit_code": 1}}),
    )
]
THROTTLED = make_event("assistant.turn_retry", "a", turnId="1", reason="rate_limit")
TROUBLE = [
    Case(
        "one command fails five times",
        [*RUN_A, *FAILING_CALLS],
        {"a": {"status": "working", "trouble~": "pytest tests"}},
    ),
    Case("four failures are not reported", [*RUN_A, *FAILING_CALLS[:-4]], {"a": {"trouble": None}}),
    Case(
        "a success clears the failures",
        [*RUN_A, *FAILING_CALLS, *make_shell_call("a", "ok", "pytest tests")],
        {"a": {"trouble": None}},
    ),
    Case(
        "a completed run keeps its failures",
        [*RUN_A, *FAILING_CALLS, make_run_completed("a")],
        {"a": {"status": "done", "trouble~": "pytest"}},
    ),
    Case(
        "earlier versions keep the exit code elsewhere",
        [*RUN_A, *LEGACY_FAILING_CALLS],
        {"a": {"trouble~": "dotnet test"}},
    ),
    Case("a rate limit", [*RUN_A, THROTTLED], {"a": {"trouble~": "rate limit"}}),
    Case(
        "a model response ends the rate limit",
        [*RUN_A, THROTTLED, make_tool_started("a", "t", "view", path="x")],
        {"a": {"trouble": None}},
    ),
]

GROUPS = {
    "totals": [*TOTALS, *recorded_cases.generate_total_cases()],
    "state": STATE,
    "collisions": COLLISIONS,
    "trouble": TROUBLE,
}
