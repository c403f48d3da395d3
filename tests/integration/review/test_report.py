import re

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from avatar_bridge.review.escaping import escape_inline, format_blockquote
from tests.support.builders import (
    COORDINATOR,
    encode_recent_events,
    make_call_usage,
    make_event,
    make_failing_calls,
    make_file_write,
    make_permission_request,
    make_prompt,
    make_reply,
    make_run,
    make_run_completed,
    make_session_start,
    make_shutdown,
    make_tool_completed,
    make_tool_started,
)
from tests.support.environment import create_sample_project

MARKUP_FRAGMENTS = [
    *"`*_[]()<>!\\|#@&~-+=:. \n",
    "http://h.com",
    "www.h.com",
    "www.1h.x1",
    "a@h.com",
    "<img src=x>",
    "[a](b)",
    "#12",
    "1.",
    "x",
]
AUTOLINK_PATTERN = re.compile(r"@|://|www\.|#\d|h\.com")


@given(st.lists(st.sampled_from(MARKUP_FRAGMENTS), max_size=14).map("".join))
def test_escaped_text_renders_no_markup(text):
    for markdown in (f"- **Name** ({escape_inline(text)})", escape_inline(text), "\n".join(format_blockquote(text))):
        tokens = [part for token in MarkdownIt().enable("table").parse(markdown) for part in token.children or [token]]
        kinds = {re.sub("_open|_close", "", token.type) for token in tokens}
        assert kinds <= {
            "text",
            "code_inline",
            "paragraph",
            "strong",
            "bullet_list",
            "list_item",
            "blockquote",
            "inline",
        }
        assert not any(AUTOLINK_PATTERN.search(token.content) for token in tokens if token.type == "text")


def test_report_lists_runs_and_omits_their_prompts_commands_and_output(environment):
    decides = [
        make_tool_started("a", "d", "squad_state-squad_decide", summary="Draw in SVG"),
        make_tool_completed("a", "d"),
    ]
    events = [
        *(make_session_start(environment.project), *COORDINATOR, make_prompt(None, "Build the gauge")),
        *make_run("a", "aouda", "Aouda: Gauge", prompt="SECRET"),
        *make_run("b", "ned-land", "Ned Land: Formula"),
        *make_run("c", "phileas-fogg"),
        *(
            *make_file_write("a", "src/gauge.js"),
            *decides,
            *make_failing_calls("a", "SECRET"),
            make_reply("a", "SECRET"),
        ),
        make_run_completed("a", totalTokens=1200),
        make_event("subagent.failed", "b", toolCallId="b", error="The model is gone"),
        make_permission_request("c", "r", "SECRET"),
        make_reply(None, "**Done**, says @aouda:\n```\nSECRET\n```\nTry `npm test SECRET`."),
    ]
    report = environment.run_command("report", environment.write_log(encode_recent_events(*events))).stdout
    for line in (
        "### 1. Build the gauge",
        "- **Aouda** (Gauge): done, in trouble",
        "  - Changed `src/gauge.js`",
        "- **Aouda** (Gauge): Failed 5 times at one command.",
        "- **Ned Land** (Formula): failed. The model is gone",
        "- **Phileas Fogg** waits for a permission.",
        "- **Aouda**: Draw in SVG",
        "> Done, says `@aouda`:",
        "- Aouda: 1,200 tokens",
    ):
        assert f"\n{line}" in report
    assert "SECRET" not in report


def test_since_selects_the_recent_turns_of_this_projects_sessions(environment):
    def write_session(name, directory, *turns):
        content = encode_recent_events(make_session_start(directory, name), seconds_ago=turns[0][1])
        for text, ago in turns:
            content += encode_recent_events(
                make_prompt(None, text), make_reply(None, "Ok."), make_shutdown(1000, 2), seconds_ago=ago
            )
        environment.write_log(content, name)

    write_session("long", environment.project, ("Last week", 600_000), ("Tonight", 7000))
    write_session("old", environment.project, ("Long ago", 900_000))
    write_session("inner", environment.project / "src", ("In a subfolder", 60))
    write_session("other", create_sample_project(environment.home / "other"), ("Elsewhere", 30))
    report = environment.run_command("report", "--since", "12h").stdout
    assert re.findall(r"^#### (.*)", report, re.MULTILINE) == ["2. Tonight", "1. In a subfolder"]
    assert "1 earlier turn left out" in report
    assert environment.run_command("report").stdout.startswith("# In a subfolder")
    assert "no session" in environment.run_command("report", cwd=environment.copilot_home, status=1).stderr


def test_since_lists_forked_turns_once_and_counts_only_listed_turns(environment):
    def turn(text, tokens, ago):
        call, used = text.lower(), make_call_usage(tokens, tokens / 1000)
        decides = [make_tool_started(call, "d", "squad_decide", summary=f"Rule {text}"), make_tool_completed(call, "d")]
        spends = [make_event("session.usage_record", by, usage=used) for by in (None, call)]
        return encode_recent_events(
            make_prompt(None, text),
            *make_run(call, "aouda"),
            *decides,
            *spends,
            make_run_completed(call),
            seconds_ago=ago,
        )

    copied = turn("Old", 1000, 90_000) + turn("Shared", 2000, 900)
    environment.write_log(
        encode_recent_events(make_session_start(environment.project, "parent"), seconds_ago=90_001)
        + copied
        + turn("Later", 8000, 60),
        "parent",
    )
    environment.write_log(
        encode_recent_events(make_session_start(environment.project, "fork"), seconds_ago=600)
        + copied
        + turn("Own", 4000, 300),
        "fork",
    )
    report = environment.run_command("report", "--since", "1h").stdout
    assert re.findall(r"^#### .*? (.*)", report, re.MULTILINE) == ["Shared", "Later", "Own"]
    assert re.findall("Rule (.*)", report) == ["Shared", "Later", "Own"]
    assert re.findall(r"^- (\w+: .*|\*\*Total.*)", report, re.MULTILINE) == [
        "Aouda: 10,000 tokens, 10.00 credits",
        "Copilot: 10,000 tokens, 10.00 credits",
        "**Total of these turns: 20,000 tokens, 20.00 credits**",
        "Aouda: 4,000 tokens, 4.00 credits",
        "Copilot: 4,000 tokens, 4.00 credits",
        "**Total of these turns: 8,000 tokens, 8.00 credits**",
    ]


def test_paths_stay_short_when_the_session_changes_directory(environment):
    moved = make_event("session.resume", context={"cwd": "/moved"})
    plan = "/home/dev/.copilot/session-state/03f366ce-4977-49ed-a050-513eda73a88f/plan.md"
    events = [
        make_session_start("/old"),
        make_prompt(None, "One"),
        *make_file_write(None, "/old/src/a.py"),
        *make_file_write(None, plan),
        moved,
    ]
    report = environment.run_command(
        "report",
        environment.write_log(
            encode_recent_events(*events, make_prompt(None, "Two"), *make_file_write(None, "/moved/b.py"))
        ),
    ).stdout
    assert re.findall("hanged (`.*)", report) == ["`src/a.py`", "`b.py`"]


def test_each_turn_has_its_own_files_and_failure_and_no_absolute_path(environment):
    events = [
        *(
            make_session_start(environment.project),
            make_prompt(None, "One"),
            *make_run("a", "aouda"),
            *make_file_write("a", "one.txt"),
            make_run_completed("a"),
        ),
        make_event("session.error", message="No model"),
        *(
            make_prompt(None, "Two"),
            make_prompt("a", "More"),
            *make_file_write("a", f"{environment.home}/tree/two.txt"),
            make_reply("a", "Ok."),
        ),
        *make_file_write(None, "/etc/elsewhere/three.txt"),
    ]
    report = environment.run_command("report", environment.write_log(encode_recent_events(*events))).stdout
    assert re.findall("hanged (`.*)", report) == ["`one.txt`", "`../tree/two.txt`", "`…/three.txt`"]
    assert "- Turn 1: failed. No model" in report and "Turn 2" not in report
    assert report.count("**Aouda**: done, a follow-up") == 1
