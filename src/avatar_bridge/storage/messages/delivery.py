"""One pass of a server over the message queue, in one transaction."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from avatar_bridge.engine.views.run_records import RunRecord
from avatar_bridge.schema.messages import MessageState, SignalView
from avatar_bridge.storage.database import Connection
from avatar_bridge.storage.messages import message_queue, registrations
from avatar_bridge.storage.messages.message_queue import ClaimedMessage, UnacknowledgedMessage
from avatar_bridge.storage.messages.registrations import Receiver
from avatar_bridge.storage.projects.returned_paths import has_messages_awaiting_takeover_undo
from avatar_bridge.storage.verbatim_messages import delete_unneeded_verbatim_texts

_MAX_LISTED_SETTLED_MESSAGES = 30
# Copilot truncates timestamps to milliseconds, and the clock of Windows is coarser still.
_CLOCK_TOLERANCE_SECONDS = 0.05
LATE_MESSAGE_NOTE = "It came after the run's answer. The agent that started the run did not get the later answer."


class AttemptResult(NamedTuple):
    """The new `state` of a message after an attempt to send it, and Copilot's reason if it refused."""

    state: MessageState
    refusal: str | None = None


class QueueResult(NamedTuple):
    """The messages that the caller must now send, and each project's messages for display."""

    claims: list[ClaimedMessage]
    messages_by_project: dict[Path, list[SignalView]]

    @property
    def has_pending_messages(self) -> bool:
        """Whether a listed message awaits delivery or a receipt."""
        return any(
            message["state"] in ("waiting", "sending", "sent")
            for listing in self.messages_by_project.values()
            for message in listing
        )


def process_queue(
    db: Connection,
    *,
    attempt_results: Mapping[int, AttemptResult],
    own_receivers: Collection[Receiver],
    runs: Collection[RunRecord],
    projects: Collection[Path],
    is_shared_sidecar: bool,
    has_all_runs: bool,
) -> QueueResult:
    """Record `attempt_results`, update messages from the state of `runs`, and claim those for `own_receivers`.

    If `is_shared_sidecar` and `has_all_runs`, a run that is not in `runs` counts as ended. The result lists the
    messages of `projects`.
    """
    for message_id, result in attempt_results.items():
        message_queue.record_attempt_result(db, message_id, result.state)
        if result.refusal:
            message_queue.expire_run_message(db, message_id, result.refusal)
    runs_by_key = {run.key: run for run in runs}

    def has_run_ended(run_key: str) -> bool:
        run = runs_by_key.get(run_key)
        return not run.is_live if run else is_shared_sidecar and has_all_runs

    for message_id, run_key in message_queue.list_run_messages(db):
        if has_run_ended(run_key):
            message_queue.expire_run_message(db, message_id, "its run had ended")
    for message in message_queue.list_unacknowledged_messages(db):
        run = runs_by_key.get(message.receiver_id)
        if run and _acknowledge_if_received(db, message, run):
            continue
        if message.state == "sent" and has_run_ended(message.receiver_id):
            message_queue.record_attempt_result(db, message.message_id, "unknown")
    if is_shared_sidecar:
        registrations.replace_registrations(db, own_receivers)
    receivers = [] if has_messages_awaiting_takeover_undo(db) else own_receivers
    other_controllers = [] if is_shared_sidecar else registrations.list_registrations(db)
    claims = list(message_queue.claim_messages(db, receivers, other_controllers))
    delete_unneeded_verbatim_texts(db)
    listings = {
        project: message_queue.list_messages(db, project, settled_limit=_MAX_LISTED_SETTLED_MESSAGES)
        for project in projects
    }
    return QueueResult(claims, listings)


def _acknowledge_if_received(db: Connection, message: UnacknowledgedMessage, run: RunRecord) -> bool:
    """Mark `message` as delivered if `run` got a prompt with its text after the claim. Return whether it was marked."""
    earliest_timestamp = message.claimed_at - _CLOCK_TOLERANCE_SECONDS
    for prompt in run.prompt_receipts:
        if prompt.event_id and prompt.text_hash == hash(message.text) and prompt.timestamp >= earliest_timestamp:
            note = LATE_MESSAGE_NOTE if prompt.is_after_answer else None
            if message_queue.acknowledge_message(db, message.message_id, prompt.event_id, note):
                return True
    return False


def mark_in_flight_unknown(db: Connection) -> None:
    """Clear the registrations, and set each message in flight to "unknown". Call it once the sidecar has exited."""
    registrations.replace_registrations(db, [])
    db.execute("UPDATE signal_queue SET state = 'unknown' WHERE state IN ('sending', 'sent')")
