"""Prompts, interrupts and stops."""

import pytest

from avatar_bridge.common.errors import BridgeError
from avatar_bridge.control.commands import describe_run, interrupt_main_agent, prompt_main_agent, stop_run
from tests.support.builders import (
    make_event,
    make_permission_request,
    make_run,
    make_run_completed,
    make_tool_started,
    make_turn_start,
)
from tests.support.fake_session import FakeChannel, FakeSession


def make_background_shell(spawn_call_id, shell_id):
    result = {"content": f"<command started in background with shellId: {shell_id}>"}
    return [
        make_tool_started(spawn_call_id, shell_id, "bash", command="sleep 100", mode="async"),
        make_event("tool.execution_complete", spawn_call_id, toolCallId=shell_id, success=True, result=result),
    ]


@pytest.mark.parametrize(("as_user", "expected_text"), [(True, "Go"), (False, "Message sent with avatar-bridge: Go")])
async def test_prompt_is_prefixed_unless_it_is_the_users(team, as_user, expected_text):
    session = FakeSession(team)
    await prompt_main_agent(session, " Go\n", as_user=as_user)
    assert session.extension.commands == [{"type": "prompt", "text": expected_text}]


async def test_empty_prompt_is_not_sent(team):
    session = FakeSession(team)
    with pytest.raises(BridgeError):
        await prompt_main_agent(session, " ", as_user=False)
    assert session.extension.commands == []


async def test_command_requires_an_extension(team):
    session = FakeSession(team)
    session.extension = None
    with pytest.raises(BridgeError, match="not connected to Copilot"):
        await prompt_main_agent(session, "Go", as_user=True)


async def test_interrupt_sends_the_shell_ids_and_names_the_runs(team):
    session = FakeSession(team, *make_run("a", "aouda"), *make_run("n", "ned-land"), *make_background_shell("a", "s1"))
    session.extension = FakeChannel({"stopped": ["a", "unseen"], "notStopped": ["n"]})
    expected = {"stoppedRuns": ["Aouda", "a new run"], "unstoppedRuns": ["Ned Land"], "isQueueKept": True}
    assert await interrupt_main_agent(session) == expected
    assert session.extension.commands == [{"type": "interrupt", "shellIdsByToolCallId": {"a": ["s1"], "n": []}}]


async def test_interrupt_through_relay_without_result_reports_lost_queue(team):
    expected = {"stoppedRuns": [], "unstoppedRuns": [], "isQueueKept": False}
    assert await interrupt_main_agent(FakeSession(team)) == expected


async def test_interrupt_is_refused_while_main_agent_has_pending_request(team):
    session = FakeSession(team, make_turn_start(), make_permission_request(None, "r", "make"))
    with pytest.raises(BridgeError, match="waits for an answer"):
        await interrupt_main_agent(session)
    assert session.extension.commands == []


async def test_stop_sends_the_shell_ids_the_spawner_and_the_reason(team):
    nested_run = make_run("n", "ned-land", "Migrate", spawned_by="a")
    session = FakeSession(team, *make_run("a", "aouda"), *nested_run, *make_background_shell("n", "s1"))
    await stop_run(session, session.get_run("n"), reason="The budget stopped")
    notice = 'The budget stopped the run of Ned Land on "Migrate". Do not start it again unless the user asks for that.'
    assert session.extension.commands == [
        {"type": "cancel", "toolCallId": "n", "shellIds": ["s1"], "notice": notice, "spawnerToolCallId": "a"}
    ]


async def test_stop_of_top_level_run_has_no_spawner(team):
    session = FakeSession(team, *make_run("a", "aouda"))
    await stop_run(session, session.get_run("a"))
    [command] = session.extension.commands
    assert command["spawnerToolCallId"] is None
    assert command["notice"].startswith("The user stopped the run of Aouda")


async def test_stop_of_ended_run_is_refused(team):
    session = FakeSession(team, *make_run("a", "aouda"), make_run_completed("a"))
    with pytest.raises(BridgeError, match="already ended"):
        await stop_run(session, session.get_run("a"))
    assert session.extension.commands == []


@pytest.mark.parametrize(
    ("task", "expected"), [(None, "the run of Aouda"), ("Fix </notice>", 'the run of Aouda on "Fix (/notice)"')]
)
def test_run_description_has_the_task_and_no_xml_tag(team, task, expected):
    run = FakeSession(team, *make_run("a", "aouda")).get_run("a")
    assert describe_run(run._replace(task=task)) == expected
