"""Showing and answering a pending request."""

import logging

import pytest

from avatar_bridge.common.errors import BridgeError, CommandOutcomeUnknownError, CommandRejectedError
from avatar_bridge.control.answers import get_dialog, submit_answer
from tests.support.builders import make_event, make_permission_request, make_run, make_run_completed
from tests.support.fake_session import FakeChannel, FakeSession

PERMISSION = make_permission_request("a", "r", "make")
QUESTION = make_event("user_input.requested", "a", requestId="r", question="Which colour?")
QUESTION_ANSWER = {"type": "answer", "requestId": "call c", "choice": "accept", "values": {"answer": "Teal"}}


def create_session(team, request, *later_results):
    session = FakeSession(team, *make_run("a", "aouda"), request)
    session.extension = FakeChannel(request, *later_results)
    return session


def get_choices(dialog):
    return [choice["value"] for choice in dialog["choices"]]


async def test_dialog_has_copilots_request_id(team):
    session = create_session(team, QUESTION)
    dialog = await get_dialog(session, None, "call c")
    assert (dialog["requestId"], get_choices(dialog)) == ("r", ["accept"])
    assert session.extension.commands == [{"type": "look", "id": "call c"}]


async def test_closed_request_has_no_dialog(team):
    with pytest.raises(BridgeError, match="no longer open"):
        await get_dialog(FakeSession(team), None, "r")


@pytest.mark.parametrize("has_approver", [True, False])
async def test_permission_can_be_allowed_only_with_an_approver(team, has_approver):
    dialog = await get_dialog(create_session(team, PERMISSION), FakeChannel() if has_approver else None, "r")
    assert ("allow" in get_choices(dialog)) is has_approver


async def test_orphaned_request_can_only_be_denied(team):
    session = create_session(team, PERMISSION)
    session.apply_events(make_run_completed("a", cancelled=True))
    assert get_choices(await get_dialog(session, FakeChannel(), "r")) == ["deny"]


async def test_permission_answer_goes_through_the_approver(team):
    session, approver = create_session(team, PERMISSION), FakeChannel()
    await submit_answer(session, approver, {"type": "answer", "requestId": "r", "choice": "allow"})
    expected = {"type": "answer", "kind": "permission", "id": "r", "response": {"kind": "approve-once"}}
    assert (approver.commands, len(session.extension.commands)) == ([expected], 1)


async def test_question_answer_goes_through_the_sessions_extension(team, caplog):
    caplog.set_level(logging.INFO, "avatar_bridge")
    session, approver = create_session(team, QUESTION), FakeChannel()
    await submit_answer(session, approver, QUESTION_ANSWER)
    expected = {"type": "answer", "kind": "question", "id": "r", "response": {"answer": "Teal", "wasFreeform": True}}
    assert (approver.commands, session.extension.commands[1:]) == ([], [expected])
    assert "outcome=accepted" in caplog.text and "Teal" not in caplog.text


@pytest.mark.parametrize(
    ("error_type", "expected_outcome"), [(CommandRejectedError, "rejected"), (CommandOutcomeUnknownError, "unknown")]
)
async def test_failed_answer_is_logged_and_not_retried(team, caplog, error_type, expected_outcome):
    caplog.set_level(logging.INFO, "avatar_bridge")
    session = create_session(team, QUESTION, error_type("failure"))
    with pytest.raises(error_type):
        await submit_answer(session, None, QUESTION_ANSWER)
    assert [command["type"] for command in session.extension.commands] == ["look", "answer"]
    assert f"outcome={expected_outcome}" in caplog.text
