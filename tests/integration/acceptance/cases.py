"""Hand-written cases, by group. Each name states the rule that it checks. A model labelled the expected values."""

import json

from tests.support.builders import (
    AOUDA,
    COORDINATOR,
    FOGG,
    GENERIC,
    NED,
    NEMO,
    SCRIBE,
    Case,
    encode_log,
    make_agent_selected,
    make_event,
    make_expected_card,
    make_pause,
    make_reply,
    make_run,
    make_run_completed,
    make_run_started,
    make_spawn,
    make_team_file,
    make_tool_completed,
    make_tool_started,
    make_turn_start,
)

TEAM, REGISTRY, HISTORY = ".squad/team.md", ".squad/casting/registry.json", ".squad/casting/history.json"
CONFIG = ".squad/config.json"
WORKING, DONE = {"status": "working"}, {"status": "done"}

NAMING = [
    Case("spawn name overrides a placeholder", make_run("a", "ned-land"), {"a": NED}),
    Case(
        "description prefix names the member",
        make_run("a", None, "🧪 Phileas Fogg: Run validation"),
        {"a": FOGG | {"taskSummary": "Run validation", "description~": "on time"}},
    ),
    Case("prefix with a dash", make_run("a", None, "Aouda - fix the gauge"), {"a": AOUDA}),
    Case("prefix with a role in brackets", make_run("a", None, "Aouda (Frontend): Gauge"), {"a": AOUDA}),
    Case(
        "prompt opening names the member",
        make_run("a", "check", "Check", prompt="\nYou are Captain Nemo, the Lead."),
        {"a": NEMO},
    ),
    Case("prompt opening with an article", make_run("a", prompt="You are the Scribe. Merge the inbox."), {"a": SCRIBE}),
    Case(
        "runSubagent carries only a prompt",
        make_run("a", prompt="You are **Ned Land**, the Backend Dev.", tool="runSubagent", mode=None),
        {"a": NED},
    ),
    Case("the agent tool is a spawn tool", make_run("a", "aouda", tool="agent"), {"a": AOUDA}),
    Case(
        "arguments may be a JSON string",
        [
            make_event("tool.execution_start", toolCallId="a", toolName="task", arguments='{"name": "aouda"}'),
            make_run_started("a"),
        ],
        {"a": AOUDA},
    ),
    Case("slot alias in the spawn name", make_run("a", "backend-dev"), {"a": NED}),
    Case("slot alias in the runtime name", [make_run_started("a", "tester", "tester")], {"a": FOGG}),
    Case("a name overrides a slot alias", make_run("a", "tester", "🔧 Ned Land: Write tests"), {"a": NED}),
    Case(
        "a custom agent's own name overrides the spawn hint",
        [make_spawn("a", "ned-land"), make_run_started("a", "aouda", "Aouda")],
        {"a": AOUDA},
    ),
    Case("case, spaces and underscores do not matter", make_run("a", "  NED_LAND "), {"a": NED}),
    Case("a numbered repeat is the same member", make_run("a", "ned-land-2"), {"a": NED}),
    Case("leading words count under the coordinator", [*COORDINATOR, *make_run("a", "aouda-gauge")], {"a": AOUDA}),
    Case(
        "leading words do not count without it",
        make_run("a", "data-migration", "Migrate rows"),
        {"a": make_expected_card("data-migration", None)},
        files={TEAM: make_team_file("Data | Analyst")},
    ),
    Case(
        "a later deselection renames nobody",
        [*COORDINATOR, *make_run("a", "aouda-gauge"), make_event("subagent.deselected"), make_turn_start("a")],
        {"a": AOUDA},
    ),
    Case(
        "a role in the prefix is only a topic",
        make_run("a", "scan", "Tester: find the fixtures"),
        {"a": make_expected_card("scan", None)},
    ),
    Case(
        "an explorer's prefix counts only under the coordinator",
        [
            make_spawn("a", "scan", "Data: find loaders"),
            make_run_started("a", "explore", "scan"),
            *COORDINATOR,
            make_spawn("b", None, "📊 Data: Read the schema"),
            make_run_started("b", "explore", "Explore Agent"),
        ],
        {"a": make_expected_card("scan", None), "b": make_expected_card("Data", "Analyst")},
        files={TEAM: make_team_file("Data | Analyst")},
    ),
    Case(
        "a mention is not an identity",
        [*COORDINATOR, *make_run("a", "review", "Review Ned Land's change", prompt="Aouda asked for this.")],
        {"a": make_expected_card("review", None)},
    ),
    Case(
        "a prefix that names nobody stays in the task",
        make_run("a", None, "Fix: login redirect"),
        {"a": GENERIC | {"taskSummary": "Fix: login redirect"}},
    ),
    Case(
        "blank labels fall through",
        [make_spawn("a", " ", "Aouda: Gauge"), make_run_started("a", "", "")],
        {"a": AOUDA},
        warns="blank",
    ),
    Case(
        "blank labels are logged, and the instance id is the last resort",
        [make_run_started("a", "", " ")],
        {"a": {"displayName~": "instance", "role": None, "stableIdentityKey": None}},
        warns="blank",
    ),
    Case(
        "an instance id never joins the roster",
        [make_run_started("a") | {"agentId": "aouda"}],
        {"a": GENERIC | {"stableIdentityKey": None}},
    ),
    Case(
        "hints follow toolCallId, not order",
        [make_spawn("a", "aouda"), make_spawn("b", "ned-land"), make_run_started("b"), make_run_started("a")],
        {"a": AOUDA, "b": NED},
    ),
    Case(
        "the hint outlives a background spawn call",
        [
            make_spawn("a", "aouda", "Aouda: Gauge"),
            make_tool_completed(None, "a"),
            make_run_started("a"),
            make_tool_started("a", "t", "grep"),
        ],
        {"a": AOUDA | WORKING | {"taskSummary": "Gauge"}},
    ),
    Case("a spawn alone makes no card", [make_spawn("a", "aouda")]),
    Case("a selection alone makes no card", [make_agent_selected("Scribe")]),
    Case(
        "a selection is used once",
        [make_turn_start(), make_agent_selected("Scribe"), make_run_started("a"), make_run_started("b")],
        {"a": SCRIBE, "b": GENERIC},
    ),
    Case(
        "a selection skips a run that has a name",
        [make_turn_start(), make_agent_selected("Scribe"), *make_run("a", "aouda"), make_run_started("b")],
        {"a": AOUDA, "b": SCRIBE},
    ),
    Case("a selection expires", [make_agent_selected("Scribe"), make_pause(30), make_run_started("a")], {"a": GENERIC}),
    Case(
        "a selection ends with deselection",
        [make_agent_selected("Scribe"), make_event("subagent.deselected"), make_run_started("a")],
        {"a": GENERIC},
    ),
    Case(
        "the root's own agent is no hint",
        [make_agent_selected("tester"), make_turn_start(), make_run_started("a")],
        {"a": GENERIC},
    ),
    Case("the coordinator is no hint", [make_agent_selected("Squad"), make_run_started("a")], {"a": GENERIC}),
    Case(
        "a selection inside a run renames nobody",
        [*make_run("a", "aouda"), make_agent_selected("Scribe", run_id="a"), make_run_started("b")],
        {"a": AOUDA, "b": GENERIC},
    ),
    Case(
        "a custom agent outside the roster keeps its label",
        [make_spawn("a", "check-indexes"), make_run_started("a", "db-doctor", "DB Doctor")],
        {"a": make_expected_card("DB Doctor", None)},
    ),
    Case(
        "chrome is on under the coordinator",
        COORDINATOR,
        squad={"active": True, "teamName": "Nautilus", "coordinatorName": "Squad"},
    ),
    Case(
        "hidden chrome still resolves names",
        [*COORDINATOR, *make_run("a", "aouda"), make_event("subagent.deselected"), *make_run("b", "tester")],
        {"a": AOUDA, "b": FOGG},
        squad={"active": False, "teamName": "Nautilus"},
    ),
    Case(
        "a bound selection leaves the chrome on",
        [*COORDINATOR, make_agent_selected("Scribe"), make_run_started("a")],
        {"a": SCRIBE},
        squad={"active": True},
    ),
    Case(
        "no Squad at all",
        make_run("a", "scout", "Find the tests"),
        {"a": make_expected_card("scout", None, taskSummary="Find the tests")},
        files={},
    ),
]

PERMISSION_REQUEST = make_event(
    "permission.requested",
    "a",
    requestId="r",
    permissionRequest={"kind": "shell", "toolCallId": "t", "fullCommandText": "rm -r build"},
)
PERMISSION_GRANTED = make_event("permission.completed", "a", requestId="r", result={"kind": "approved"})
RUN_A = make_run("a", "aouda", "Aouda: Gauge")

LIFECYCLE = [
    Case(
        "a shell command is running",
        [*RUN_A, make_tool_started("a", "t", "bash", command="pytest -q")],
        {"a": {"activity": "running", "activityLabel~": "pytest -q"}},
    ),
    Case(
        "an edit names its file",
        [*RUN_A, make_tool_started("a", "t", "edit", path="C:\\work\\src\\gauge.ts")],
        {"a": {"activity": "writing", "activityLabel~": "gauge.ts"}},
    ),
    Case(
        "a tool still open shows when a later one ends",
        [
            *RUN_A,
            make_tool_started("a", "t", "bash", command="make"),
            make_tool_started("a", "u", "view", path="x"),
            make_tool_completed("a", "u"),
        ],
        {"a": {"activity": "running", "toolCalls": 2}},
    ),
    Case(
        "between tools a run is thinking",
        [*RUN_A, make_tool_started("a", "t", "view", path="x"), make_tool_completed("a", "t")],
        {"a": WORKING | {"activity": "thinking"}},
    ),
    Case(
        "a failed tool does not fail the run",
        [*RUN_A, make_tool_started("a", "t", "view"), make_tool_completed("a", "t", False)],
        {"a": WORKING},
    ),
    Case(
        "a permission request waits, and says for what",
        [*RUN_A, make_tool_started("a", "t", "bash"), PERMISSION_REQUEST],
        {"a": {"status": "waiting", "waitingFor~": "rm -r build"}},
    ),
    Case(
        "work after the request leaves it waiting",
        [*RUN_A, PERMISSION_REQUEST, make_turn_start("a"), make_tool_started("a", "t", "bash")],
        {"a": {"status": "waiting"}},
    ),
    Case(
        "an answer ends the wait",
        [*RUN_A, make_tool_started("a", "t", "bash"), PERMISSION_REQUEST, PERMISSION_GRANTED],
        {"a": WORKING | {"waitingFor": None}},
    ),
    Case(
        "the model follows the run, even from before its start",
        [
            make_spawn("a", "aouda"),
            make_event("session.model_change", "a", newModel="m2"),
            make_run_started("a"),
            make_event("session.model_change", newModel="root-model"),
        ],
        {"a": {"model": "m2"}},
    ),
    Case("updates without a start make no card", [make_tool_started("a", "t", "view"), make_reply("a", "Hello")]),
    Case("completion keeps the name", [*RUN_A, make_run_completed("a")], {"a": AOUDA | DONE | {"activity": None}}),
    Case("cancelled is not done", [*RUN_A, make_run_completed("a", cancelled=True)], {"a": {"status": "cancelled"}}),
    Case(
        "a woken run works again",
        [*RUN_A, make_run_completed("a"), make_event("user.message", "a", content="More"), make_turn_start("a")],
        {"a": AOUDA | WORKING},
    ),
    Case(
        "a woken run ends with its reply",
        [*RUN_A, make_run_completed("a"), make_turn_start("a"), make_reply("a", "Done")],
        {"a": DONE},
    ),
    Case(
        "a second start is the same card",
        [*RUN_A, make_run_completed("a"), make_run_started("a")],
        {"a": AOUDA | WORKING},
    ),
    Case(
        "a root turn or abort leaves background runs alone",
        [*RUN_A, make_turn_start(), make_event("abort", reason="user_abort"), make_event("user.message", content="Hi")],
        {"a": WORKING},
    ),
    Case(
        "a sync run ends with its spawn call",
        [*make_run("a", "aouda", mode="sync"), make_tool_completed(None, "a")],
        {"a": DONE},
    ),
    Case(
        "resume leaves no ghost",
        [*RUN_A, PERMISSION_REQUEST, make_event("session.resume")],
        {"a": {"status": "interrupted", "waitingFor": None}},
    ),
    Case(
        "a join of live work interrupts nothing",
        [*RUN_A, make_event("session.resume", sessionWasActive=True)],
        {"a": WORKING},
    ),
    Case("shutdown leaves no ghost", [*RUN_A, make_event("session.shutdown")], {"a": {"status": "interrupted"}}),
    Case("an idle session leaves no ghost", [*RUN_A, make_event("session.idle")], {"a": {"status": "interrupted"}}),
    Case(
        "work after idle revives the run",
        [*RUN_A, make_event("session.idle"), make_tool_started("a", "t", "view")],
        {"a": WORKING},
    ),
]

RUN_B = make_run("b", "aouda", "Aouda: Style")
FAILURE = make_event("subagent.failed", "a", toolCallId="a", error="The model refused.")
POLICY = [
    Case(name, events, cards, policy="identity")
    for name, events, cards in [
        ("concurrent runs of one agent coexist", [*RUN_A, *RUN_B], {"a": AOUDA, "b": AOUDA}),
        (
            "a finished run folds into the live one",
            [*RUN_A, *RUN_B, make_run_completed("b")],
            {"a": AOUDA | {"runCount": 2}},
        ),
        (
            "the last to finish owns the card",
            [*RUN_A, *RUN_B, make_run_completed("b"), make_run_completed("a")],
            {"a": DONE},
        ),
        (
            "a woken old run takes the card back",
            [*RUN_A, make_run_completed("a"), *RUN_B, make_run_completed("b"), make_turn_start("a")],
            {"a": WORKING},
        ),
        ("a stale concurrent run without a tool folds", [*RUN_A, make_pause(600), *RUN_B], {"b": AOUDA}),
        ("of two stale concurrent runs, one stays", [*RUN_A, *RUN_B, make_pause(600), make_turn_start()], {"b": AOUDA}),
        (
            "a failure is not hidden by a concurrent run",
            [*RUN_A, *RUN_B, FAILURE],
            {"a": {"status": "failed"}, "b": WORKING},
        ),
        ("a retry folds the failure", [*RUN_A, FAILURE, *RUN_B], {"b": WORKING}),
        (
            "a concurrent run with an open tool never folds",
            [*RUN_A, make_tool_started("a", "t", "bash"), make_pause(600), *RUN_B],
            {"a": {}, "b": {}},
        ),
        (
            "a waiting concurrent run never folds",
            [*RUN_A, PERMISSION_REQUEST, make_pause(600), *RUN_B],
            {"a": {}, "b": {}},
        ),
        (
            "aliases are one identity",
            [*make_run("a", "tester"), make_run_completed("a"), *make_run("b", "phileas-fogg")],
            {"b": FOGG},
        ),
        (
            "the owner inherits what it lacks",
            [*RUN_A, make_run_completed("a"), *make_run("b", "aouda")],
            {"b": {"taskSummary": "Gauge"}},
        ),
        (
            "labels outside the roster fold too",
            [*make_run("a", "scout"), make_run_completed("a"), *make_run("b", "scout")],
            {"b": {}},
        ),
        (
            "placeholders never fold",
            [make_run_started("a"), make_run_completed("a"), make_run_started("b")],
            {"a": DONE, "b": WORKING},
        ),
    ]
] + [Case("by instance, every run stays", [*RUN_A, make_run_completed("a"), *RUN_B], {"a": DONE, "b": WORKING})]

TWO_ROWS, TWO_MEMBERS = ("Ishmael | Tester", "Queequeg | Lead"), {"Ishmael": "Tester", "Queequeg": "Lead"}
QA_RUN, ISHMAEL = make_run("a", "qa"), {"a": make_expected_card("Ishmael", "Tester")}


def make_casting_case(name: str, path: str, content: object) -> Case:
    return Case(name, QA_RUN, ISHMAEL, files={TEAM: make_team_file(*TWO_ROWS), path: json.dumps(content)})


def make_casting_history(*casts: dict[str, object]) -> dict[str, object]:
    return {"assignment_cast_snapshots": {f"cast-{index}": cast for index, cast in enumerate(casts)}}


ROSTER = [
    Case("another heading", files={TEAM: make_team_file(*TWO_ROWS, heading="## Team Roster")}, members=TWO_MEMBERS),
    Case("no heading", files={TEAM: make_team_file(*TWO_ROWS, heading="")}, members=TWO_MEMBERS),
    Case(
        "other column titles and order",
        files={TEAM: make_team_file("Tester | Ishmael", "Lead | Queequeg", columns="ROLE | Agent")},
        members=TWO_MEMBERS,
    ),
    Case(
        "decorated names",
        files={TEAM: make_team_file("🧪 **Ishmael** | Tester", "[Queequeg](q.md) | `Lead`")},
        members=TWO_MEMBERS,
    ),
    Case(
        "Windows line ends and a byte order mark",
        files={TEAM: b"\xef\xbb\xbf" + make_team_file(*TWO_ROWS).replace("\n", "\r\n").encode()},
        members=TWO_MEMBERS,
    ),
    Case("the legacy folder", files={".ai-team/team.md": make_team_file(*TWO_ROWS)}, members=TWO_MEMBERS),
    Case(
        "tables of others are not members",
        members=TWO_MEMBERS,
        files={
            TEAM: "\n".join(
                [
                    make_team_file("Ahab | Coordinator", heading="## Coordinator"),
                    make_team_file(*TWO_ROWS, "@copilot | Coding Agent"),
                    make_team_file("Pat | Owner", heading="## Human Members"),
                    make_team_file("Flask | Docs", heading="## Alumni"),
                    make_team_file("Python | 3.12", heading="## Stack", columns="Name | Version"),
                ]
            )
        },
    ),
    Case(
        "a retired row is not active",
        members=TWO_MEMBERS,
        files={
            TEAM: make_team_file(
                "Ishmael | Tester | ✅ Active",
                "Queequeg | Lead | 👤 Active",
                "Stubb | Docs | 🔒 Retired",
                columns="Name | Role | Status",
            )
        },
    ),
    Case("an empty table", files={TEAM: make_team_file()}, members={}),
    Case(
        "accents do not matter",
        make_run("a", "zoe"),
        {"a": make_expected_card("Zoë", "Design")},
        files={TEAM: make_team_file("Zoë | Design")},
    ),
    Case(
        "names in other scripts stay apart",
        make_run("a", None, "小林: 検証"),
        {"a": make_expected_card("小林", "QA")},
        files={TEAM: make_team_file("田中 | Lead", "小林 | QA")},
    ),
    Case(
        "the charter folder is an alias",
        make_run("a", "fact-checker"),
        {"a": make_expected_card("Starbuck", "Verifier")},
        files={
            TEAM: make_team_file(
                "Starbuck | Verifier | [charter](agents/fact-checker/charter.md)", columns="Name | Role | Charter"
            )
        },
    ),
    Case(
        "a role held by one member is an alias",
        make_run("a", "tester"),
        ISHMAEL,
        files={TEAM: make_team_file(*TWO_ROWS)},
    ),
    Case(
        "a shared role names nobody",
        make_run("a", "tester"),
        {"a": make_expected_card("tester", None)},
        files={TEAM: make_team_file("Ishmael | Tester", "Queequeg | Tester")},
    ),
    make_casting_case("registry keyed by slot", REGISTRY, {"agents": {"qa": {"persistent_name": "Ishmael"}}}),
    make_casting_case("registry as a list", REGISTRY, {"agents": [{"persistent_name": "Ishmael", "role": "QA"}]}),
    make_casting_case("registry as a bare list", REGISTRY, [{"persistent_name": "Ishmael", "role": "QA"}]),
    make_casting_case(
        "a previous name is an alias",
        REGISTRY,
        {"agents": {"ishmael": {"persistent_name": "Ishmael", "previous_name": "QA"}}},
    ),
    make_casting_case("snapshots inside the registry", REGISTRY, make_casting_history({"agents": {"qa": "Ishmael"}})),
    make_casting_case("snapshot as agent_map", HISTORY, make_casting_history({"agent_map": {"qa": "Ishmael"}})),
    make_casting_case("snapshot from name to slot", HISTORY, make_casting_history({"agents": {"Ishmael": "QA"}})),
    make_casting_case(
        "snapshot as a list", HISTORY, {"assignments": [{"agents": [{"name": "Ishmael", "role": "QA"}]}]}
    ),
    make_casting_case(
        "the latest snapshot wins",
        HISTORY,
        make_casting_history(
            {"agents": {"qa": "Ishmael"}, "created_at": "2026-06-01T00:00:00Z"},
            {"agents": {"qa": "Queequeg"}, "created_at": "2026-01-01T00:00:00Z"},
        ),
    ),
    Case(
        "team.md outranks a stale registry",
        members=TWO_MEMBERS,
        files={
            TEAM: make_team_file(*TWO_ROWS),
            REGISTRY: '{"agents": {"qa": {"persistent_name": "Fedallah", "status": "active"}}}',
        },
    ),
    Case(
        "a broken registry costs only its aliases",
        make_run("a", "ishmael"),
        ISHMAEL,
        files={TEAM: make_team_file(*TWO_ROWS), REGISTRY: '{"agents": {'},
        warns="registry.json",
    ),
    Case(
        "from a subfolder",
        files={TEAM: make_team_file(*TWO_ROWS), "src/deep/x": ""},
        cwd="src/deep",
        members=TWO_MEMBERS,
    ),
    Case(
        "not past the repository's top",
        files={TEAM: make_team_file(*TWO_ROWS), "inner/.git/HEAD": ""},
        cwd="inner",
        members={},
    ),
    Case(
        "a worktree uses the main checkout",
        cwd="tree",
        members=TWO_MEMBERS,
        files={
            "main/.squad/team.md": make_team_file(*TWO_ROWS),
            "main/.git/worktrees/tree/commondir": "../..\n",
            "tree/.git": "gitdir: ../main/.git/worktrees/tree\n",
        },
    ),
    Case(
        "teamRoot from another environment",
        members=TWO_MEMBERS,
        files={TEAM: make_team_file(*TWO_ROWS), CONFIG: json.dumps({"version": 1, "teamRoot": "D:\\code\\pequod"})},
    ),
    Case(
        "teamRoot links to another repository",
        cwd="app",
        members=TWO_MEMBERS,
        files={
            "app/" + TEAM: make_team_file(),
            "app/" + CONFIG: '{"version": 1, "teamRoot": "../hq"}',
            "hq/" + TEAM: make_team_file(*TWO_ROWS),
        },
    ),
]

GOOD, END = encode_log(RUN_A), encode_log([make_run_completed("a")], first_index=50)
MALFORMED = [
    Case("an empty log", b""),
    Case(
        "a line separator inside a string",
        encode_log(make_run("a", "aouda", "Aouda: one\u2028two")) + END,
        {"a": AOUDA | DONE},
    ),
    Case("a last line cut short", GOOD + END[:40], {"a": WORKING}, warns="line 3"),
    Case("a last line without its newline", GOOD + END[:-1], {"a": DONE}),
    Case(
        "a torn line joined to a whole event",
        GOOD + b'{"type":"assistant.message","data":{"con' + END,
        {"a": DONE},
        warns="line 3",
    ),
    Case("zero bytes after a crash", GOOD + b"\0" * 1728 + END, {"a": DONE}),
    Case("a line that is no event", GOOD + b"oops\n[1]\n" + END, {"a": DONE}, warns="line 3\nline 4"),
    Case(
        "Windows line ends, a byte order mark and blank lines",
        b"\xef\xbb\xbf" + (GOOD + b"\n" + END).replace(b"\n", b"\r\n"),
        {"a": AOUDA | DONE},
    ),
    Case(
        "another key order and spacing",
        b"".join(
            json.dumps(json.loads(line), sort_keys=True).encode() + b"\n" for line in (GOOD + END).split(b"\n")[:-1]
        ),
        {"a": AOUDA | DONE},
    ),
    Case(
        "text cut in the middle of an emoji",
        encode_log(make_run("a", "aouda", "Aouda: CUT")).replace(b"CUT", b"Gauge \\ud83d") + END,
        {"a": AOUDA | DONE | {"taskSummary~": "Gauge"}},
    ),
    Case(
        "unknown events and fields",
        [*RUN_A, make_event("future.thing", "a", x=1), make_run_completed("a", novel={})],
        {"a": DONE},
    ),
    Case(
        "spawn arguments of the wrong type",
        [make_spawn("a", ["x"], "Aouda: Gauge"), make_run_started("a")],
        {"a": AOUDA},
    ),
    Case(
        "an event sent twice counts once",
        GOOD + encode_log([make_tool_started("a", "t", "view"), make_tool_completed("a", "t")], first_index=9) * 2,
        {"a": {"toolCalls": 1}},
    ),
    Case(
        "a line of five megabytes",
        [*RUN_A, make_tool_started("a", "t", "create", path="big", file_text="x" * 5_000_000)],
        {"a": {"activity": "writing"}},
    ),
]

GROUPS = {"naming": NAMING, "lifecycle": LIFECYCLE, "policy": POLICY, "roster": ROSTER, "malformed": MALFORMED}
