"""The initial inputs of the fuzz targets."""

import json
import sqlite3
from contextlib import closing
from typing import get_args

from avatar_bridge.extension.protocol import Hello
from tests.integration.acceptance import real_world_cases
from tests.integration.acceptance.cases import GROUPS, TEAM
from tests.support import builders
from tests.support.builders import encode_log

INBOX = ".squad/decisions/inbox/aouda-svg.md"
PATCH = f"*** Add File: {INBOX}\n+# 2026-01-01: SVG\n+Why\n"
PATCH += "*** Update File: x.py\n*** Move to: y.py\n@@\n-a\n+b\n*** Delete File: z.py\n*** End Patch"
MARKDOWN = ["# A\n> 3. *b* `c` ``d`e`` [f](g) ![h](i)\n\n```\nj\n```", "|a|b|\n|-|-|\n|@c|<d> www.h.com #1 &amp;|"]

FORM_SCHEMA = {
    "properties": {
        "name": {"type": "string", "minLength": 2, "maxLength": 4},
        "mail": {"type": "string", "format": "email"},
        "day": {"type": "string", "format": "date"},
        "db": {"type": "string", "oneOf": [{"const": "pg", "title": "Postgres"}]},
        "depth": {"type": "integer", "minimum": 0, "maximum": 300},
        "dive": {"type": "boolean"},
        "crew": {"type": "array", "items": {"enum": ["a", "b"]}, "maxItems": 1},
    },
    "required": ["dive"],
}
DIFFS = [f"{PATCH}\0@@\n+a\ndiff --git a/y.py b/y.py\n@@\n-b\n[Truncated]"]
PROMPTS = ["You are CHARTER\n" + builders.make_squad_prompt("Ned", "Go")[-300:] + "\nWORKTREE_PATH: /a"]
DECISIONS = [f"{INBOX}\n{PATCH}", f"cat > {INBOX} <<'E'\n# SVG\nWhy\nE"]


def iterate_cases():
    return (case for group in (GROUPS | real_world_cases.GROUPS).values() for case in group)


def generate_case_logs():
    """Yield the first 4 KiB of each acceptance case's log."""
    yield from (
        (case.events if isinstance(case.events, bytes) else encode_log(case.events))[:4096]
        for case in iterate_cases()
        if case.events
    )


def list_case_files(*, is_team_file):
    """Return the acceptance cases' `team.md` files, or all their other files."""
    return [
        content
        for case in iterate_cases()
        for name, content in (case.files or {}).items()
        if (name == TEAM) == is_team_file
    ]


def generate_work_logs():
    """Yield complete sessions, each with one kind of tool call or usage event."""
    start_events = [
        builders.make_session_start(),
        builders.make_prompt(None, "Dive"),
        *builders.make_run("a", "aouda", prompt="You are Aouda"),
    ]
    for work_events in (
        builders.make_file_edit("a", "t", "x.py", "@@ -1 +1 @@\n-a\n+b", old_str="a", new_str="b"),
        [builders.make_tool_started("a", "t", "apply_patch", input=PATCH), builders.make_tool_completed("a", "t")],
        builders.make_shell_call("a", "t", "git worktree add ../b && git commit -m Dive", output="[main 1234567] Dive"),
        [builders.make_event("assistant.usage", "a", **builders.make_call_usage(500, 1), cost=1)],
        [builders.make_event("session.usage_checkpoint", totalNanoAiu=1e9, totalPremiumRequests=1)],
    ):
        end_events = [
            builders.make_reply("a", "Ok"),
            builders.make_run_completed("a", totalTokens=500),
            builders.make_reply(None, "*Done*"),
        ]
        yield encode_log(
            [*start_events, *work_events, *end_events, builders.make_shutdown(2000, 3, totalPremiumRequests=1)]
        )


def generate_link_streams():
    """Yield what each kind of client sends on the link."""
    controls = [
        builders.make_event("bridge.history", firstEventId="event-1"),
        *(
            builders.make_event("bridge.reset"),
            *builders.make_run("a", "aouda"),
            builders.make_event("bridge.caught_up"),
        ),
        builders.make_event(
            "bridge.check", mainAtWork=True, tasks=[{"toolCallId": "a", "status": "idle"}], permissions=[]
        ),
        *(builders.make_event("bridge.shown"), builders.make_event("bridge.code", digest="d", typed=False)),
        builders.make_event("bridge.reply", requestId="1", ok=True, found={}),
    ]
    for kind in get_args(Hello.__annotations__["type"]):
        hello = {"type": kind, "pid": 2**30, "sessionId": "s", "folder": "f", "log": "l", "copilotHome": "c"}
        hello |= {"shownAt": 1, "text": "Go"}
        yield json.dumps(hello).encode() + b"\n" + (encode_log(controls) if kind in ("terminal", "approvals") else b"")


def generate_requests():
    """Yield one request of each kind, with the values of an answer."""
    permission_request = {"kind": "shell", "fullCommandText": "make", "diff": "+a", "args": {"a": 1}}
    values = {"name": "Ned", "mail": "a@b", "day": "1866-07-20", "db": "pg", "depth": 0, "dive": False, "crew": ["b"]}
    for kind, data, answer_values in (
        ("permission", {"permissionRequest": permission_request, "promptRequest": {"paths": ["a"]}}, {"reason": "No"}),
        ("elicitation", {"message": "?", "requestedSchema": FORM_SCHEMA, "elicitationSource": "s"}, values),
        ("user_input", {"question": "?", "choices": ["a"], "allowFreeform": False}, {"answer": "a"}),
        ("exit_plan_mode", {"summary": "s", "planContent": "p", "actions": ["interactive"]}, {"feedback": "f"}),
        ("session_limits_exhausted", {"usedAiCredits": 1, "maxAiCredits": 1}, {"credits": 1}),
    ):
        yield json.dumps({"type": f"{kind}.requested", "data": data, "values": answer_values}).encode()


def create_todo_files():
    """Return the content of a todo database and of a plan."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(
            """PRAGMA page_size = 512; CREATE TABLE todos (id, title, description, status);
            CREATE TABLE todo_deps (todo_id, depends_on); INSERT INTO todo_deps VALUES ('b', 'a');
            INSERT INTO todos VALUES ('a', 'Dive', 'Deep', 'pending'), ('b', 'Rise', NULL, 'done')"""
        )
        return [db.serialize(), "- [x] Dive\n1. [ ] Rise"]
