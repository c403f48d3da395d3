"""Each request type, from the socket through the router to its handler, with an in-process sidecar."""

import asyncio
import json
import os
from typing import get_args, get_type_hints

import pytest

from avatar_bridge.copilot.home import get_sessions_directory
from avatar_bridge.hub.router import ROUTES, is_slow_request
from avatar_bridge.schema.protocol import Request
from tests.support.builders import (
    encode_log,
    make_file_edit,
    make_pause,
    make_permission_request,
    make_prompt,
    make_reply,
    make_run,
    make_run_completed,
    make_session_start,
    make_shell_call,
    make_turn_start,
)
from tests.support.in_process_sidecar import run_sidecar, wait_until


@pytest.fixture
async def sidecar(tmp_path):
    async with run_sidecar(tmp_path) as sidecar:
        yield sidecar


def write_log(log_path, *events):
    log_path.parent.mkdir(parents=True)
    log_path.write_bytes(encode_log(list(events)))


def test_each_request_type_has_a_route():
    request_types = {get_args(get_type_hints(request_class)["type"])[0] for request_class in get_args(Request)}
    assert {*ROUTES, "unlock"} == request_types


async def test_queries_return_the_requested_data(sidecar):
    terminal = await sidecar.open_terminal(
        make_session_start(sidecar.project),
        make_prompt(None, "Paint it"),
        make_turn_start(),
        *make_run("a", "aouda"),
        *make_shell_call("a", "build", "make", output="built"),
        *make_file_edit("a", "edit", "gauge.py", "@@ -1 +1 @@\n-red\n+teal\n"),
        *make_run("s", "scout"),
    )
    send_request = terminal.page.send_request
    transcript = (await send_request("transcript", instanceId="instance-a"))["transcript"]
    assert transcript["callCount"] == len(transcript["calls"]) == 2
    call = (await send_request("call", instanceId="instance-a", number=transcript["calls"][0]["number"]))["call"]
    assert call["output"] == "built"
    [diff] = (await send_request("diffs", instanceId="instance-a", path=transcript["files"][0]["path"]))["diffs"]
    assert "+teal" in diff["text"]
    assert len((await send_request("overview", last=0))["overview"]["turns"]) == 1
    assert "Aouda" in (await send_request("report"))["report"]
    assert (await send_request("writers", path="gauge.py"))["matches"]["instanceIds"] == ["instance-a"]
    assert (await send_request("timelineChanges", toTheEnd=True))["timeline"]
    assert {"history", "historyIsCurrent"} <= (await send_request("history")).keys()
    assert "history" in await send_request("history", agentUuid=terminal.page.member_uuids["Aouda"])
    assert (await send_request("details", instanceId="instance-a"))["pastRuns"] == []
    assert (await send_request("details", instanceId="instance-s")).keys() == {"type", "id", "details"}
    assert "calls" in await send_request("details", instanceId="")
    assert "no such run" in (await send_request("details", instanceId="missing"))["error"]


async def test_replay_can_be_paused_and_previewed_and_accepts_no_command(sidecar):
    log_path = get_sessions_directory() / "logged/events.jsonl"
    write_log(log_path, make_session_start(sidecar.project, "logged"), make_pause(2), *make_run("a", "aouda"))
    replay = await sidecar.connect_client(log="logged", replay=1)
    await wait_until(lambda: replay.session["playback"] and replay.session["loading"] is None)
    assert await replay.send_request("play", speed=7) == {"type": "reply", "id": None}
    await wait_until(lambda: replay.session["playback"]["speed"] == 7)
    await replay.send_request("play", paused=True, position=0)
    await wait_until(
        lambda: replay.session["playback"]["paused"] and replay.session["loading"] is None and not replay.cards
    )
    assert "Aouda" not in json.dumps(await replay.send_request("timelineChanges"))
    assert "Aouda" in json.dumps(await replay.send_request("timelineChanges", toTheEnd=True))
    for request_type, fields in [("send", {"to": "Aouda", "text": "Go"}), ("stop", {"instanceId": "instance-a"})]:
        assert "does not work in a replay session" in (await replay.send_request(request_type, **fields))["error"]


async def test_slow_request_with_id_does_not_block_later_requests(sidecar):
    terminal = await sidecar.open_terminal(*make_run("a", "aouda"))
    await terminal.page.socket.send(json.dumps({"type": "stop", "instanceId": "instance-a", "id": "slow"}))
    assert (await terminal.page.send_request("timeline", id="fast"))["id"] == "fast"
    await terminal.acknowledge_command()
    assert await wait_until(lambda: terminal.page.replies) == [{"type": "reply", "id": "slow"}]


async def test_unconfirmed_command_is_reported_as_unknown(sidecar):
    terminal = await sidecar.open_terminal()
    reply, _ = await asyncio.gather(
        terminal.page.send_request("prompt", text="Go"), terminal.acknowledge_command(ok=None)
    )
    assert reply["isOutcomeUnknown"] is True
    assert "outcome is unknown" in reply["error"]


async def test_log_id_selects_the_session_and_code_is_shown_in_the_foreground_session(sidecar):
    background = await sidecar.open_terminal()
    foreground = await sidecar.open_terminal(session="other")
    for request in ({"message_type": "prompt", "text": "Go", "logId": "other"}, {"message_type": "showCode"}):
        reply, command = await asyncio.gather(background.page.send_request(**request), foreground.acknowledge_command())
        assert (command["type"], "error" in reply) == (request["message_type"], False)


async def test_approver_serves_only_its_own_process(sidecar):
    request = make_permission_request("a", "r", "make")
    terminal = await sidecar.open_terminal(*make_run("a", "aouda"), request)
    await sidecar.connect_link("approvals", sessionId="session", pid=os.getppid())
    await sidecar.connect_link("approvals", sessionId="other")
    reply, _ = await asyncio.gather(
        terminal.page.send_request("look", requestId="r"), terminal.acknowledge_command(found=request)
    )
    assert "--approvals" in reply["dialog"]["barred"]


async def test_session_without_project_refuses_messages(sidecar):
    page = await sidecar.connect_client(home=1)
    for request_type, fields in [("send", {"to": "Aouda", "text": "Go"}), ("withdraw", {"messageId": 1})]:
        assert "project is not known" in (await page.send_request(request_type, **fields))["error"]


@pytest.mark.parametrize(("has_log_file", "expected_task"), [(True, "Paint"), (False, None)])
async def test_message_for_one_run_has_its_task_only_while_the_log_exists(sidecar, has_log_file, expected_task):
    if has_log_file:
        write_log(sidecar.project.parent / "session/events.jsonl")
    terminal = await sidecar.open_terminal(*make_run("a", "aouda", "Paint"))
    for text in ("In flight", "Queued"):
        await terminal.page.send_request("send", instanceId="instance-a", text=text)
    await wait_until(lambda: terminal.page.message_states == ["sending", "waiting"])
    assert terminal.page.messages[1]["task"] == expected_task


async def test_forwarding_late_answer_updates_the_message_list(sidecar):
    terminal = await sidecar.open_terminal(*make_run("a", "aouda", mode="sync"), make_prompt("a", "Go."))
    page = terminal.page
    message_id = (await page.send_request("send", to="Aouda", text="Use teal"))["messageId"]
    await terminal.acknowledge_command()
    terminal.feed(make_reply("a", "Done"), make_prompt("a", "Use teal"), make_reply("a", "Teal it is"))
    terminal.feed(make_run_completed("a"))
    await wait_until(lambda: page.messages and page.messages[0].get("canForwardAnswer"))
    reply, command = await asyncio.gather(
        page.send_request("forwardAnswer", messageId=message_id), terminal.acknowledge_command()
    )
    assert "error" not in reply
    assert command["text"].endswith("Teal it is")
    await wait_until(lambda: "canForwardAnswer" not in page.messages[0])


def test_only_requests_that_wait_for_copilot_or_a_log_are_slow():
    assert [is_slow_request({"type": name}) for name in ("stop", "report", "send", "unlock")] == [
        True,
        True,
        False,
        False,
    ]
