"""The rules of the message queue, tested through `process_queue`."""

import time
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from avatar_bridge.common.errors import BridgeError
from avatar_bridge.storage.agents import agent_store
from avatar_bridge.storage.database import Store
from avatar_bridge.storage.messages import message_queue, registrations
from avatar_bridge.storage.messages.delivery import AttemptResult, mark_in_flight_unknown
from avatar_bridge.storage.messages.registrations import MessageTarget, Receiver, select_receiver
from tests.support.environment import create_sample_project
from tests.support.queue_driver import ENDED_RUNS, LIVE_RUNS, QueueDriver, make_prompted_runs, make_receipt


@pytest.fixture(scope="module")
def store_and_team(tmp_path_factory):
    directory = tmp_path_factory.mktemp("queue")
    store = Store(directory / "store.sqlite3")
    yield store, agent_store.load_team(create_sample_project(directory / "nautilus"), store)
    store.close()


@pytest.fixture
def queue(store_and_team):
    store, team = store_and_team
    with store.write_transaction() as db:
        yield QueueDriver(db, team)
        db.rollback()


def make_receiver(name, kind="run", activated_at=10, *, agent="aouda", accepts_queued_messages=True, work_tree=None):
    return Receiver(name, kind, agent, activated_at, accepts_queued_messages, work_tree)


@pytest.mark.parametrize(
    ("controllers", "target", "expected"),
    [
        ([make_receiver("late", activated_at=20), make_receiver("early")], {}, "late"),
        ([make_receiver("first"), make_receiver("second")], {}, "second"),
        ([make_receiver("other", agent="ned")], {}, None),
        ([make_receiver("run"), make_receiver("program", "program", 20)], {}, "run"),
        ([make_receiver("run", accepts_queued_messages=False), make_receiver("program", "program")], {}, None),
        (
            [make_receiver("run", work_tree="there"), make_receiver("program", "program")],
            {"work_tree": "here"},
            "program",
        ),
        (
            [make_receiver("here", work_tree="here"), make_receiver("there", activated_at=20, work_tree="there")],
            {"work_tree": "here"},
            "here",
        ),
        ([make_receiver("run", work_tree="there")], {}, "run"),
        ([make_receiver("before")], {"aim": "nextRun"}, None),
        ([make_receiver("after", activated_at=15)], {"aim": "nextRun"}, "after"),
        ([make_receiver("program", "program")], {"aim": "nextRun"}, "program"),
        (
            [make_receiver("concurrent", activated_at=20), make_receiver("run", accepts_queued_messages=False)],
            {"aim": "run", "run_key": "run"},
            "run",
        ),
        ([make_receiver("concurrent")], {"aim": "run", "run_key": "run"}, None),
    ],
)
def test_select_receiver_prefers_latest_eligible_run(controllers, target, expected):
    receiver = select_receiver(controllers, MessageTarget("aouda", **target), created_at=15)
    assert (receiver and receiver.receiver_id) == expected


def test_agent_gets_one_message_at_a_time_with_header_for_member_sender(queue):
    first, _, _ = (
        queue.enqueue_message("One"),
        queue.enqueue_message("Two", sender="Scribe"),
        queue.enqueue_message("Three", recipient="Ned Land"),
    )
    own_controllers = [
        queue.receiver,
        queue.receiver._replace(receiver_id="ned", agent_id=queue.agent_ids["Ned Land"]),
    ]
    assert queue.list_values("task") == [None] * 3
    assert [claim.text for claim in queue.process_messages(own_controllers).claims] == ["One", "Three"]
    assert (queue.process_messages(own_controllers).claims, queue.list_values("task")) == ([], ["Gauge", None, "Gauge"])
    [claim] = queue.process_messages(own_controllers, attempt_results={first: AttemptResult("sent")}).claims
    assert claim.text == "Message from Scribe:\nTwo"


def test_private_server_does_not_claim_message_for_sidecars_run(queue):
    queue.process_messages([queue.receiver._replace(activated_at=0)])
    queue.process_messages([queue.receiver])
    queue.enqueue_message()
    program = queue.receiver._replace(receiver_id="program", kind="program")
    assert queue.process_messages([program], is_shared_sidecar=False).claims == []
    assert registrations.list_registrations(queue.db) == [queue.receiver]
    assert len(queue.process_messages([program]).claims) == 1


@pytest.mark.parametrize(
    ("runs", "options", "has_ended"),
    [
        (LIVE_RUNS, {}, False),
        (ENDED_RUNS, {}, True),
        (ENDED_RUNS, {"is_shared_sidecar": False}, True),
        ([], {}, True),
        ([], {"is_shared_sidecar": False}, False),
        ([], {"has_all_runs": False}, False),
    ],
)
def test_messages_change_state_only_when_run_has_certainly_ended(queue, runs, options, has_ended):
    queue.send_message()
    queue.enqueue_message()
    queue.process_messages([queue.receiver])
    queue.enqueue_message(aim="run")
    queue.enqueue_message()
    queue.process_messages(runs=runs, **options)
    assert queue.list_values("state") == [
        "unknown" if has_ended else "sent",
        "sending",
        "expired" if has_ended else "waiting",
        "waiting",
    ]


@pytest.mark.parametrize(
    ("receipt_fields", "state"),
    [({}, "delivered"), ({"text": "Rise"}, "sent"), ({"age_seconds": 3600}, "sent"), ({"event_id": None}, "sent")],
)
def test_receipt_is_later_prompt_with_same_text(queue, receipt_fields, state):
    queue.send_message()
    queue.process_messages(runs=make_prompted_runs(make_receipt(**receipt_fields)))
    assert (queue.list_values("state"), queue.list_values("note")) == ([state], [None])


def test_receipt_may_precede_claim_by_clock_resolution(queue):
    queue.send_message()
    queue.process_messages(
        runs=make_prompted_runs(
            replace(
                make_receipt(), timestamp=message_queue.list_unacknowledged_messages(queue.db)[0].claimed_at - 0.016
            )
        )
    )
    assert queue.list_values("state") == ["delivered"]


def test_receipt_acknowledges_one_message_even_in_unknown_state(queue):
    queue.send_message()
    queue.send_message()
    queue.process_messages(runs=make_prompted_runs(first := make_receipt()))
    assert queue.list_values("state") == ["delivered", "sent"]
    mark_in_flight_unknown(queue.db)
    assert queue.list_values("state") == ["delivered", "unknown"]
    assert not queue.process_messages(
        runs=make_prompted_runs(first, make_receipt(event_id="another", is_late=True))
    ).has_pending_messages
    assert queue.list_values("state") == ["delivered"] * 2 and "after the run's answer" in queue.list_values("note")[1]


@pytest.mark.parametrize(("aim", "state", "note"), [("agent", "waiting", None), ("run", "expired", "busy")])
def test_refused_message_stays_queued_unless_it_targets_one_run(queue, aim, state, note):
    message_id = queue.enqueue_message(aim=aim)
    queue.process_messages([queue.receiver])
    assert queue.process_messages(
        attempt_results={message_id: AttemptResult("waiting", "busy")}
    ).has_pending_messages is (state == "waiting")
    assert (queue.list_values("state"), queue.list_values("note")) == (
        [state],
        [note and f"It reached nobody: {note}."],
    )


def test_mark_in_flight_unknown_clears_registrations(queue):
    queue.process_messages([queue.receiver])
    mark_in_flight_unknown(queue.db)
    assert registrations.list_registrations(queue.db) == []


def test_message_expires_after_a_day_and_frees_queue_capacity(queue, monkeypatch):
    for _ in range(100):
        queue.enqueue_message()
    with pytest.raises(BridgeError, match="already wait"):
        queue.enqueue_message()
    for hours, state in ((23, "waiting"), (25, "expired")):
        monkeypatch.setattr(message_queue, "time", SimpleNamespace(time=lambda hours=hours: time.time() + hours * 3600))
        assert queue.list_values("state") == [state] * 100
    queue.enqueue_message("New")
    result = queue.process_messages([queue.receiver])
    assert [claim.text for claim in result.claims] == ["New"]
    assert [message["state"] for message in result.messages_by_project[queue.project]] == ["expired"] * 29 + ["sending"]


def test_message_length_is_1_to_16000_characters(queue):
    queue.enqueue_message("x" * 16_000)
    for text in (" \n", "x" * 16_001):
        with pytest.raises(BridgeError, match="1 to 16000"):
            queue.enqueue_message(text)


def test_only_waiting_message_of_same_project_can_be_withdrawn(queue):
    message_id = queue.enqueue_message()
    for project, requested_id in (
        (queue.project.parent, message_id),
        (queue.project, 2**70),
        (queue.project, -(2**70)),
    ):
        with pytest.raises(BridgeError, match="there is no message"):
            message_queue.withdraw_message(queue.db, [project], requested_id)
    queue.process_messages([queue.receiver])
    with pytest.raises(BridgeError, match="it is sending"):
        message_queue.withdraw_message(queue.db, [queue.project], message_id)
    message_queue.withdraw_message(queue.db, [queue.project], queue.enqueue_message("Rise"))
    assert (queue.list_values("state"), queue.list_values("text")) == (["sending", "withdrawn"], ["Dive", ""])


def test_waiting_message_shows_task_only_if_it_targets_one_run(queue):
    for aim in ("run", "agent"):
        message_queue.enqueue_message(
            queue.db, queue.agent_ids["Scribe"], MessageTarget(queue.agent_ids["Aouda"], aim, task="Gauge"), "Dive"
        )
    assert queue.list_values("task") == ["Gauge", None]


def test_processing_unchanged_queue_writes_nothing(queue):
    queue.process_messages([queue.receiver])
    change_count = queue.db.total_changes
    queue.process_messages([queue.receiver])
    assert queue.db.total_changes == change_count
