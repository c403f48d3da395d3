"""A driver for the message queue, which needs no sidecar."""

import time

from avatar_bridge.engine.state.run import PromptReceipt
from avatar_bridge.storage.agents import agent_store
from avatar_bridge.storage.messages import message_queue
from avatar_bridge.storage.messages.delivery import AttemptResult, process_queue
from avatar_bridge.storage.messages.registrations import MessageTarget, Receiver
from tests.support.builders import make_run
from tests.support.engine import build_stage

_RUN_RECORD = build_stage(*make_run("a", "aouda")).queries.get_run_record("instance-a")._replace(key="run")
LIVE_RUNS = [_RUN_RECORD]
ENDED_RUNS = [_RUN_RECORD._replace(is_live=False)]


class QueueDriver:
    """Operates the queue of `team` within the open write transaction `db`. `controller` is a run of Aouda."""

    def __init__(self, db, team):
        self.db = db
        self.project = team.project
        self.agent_ids = {member.name: member.agent_id for member in team.roster.members}
        self.receiver = Receiver("run", "run", self.agent_ids["Aouda"], 1, True, task="Gauge")

    def enqueue_message(self, text="Dive", aim="agent", *, recipient="Aouda", sender=None):
        """Queue a message from the member `sender`, or from the user, and return its id."""
        sender_id = self.agent_ids[sender] if sender else agent_store.get_or_create_user_sender(self.db, self.project)
        target = MessageTarget(self.agent_ids[recipient], aim, run_key="run" if aim == "run" else None)
        return message_queue.enqueue_message(self.db, sender_id, target, text)

    def process_messages(
        self, own_controllers=(), runs=LIVE_RUNS, attempt_results=None, *, is_shared_sidecar=True, has_all_runs=True
    ):
        """Call `process_queue`, and return its result."""
        return process_queue(
            self.db,
            attempt_results=attempt_results or {},
            own_receivers=own_controllers,
            runs=runs,
            projects=[self.project],
            is_shared_sidecar=is_shared_sidecar,
            has_all_runs=has_all_runs,
        )

    def send_message(self):
        """Queue a message, and bring it to the state "sent"."""
        message_id = self.enqueue_message()
        assert [claim.message["id"] for claim in self.process_messages([self.receiver]).claims] == [message_id]
        self.process_messages(attempt_results={message_id: AttemptResult("sent")})

    def list_values(self, field):
        """Return `field` of each message, oldest first."""
        return [message[field] for message in message_queue.list_messages(self.db, self.project)]


def make_prompted_runs(*receipts):
    """Return the record of the live run, with the prompts `receipts`."""
    return [_RUN_RECORD._replace(prompt_receipts=receipts)]


def make_receipt(text="Dive", event_id="event", *, age_seconds=0, is_late=False):
    """Return the receipt of a prompt. `is_late` means that it came after the run's final reply."""
    return PromptReceipt(event_id, time.time() - age_seconds, hash(text), is_late)
