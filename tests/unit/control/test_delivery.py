"""The dispatcher and late answers, with the real queue in the store and with fake sessions."""

import asyncio
import json
from contextlib import suppress

import pytest

from avatar_bridge.common.errors import (
    BridgeError,
    CommandOutcomeUnknownError,
    CommandRejectedError,
    CopilotUnresponsiveError,
)
from avatar_bridge.common.ids import get_project_key
from avatar_bridge.control import delivery
from avatar_bridge.control.delivery import MessageDispatcher, get_work_tree_key
from avatar_bridge.control.late_answers import forward_answer, index_done_runs_by_late_prompt
from avatar_bridge.storage.agents import agent_store
from avatar_bridge.storage.async_store import AsyncStore
from avatar_bridge.storage.database import Store, StoreError
from avatar_bridge.storage.messages import message_queue, registrations
from avatar_bridge.storage.messages.registrations import MessageTarget
from tests.support.builders import (
    COORDINATOR,
    make_prompt,
    make_reply,
    make_run,
    make_run_completed,
    make_session_start,
)
from tests.support.fake_session import FakeChannel, FakeSession
from tests.support.in_process_sidecar import wait_until


class DeliveryHarness:
    """A dispatcher of the shared sidecar. `session` is its first session, which is in the project of `team`."""

    def __init__(self, team):
        self.team = team
        self.store = AsyncStore()
        self.session = FakeSession(team, make_session_start(team.project), *COORDINATOR)
        self.sessions = [self.session]
        self.update_count = 0
        self.dispatcher = MessageDispatcher(self.store, self.sessions, self._count_update, is_shared_sidecar=True)

    def _count_update(self):
        self.update_count += 1

    def get_agent_id(self, name):
        return self.team.roster.find_by_name(name).agent_id

    async def enqueue_message(self, text, *, name="Aouda", run=None):
        target = MessageTarget(self.get_agent_id(name), "run" if run else "agent", run_key=run and run.key)
        return await self.store.write(
            lambda db: message_queue.enqueue_message(
                db, agent_store.get_or_create_user_sender(db, self.team.project), target, text
            )
        )

    async def process_queue(self):
        """Wait for three updates: one that may be in progress, one that sends, and one that stores the results."""
        for _ in range(3):
            self.dispatcher.wakeup_event.set()
            await wait_until(lambda previous_count=self.update_count: self.update_count > previous_count)

    def list_messages(self, session=None):
        return json.loads(self.dispatcher.message_lists.get(session or self.session, '{"messages": []}'))["messages"]

    def list_states(self):
        return [message["state"] for message in self.list_messages()]

    def list_receivers(self):
        return [command["toolCallId"] for command in self.session.extension.commands]

    async def list_registrations(self):
        return await self.store.read(registrations.list_registrations)


@pytest.fixture
async def harness(team, monkeypatch):
    monkeypatch.setattr(delivery, "_DEBOUNCE_SECONDS", 0)
    monkeypatch.setattr(delivery, "_RECHECK_INTERVAL_SECONDS", 3600)
    harness = DeliveryHarness(team)
    task = asyncio.create_task(harness.dispatcher.run())
    yield harness
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task
    await harness.store.run_job(Store.close)


async def test_message_is_sent_once_and_delivered_by_its_receipt(harness):
    harness.session.apply_events(*make_run("a", "aouda"))
    await harness.enqueue_message("Dive")
    harness.dispatcher.wakeup_event.set()
    await wait_until(lambda: harness.list_states() == ["sent"])
    harness.session.apply_events(make_prompt("a", "Dive"))
    await harness.process_queue()
    assert harness.list_states() == ["delivered"]
    assert harness.session.extension.commands == [{"type": "steer", "toolCallId": "a", "text": "Dive"}]


@pytest.mark.parametrize(
    "events",
    [
        pytest.param([*make_run("a", "aouda"), make_run_completed("a")], id="ended"),
        pytest.param([*make_run("n", "ned-land"), *make_run("a", "aouda", spawned_by="n")], id="nested"),
        pytest.param(make_run("a", "aouda-gauge"), id="uncertain name"),
        pytest.param(make_run("s", "scout"), id="no member"),
    ],
)
async def test_message_skips_ineligible_run(harness, events):
    harness.session.apply_events(*events)
    await harness.enqueue_message("Dive")
    await harness.process_queue()
    assert (harness.list_states(), harness.list_receivers()) == (["waiting"], [])
    harness.session.apply_events(*make_run("b", "aouda"))
    await harness.process_queue()
    assert (harness.list_states(), harness.list_receivers()) == (["sent"], ["b"])


async def test_message_stays_queued_while_copilot_is_unresponsive(harness):
    harness.session.apply_events(*make_run("a", "aouda"))
    harness.session.extension.is_responsive = False
    await harness.enqueue_message("Dive", run=harness.session.get_run("a"))
    await harness.process_queue()
    assert (harness.list_states(), harness.list_receivers()) == (["waiting"], [])
    harness.session.extension.is_responsive = True
    await harness.process_queue()
    assert harness.list_states() == ["sent"]


async def test_unanswered_ping_does_not_expire_message_for_one_run(harness):
    harness.session.apply_events(*make_run("a", "aouda"))
    harness.session.extension = FakeChannel(CopilotUnresponsiveError("no reply"))
    await harness.enqueue_message("Dive", run=harness.session.get_run("a"))
    harness.dispatcher.wakeup_event.set()
    await wait_until(lambda: harness.list_states() == ["sent"])
    assert harness.list_receivers() == ["a", "a"]


async def test_rejected_message_stays_queued_for_another_run(harness):
    harness.session.apply_events(*make_run("a", "aouda"))
    harness.session.extension = FakeChannel(CommandRejectedError("busy"))
    await harness.enqueue_message("Dive")
    await harness.process_queue()
    assert (harness.list_states(), harness.list_receivers()) == (["waiting"], ["a"])
    harness.session.apply_events(*make_run("b", "aouda"))
    await harness.process_queue()
    assert (harness.list_states(), harness.list_receivers()) == (["sent"], ["a", "b"])


async def test_rejected_message_is_retried_after_the_backoff(harness, monkeypatch):
    monkeypatch.setattr(delivery, "_RECHECK_INTERVAL_SECONDS", 0.05)
    harness.session.apply_events(*make_run("a", "aouda"))
    harness.session.extension = FakeChannel(CommandRejectedError("busy"))
    await harness.enqueue_message("Dive")
    harness.dispatcher.wakeup_event.set()
    await wait_until(lambda: harness.list_states() == ["sent"])
    assert harness.list_receivers() == ["a", "a"]


async def test_rejected_message_for_one_run_expires_with_the_reason(harness):
    harness.session.apply_events(*make_run("a", "aouda"), *make_run("b", "aouda"))
    harness.session.extension = FakeChannel(CommandRejectedError("busy"))
    await harness.enqueue_message("Dive", run=harness.session.get_run("a"))
    await harness.process_queue()
    assert (harness.list_states(), harness.list_receivers()) == (["expired"], ["a"])
    assert "busy" in harness.list_messages()[0]["note"]


async def test_stored_result_is_not_applied_to_the_next_attempt(harness):
    harness.session.apply_events(*make_run("a", "aouda"))
    harness.session.extension = FakeChannel(CopilotUnresponsiveError("no reply"), asyncio.Future())
    await harness.enqueue_message("Dive")
    await harness.process_queue()
    await harness.process_queue()
    assert (harness.list_states(), harness.list_receivers()) == (["sending"], ["a", "a"])


async def test_message_with_unknown_outcome_is_not_resent(harness):
    harness.session.apply_events(*make_run("a", "aouda"))
    harness.session.extension = FakeChannel(CommandOutcomeUnknownError("no reply"))
    await harness.enqueue_message("Dive")
    await harness.process_queue()
    assert (harness.list_states(), harness.list_receivers()) == (["unknown"], ["a"])


async def test_run_that_ends_leaves_sent_message_unknown_and_expires_the_next(harness):
    harness.session.apply_events(*make_run("a", "aouda"), *make_run("b", "aouda"))
    reply = asyncio.Future()
    harness.session.extension = FakeChannel(reply)
    for text in ("One", "Two"):
        await harness.enqueue_message(text, run=harness.session.get_run("a"))
    await harness.process_queue()
    harness.session.apply_events(make_run_completed("a"))
    reply.set_result(None)
    await harness.process_queue()
    assert (harness.list_states(), harness.list_receivers()) == (["unknown", "expired"], ["a"])


async def test_loading_session_neither_receives_nor_expires_messages(harness):
    harness.session.apply_events(*make_run("a", "aouda"))
    harness.session.is_loading = True
    await harness.enqueue_message("Dive", run=harness.session.get_run("a"))
    await harness.process_queue()
    assert (harness.list_states(), harness.list_receivers()) == (["waiting"], [])


@pytest.mark.parametrize(("source_kind", "expected_state"), [("log", "waiting"), ("replay", "expired")])
async def test_only_live_session_registers_runs_and_replay_is_ignored(harness, source_kind, expected_state):
    harness.session.apply_events(*make_run("a", "aouda"))
    harness.session.source.kind = source_kind
    await harness.enqueue_message("Dive", run=harness.session.get_run("a"))
    await harness.process_queue()
    assert (harness.list_states(), await harness.list_registrations()) == ([expected_state], [])


async def test_session_without_extension_rejects_only_messages_for_one_run(harness):
    harness.session.apply_events(*make_run("a", "aouda"))
    harness.session.extension = None
    await harness.process_queue()
    assert [controller.accepts_queued_messages for controller in await harness.list_registrations()] == [False]
    await harness.enqueue_message("Dive", run=harness.session.get_run("a"))
    await harness.process_queue()
    assert "not connected to Copilot" in harness.list_messages()[0]["note"]


@pytest.mark.parametrize(("has_log_file", "expected_task"), [(True, "Paint"), (False, None)])
async def test_task_is_stored_only_while_the_log_exists(harness, has_log_file, expected_task):
    harness.session.apply_events(*make_run("a", "aouda", "Paint"))
    harness.session.has_log_file = has_log_file
    await harness.process_queue()
    assert [controller.task for controller in await harness.list_registrations()] == [expected_task]


async def test_latest_run_of_two_sessions_receives_message(harness):
    harness.session.apply_events(*make_run("a", "aouda"))
    later_session = FakeSession(harness.team, *make_run("b", "aouda"))
    harness.sessions.append(later_session)
    await harness.enqueue_message("Dive")
    await harness.process_queue()
    assert (harness.list_receivers(), len(later_session.extension.commands)) == ([], 1)


async def test_program_receives_messages_only_while_registered(harness):
    signals = []

    async def receive_signal(message):
        signals.append(json.loads(message)["signal"])

    await harness.enqueue_message("Watch", name="Ralph")
    unregister_program = harness.dispatcher.register_program(harness.get_agent_id("Ralph"), receive_signal)
    await wait_until(lambda: harness.list_states() == ["delivered"])
    assert [(signal["text"], signal["state"]) for signal in signals] == [("Watch", "delivered")]
    unregister_program()
    assert harness.dispatcher.wakeup_event.is_set()
    await harness.process_queue()
    assert await harness.list_registrations() == []


async def test_queue_is_processed_again_after_store_error(harness, monkeypatch):
    def fail_once(*_, **__):
        monkeypatch.setattr(delivery, "process_queue", process_queue)
        raise StoreError(harness.team.project, "locked")

    process_queue = delivery.process_queue
    monkeypatch.setattr(delivery, "STORE_RETRY_DELAY_SECONDS", 0)
    monkeypatch.setattr(delivery, "process_queue", fail_once)
    await harness.enqueue_message("Dive")
    harness.dispatcher.wakeup_event.set()
    await wait_until(lambda: harness.list_states() == ["waiting"])


async def test_list_covers_earlier_project_in_order_with_notes_only_for_the_current_one(harness, create_team):
    first_team = harness.team
    harness.session.apply_events(*make_run("s", "scribe"))
    other_team = create_team("other")
    harness.session.set_team(other_team)
    for team in (first_team, other_team, first_team):
        harness.team = team
        await harness.enqueue_message("Watch", name="Ralph")
    await harness.process_queue()
    actual = [(message["id"], bool(message["note"])) for message in harness.list_messages()]
    assert actual == [(1, False), (2, True), (3, False)]


async def test_session_without_project_has_no_message_list(harness):
    harness.session.project = None
    await harness.process_queue()
    assert harness.dispatcher.message_lists == {}


def test_run_keeps_its_work_tree_when_session_changes_project(team, create_team, tmp_path):
    session = FakeSession(team, make_session_start(team.project), *make_run("a", "aouda"))
    run = session.get_run("a")
    session.project.work_tree = tmp_path / "linked"
    assert get_work_tree_key(session, run) == get_project_key(tmp_path / "linked")
    other_team = create_team("other")
    session.set_team(other_team)
    assert get_work_tree_key(session) == get_project_key(other_team.project)
    assert get_work_tree_key(session, run) == get_project_key(team.project)
    session.project = None
    assert (get_work_tree_key(session), get_work_tree_key(session, run)) == (None, get_project_key(team.project))


async def deliver_after_answer(harness):
    """Deliver a message to a sync run after its first answer. Return the message's id, with the run still live."""
    harness.session.apply_events(*make_run("a", "aouda", "Paint", mode="sync"), make_prompt("a", "Go."))
    message_id = await harness.enqueue_message("Use teal")
    await harness.process_queue()
    harness.session.apply_events(make_reply("a", "Done"), make_prompt("a", "Use teal"))
    await harness.process_queue()
    return message_id


@pytest.fixture
async def late_message_id(harness):
    message_id = await deliver_after_answer(harness)
    harness.session.apply_events(make_reply("a", "Teal it is"), make_run_completed("a"))
    harness.session.extension = FakeChannel()
    return message_id


async def can_forward_answer(harness):
    await harness.process_queue()
    return harness.list_messages()[0].get("canForwardAnswer", False)


async def test_late_answer_is_forwarded_once(harness, late_message_id):
    assert await can_forward_answer(harness)
    await forward_answer(harness.session, harness.store, late_message_id)
    [command] = harness.session.extension.commands
    assert command.items() >= {"type": "prompt", "source": "agent-instance-a", "mode": "immediate"}.items()
    assert command["text"].startswith('Later answer from the run of Aouda on "Paint"')
    assert command["text"].endswith("Teal it is")
    assert not await can_forward_answer(harness)
    assert "was passed on" in harness.list_messages()[0]["note"]
    with pytest.raises(BridgeError, match="no later answer"):
        await forward_answer(harness.session, harness.store, late_message_id)


async def test_concurrent_requests_forward_late_answer_once(harness, late_message_id):
    attempts = [forward_answer(harness.session, harness.store, late_message_id) for _ in range(2)]
    _, error = await asyncio.gather(*attempts, return_exceptions=True)
    assert "already been forwarded" in str(error)
    assert len(harness.session.extension.commands) == 1


@pytest.mark.parametrize(
    ("error_type", "can_retry"), [(CommandRejectedError, True), (CommandOutcomeUnknownError, False)]
)
async def test_only_rejected_forwarding_can_be_retried(harness, late_message_id, error_type, can_retry):
    harness.session.extension = FakeChannel(error_type("failure"))
    with pytest.raises(error_type):
        await forward_answer(harness.session, harness.store, late_message_id)
    assert await can_forward_answer(harness) is can_retry


async def test_missing_late_answer_is_not_forwarded(harness, late_message_id):
    harness.session.late_answer = None
    with pytest.raises(BridgeError, match="no later answer"):
        await forward_answer(harness.session, harness.store, late_message_id)


async def test_late_answer_cannot_be_forwarded_without_extension(harness, late_message_id):
    harness.session.extension = None
    assert not await can_forward_answer(harness)


async def test_late_answer_cannot_be_forwarded_while_run_is_live(harness):
    await deliver_after_answer(harness)
    assert not await can_forward_answer(harness)


def test_only_prompts_after_the_answer_count_as_late(team):
    session = FakeSession(team, *make_run("a", "aouda", mode="sync"), make_prompt("a", "Go."))
    session.apply_events(make_reply("a", "Done"), make_prompt("a", "Use teal"), make_run_completed("a"))
    assert list(index_done_runs_by_late_prompt(session)) == [session.get_run("a").prompt_receipts[1].event_id]


def test_run_without_project_has_the_work_tree_of_its_session(team):
    session = FakeSession(team, *make_run("a", "aouda"))
    run = session.get_run("a")._replace(project=None, directory=None)
    assert get_work_tree_key(session, run) == get_project_key(team.project)
