"""A run's transcript, as a client requests it from a running server."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.builders import (
    encode_log,
    encode_recent_events,
    make_event,
    make_failing_calls,
    make_file_edit,
    make_pause,
    make_prompt,
    make_reply,
    make_run,
    make_run_completed,
    make_session_start,
    make_shell_call,
    make_squad_prompt,
    make_tool_completed,
    make_tool_started,
)
from tests.support.environment import RECORDINGS, get_recording_name, read_recording
from tests.support.fake_extension import FakeExtension

RUN_ID = "instance-a"


def get_plain_text(nodes):
    return "".join(node if isinstance(node, str) else get_plain_text(node["children"]) for node in nodes)


def list_messages(transcript):
    return [(message["kind"], get_plain_text(message["text"])) for message in transcript["messages"]]


def request_transcript(client, instance_id=RUN_ID, **options):
    return client.send_request("transcript", instanceId=instance_id, **options)["transcript"]


@pytest.fixture
def watch_events(environment):
    def watch_events(*events):
        file = environment.write_log(encode_log([make_session_start(environment.project), *events]))
        return environment.start_server("watch", file).connect_client(cards="instance").wait_until_loaded()

    return watch_events


def test_messages_are_untruncated_and_a_squad_prompt_is_split_at_its_request(watch_events):
    prompt, result = make_squad_prompt("Aouda", "Build it"), "word " * 5000 + "APPROVED"
    events = [
        make_prompt("a", prompt),
        make_reply("a", result),
        make_run_completed("a"),
        make_prompt("a", "Thanks."),
        make_reply("a", "Noted."),
    ]
    transcript = request_transcript(
        watch_events(*make_run("a", "aouda", prompt=prompt), make_reply(None, "Not hers."), *events)
    )
    assert list_messages(transcript) == [
        ("prompt", 'The user says: "Build it"'),
        ("answer", result),
        ("prompt", "Thanks."),
        ("answer", "Noted."),
    ]
    assert "rule 199" in get_plain_text(transcript["messages"][0]["before"]) and "AFTER work" in get_plain_text(
        transcript["messages"][0]["after"]
    )


def test_main_agent_transcript_has_only_its_own_events(watch_events):
    call = make_tool_started(None, "t", "some-tool", agentId="instance-a")
    skill_prompt = make_event("user.message", content="A skill.", source="skill")
    client = watch_events(
        make_prompt(None, "Go."),
        skill_prompt,
        *make_run("a", "aouda"),
        make_reply("a", "Hers."),
        call,
        make_reply(None, "Mine."),
    )
    transcript = request_transcript(client, "")
    assert list_messages(transcript) == [("prompt", "Go."), ("remark", "A skill."), ("answer", "Mine.")]
    assert [call["tool"] for call in transcript["calls"]] == ["task", "some-tool"]


@pytest.mark.parametrize(
    "name",
    [
        # The oldest and the latest format are enough for each commit.
        pytest.param(name, marks=() if name.startswith(("1.0.20/", "1.0.102/")) else pytest.mark.soak)
        for name in map(get_recording_name, RECORDINGS)
        if name.endswith(("followup.log", "nested.log"))
    ],
)
def test_every_run_has_its_prompt_calls_and_answer_in_each_version(environment, name):
    client = (
        environment.start_server("watch", environment.write_log(read_recording(name)))
        .connect_client(cards="instance")
        .wait_until_loaded()
    )
    assert client.cards
    for card in client.cards:
        transcript = request_transcript(client, card["instanceId"])
        kinds = [kind for kind, _ in list_messages(transcript)]
        prompts = [text for kind, text in list_messages(transcript) if kind == "prompt"]
        assert prompts[1:] == ["Add a label."] * ("[[twice]]" in prompts[0])
        assert (transcript["callCount"], kinds[0], kinds[-1]) == (
            card["toolCalls"],
            "prompt",
            "answer",
        )


def test_ten_thousand_calls_are_paginated_and_each_can_be_read(watch_events):
    calls = [
        event
        for index in range(10_000)
        for event in make_shell_call(
            "a", f"t{index}", f"echo {index} {'x' * 300}", int(index == 7), f"out {index}\nE: why"
        )
    ]
    client = watch_events(*make_run("a", "aouda"), *calls)
    assert [call["number"] for call in request_transcript(client)["calls"]] == list(range(9901, 10_001))
    assert request_transcript(client, firstCall=0)["calls"][0]["number"] == 1
    [failed] = request_transcript(client, failedOnly=True)["calls"]
    assert failed["failure"] == "exit status 1: out 7 ↵ E: why"
    assert client.send_request("call", instanceId=RUN_ID, number=8)["call"] == {
        "arguments": [{"name": "command", "value": f"echo 7 {'x' * 300}"}],
        "output": "out 7\nE: why",
    }
    assert "call number 0 is out of range" in client.send_request("call", instanceId=RUN_ID, number=0)["error"]


def test_changed_files_have_line_counts_diffs_and_other_editors(watch_events):
    truncated_diff = "@@ -1,2 +1,2 @@\n-a\n\n[Truncated — full output (199.6 KB) temporarily saved to /tmp/x.txt]"
    client = watch_events(
        *make_run("a", "aouda"),
        *make_run("b", "ned-land"),
        *make_file_edit("a", "1", "src/x.py", "@@ -1,2 +1,3 @@\n--- old\n+++ new\n+more\n same\n"),
        *make_file_edit("a", "2", "./src/x.py", truncated_diff, old_str="a\nb", new_str="A\nB"),
        *make_file_edit("a", "3", "y.py", "@@ -1 +1 @@\n+y\n"),
        *make_file_edit("b", "4", "src/x.py", "@@ -1 +1 @@\n+z\n"),
        make_tool_started("a", "5", "edit", path="never.py"),
        make_tool_completed("a", "5", success=False),
    )
    files = [
        (file["shortPath"], file["added"], file["removed"], file["alsoEditedBy"])
        for file in request_transcript(client)["files"]
    ]
    assert files == [("src/x.py", 4, 3, ["Ned Land"]), ("y.py", 1, 0, [])]
    diffs = client.send_request("diffs", instanceId=RUN_ID, path="src/x.py")["diffs"]
    assert [(diff["call"], diff["rebuilt"]) for diff in diffs] == [(1, False), (2, True)]
    assert diffs[1]["text"] == "@@\n-a\n-b\n+A\n+B"


def test_commits_and_work_tree_are_derived_from_the_events(watch_events, environment):
    client = watch_events(
        *make_run("a", "aouda"),
        *make_shell_call("a", "1", "git worktree add -b topic ../tree"),
        *make_file_edit("a", "2", f"{environment.home}/tree/src/x.py", "@@ -1 +1 @@\n+y\n"),
        *make_shell_call(
            "a", "3", "cd ../tree && git commit -am 'Add x'", output="[topic 1a2b3c4] Add x\n 1 file changed"
        ),
        *make_shell_call("a", "4", "git -C ../tree commit -qm 'Add y'"),
        *make_shell_call("a", "5", "git commit -qm 'Nothing'", 1),
        *make_shell_call("a", "6", "git log", output="[main 9999999] Not hers"),
    )
    transcript = request_transcript(client)
    assert [(commit["hash"], commit["subject"]) for commit in transcript["commits"]] == [
        ("1a2b3c4", "Add x"),
        (None, "Add y"),
    ]
    assert (transcript["workTrees"], transcript["files"][0]["shortPath"]) == (
        [(environment.home / "tree").as_posix()],
        "src/x.py",
    )


def test_recent_events_are_shown_once_before_and_after_they_are_logged(environment):
    old, new = (
        encode_recent_events(make_session_start(environment.project), *make_run("a", "aouda")),
        encode_recent_events(*make_shell_call("a", "t", "ls"), make_reply("a", "Done.")),
    )
    environment.write_log(old)
    extension = FakeExtension(environment, old + new)
    before = request_transcript(extension.viewer)
    environment.write_log(old + new)
    assert list_messages(before) == [("prompt", "Go."), ("answer", "Done.")] and before["callCount"] == 1
    assert request_transcript(extension.viewer) == before
    assert extension.viewer.send_request("call", instanceId=RUN_ID, number=1)["call"]["output"] == "…"


def test_rewind_removes_messages_and_changes_the_edition(watch_events, environment):
    client = watch_events(*make_run("a", "aouda"), *make_shell_call("a", "t", "ls"), make_reply("a", "First."))
    before = request_transcript(client)
    environment.write_log(
        encode_log([make_session_start(environment.project), *make_run("a", "aouda"), make_reply("a", "Second.")])
    )
    client.wait_until(lambda: client.cards and client.cards[0]["toolCalls"] == 0)
    assert (
        list_messages(after := request_transcript(client))[1:] == [("answer", "Second.")]
        and after["edition"] != before["edition"]
    )


def test_replay_shows_only_played_events(environment):
    later = [make_pause(1000), *make_shell_call("a", "u", "ls"), make_reply("a", "Done.")]
    file = environment.write_log(encode_log([*make_run("a", "aouda"), *make_shell_call("a", "t", "ls"), *later]))
    client = environment.start_server("replay", file, "--speed", 0.1).connect_client().wait_until_loaded()
    playback = client.session["playback"]
    client.send_request("play", position=playback["start"] + 5, paused=True)
    assert list_messages(request_transcript(client.wait_until(lambda: client.session["totals"]["toolCalls"] == 2))) == [
        ("prompt", "Go.")
    ]
    client.send_request("play", position=playback["end"])
    assert (
        len(
            list_messages(
                request_transcript(
                    client.wait_until(lambda: client.session["lastEventAt"] == "2026-12-01T09:16:40.700Z")
                )
            )
        )
        == 2
    )


def test_transcript_without_a_log_uses_recent_events_then_retained_details(environment):
    server = environment.start_server("serve")
    client = server.connect_client()
    server.feed(
        encode_recent_events(
            *make_run("a", "aouda"),
            *make_failing_calls("a", "make", 1),
            make_reply("a", "Done."),
            make_run_completed("a"),
        )
    )
    first = request_transcript(client.wait_until_shown(("Aouda", "done")))
    server.feed(encode_recent_events(*[make_event("padding", text="x" * 2**20)] * 5, *make_run("b", "scribe")))
    later = request_transcript(client.wait_until_shown(("Aouda", "done"), ("Scribe", "working")))
    assert (first["origin"], later["origin"]) == ("recent", "notes")
    assert list_messages(first) == list_messages(later) == [("prompt", "Go."), ("answer", "Done.")]
    assert [call["label"] for call in later["calls"]] == ["make"]


def test_markdown_has_no_images_html_or_hidden_text(watch_events):
    text = (
        "**Bold** <script>x</script> ![pic](http://h/p.png) [home](javascript:go)\n\n[ref]: http://h/\n\n" + "> " * 500
    )
    [_, answer] = request_transcript(watch_events(*make_run("a"), make_reply("a", text)))["messages"]
    tree = json.dumps(answer["text"])
    assert '"tag": "strong"' in tree and '"img"' not in tree and '"target": "javascript:go"' in tree
    assert get_plain_text(answer["text"]) == "Bold <script>x</script> Image: pic home[ref]: http://h/"


def test_todos_are_read_while_copilot_holds_the_lock(environment):
    extension = FakeExtension(environment, history := encode_recent_events(make_session_start(environment.project)))
    session_directory, client = environment.write_log(history).parent, extension.viewer
    (session_directory / "plan.md").write_bytes("\ufeff# Dive\r\n".encode())
    with closing(sqlite3.connect(session_directory / "session.db", isolation_level=None)) as db:
        db.executescript(
            "CREATE TABLE todos (id, title, status); CREATE TABLE todo_deps (todo_id, depends_on);"
            "INSERT INTO todos VALUES ('a', 'API', 'in_progress'), ('u', 'UI', 'pending'), ('d', 'Docs', 'done');"
            "INSERT INTO todo_deps VALUES ('u', 'a'), ('u', 'd'); BEGIN EXCLUSIVE"
        )
        extension.feed(
            encode_recent_events(
                make_tool_started(None, "t", "update_todo", todos="- [x] One\n- [ ] Two"),
                make_tool_completed(None, "t"),
            )
        )
        client.wait_until(lambda: client.logs and client.logs[0]["todos"] == {"done": 2, "total": 5, "current": "API"})
        overview = client.send_request("overview")["overview"]
    assert (get_plain_text(overview["plan"]), overview["todos"][1]["waitsFor"]) == ("Dive", ["API"])


def test_patch_with_move_and_delete_lists_each_file(watch_events):
    patch = "*** Update File: a.txt\n*** Move to: b.txt\n@@\n-x\n+y\n*** Delete File: c.txt\n*** End Patch"
    client = watch_events(
        *make_run("a"), make_tool_started("a", "t", "apply_patch", input=patch), make_tool_completed("a", "t")
    )
    files = [(file["path"], file["deleted"], file["added"]) for file in request_transcript(client)["files"]]
    assert files == [("a.txt", True, None), ("b.txt", False, 1), ("c.txt", True, None)]
    assert client.send_request("diffs", instanceId=RUN_ID, path="b.txt")["diffs"][0]["text"] == "@@\n-x\n+y"


def test_amended_commit_counts_once_and_truncated_output_is_recognized(watch_events):
    client = watch_events(
        *make_run("a"),
        *make_shell_call("a", "1", "git commit -m One", output="[main 1111111] One"),
        *make_shell_call("a", "2", "git commit --amend -m Two", output="[main 2222222] Two"),
        *make_shell_call("a", "3", "git commit -m Three | tail -1", output=" 1 file changed"),
        *make_shell_call("a", "4", "git commit -m Four | tail -1", output="nothing to commit"),
        *make_shell_call(
            "a", "5", "git commit -m Five 2>&1 | tail -1", output="create mode 100644 z"
        ),  # Copilot trims it
        *make_shell_call("a", "6", "git commit -qm Six || true"),
        *make_shell_call("a", "7", "git commit -qm Seven; git log --oneline -2", output="5555555 Five\n3333333 Three"),
        *make_shell_call("a", "8", "git commit -qm Eight; git log --oneline -2", output="8888888 Eight\n5555555 Five"),
        *make_shell_call("a", "9", "git commit -qm Nine && echo ok"),
    )
    assert [commit["subject"] for commit in request_transcript(client)["commits"]] == [
        "Two",
        "Three",
        "Five",
        "Eight",
        "Nine",
    ]


def test_denied_command_is_not_counted(watch_events):
    denied = make_event(
        "tool.execution_complete", "a", toolCallId="t", success=False, error={"message": "The user rejected"}
    )
    client = watch_events(
        *make_run("a"), *make_shell_call("a", "1", "ls"), make_tool_started("a", "t", "bash", command="rm x"), denied
    )
    assert request_transcript(client)["shellCalls"] == 1


def test_truncated_diff_is_not_taken_from_a_file_with_the_same_name(watch_events):
    patch = "*** Update File: sub/a.py\n@@\n+inner\n*** Update File: a.py\n@@\n+outer\n*** End Patch"
    detailed_content = (
        "diff --git a/p/sub/a.py b/p/sub/a.py\n@@\n+inner\ndiff --git a/p/a.py b/p/a.py\n@@\n+ou\n\n[Truncated]"
    )
    completion = make_event(
        "tool.execution_complete", "a", toolCallId="t", result={"detailedContent": detailed_content}
    )
    client = watch_events(*make_run("a"), make_tool_started("a", "t", "apply_patch", input=patch), completion)
    assert client.send_request("diffs", instanceId=RUN_ID, path="a.py")["diffs"] == [
        {"call": 1, "text": "@@\n+outer", "rebuilt": True}
    ]


def test_commits_keep_their_order_and_amend_applies_per_directory(watch_events):
    client = watch_events(
        *make_run("a"),
        *make_shell_call("a", "1", "git commit -q --message=One && git commit -m Two", output="[main 2222222] Two"),
        *make_shell_call(
            "a", "2", "cd /b && git commit --amend -m x && git commit -m y", output="[b 3333333] x\n[b 4444444] y"
        ),
    )
    assert [commit["subject"] for commit in request_transcript(client)["commits"]] == ["One", "Two", "x", "y"]
