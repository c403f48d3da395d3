"""The message queue. A message is claimed in the store before it is sent, so it is never sent twice.

waiting -> sending -> sent -> delivered      the run's own events show that it arrived
   |          |         |
   |          |         +---> unknown        its run or its sidecar ended first; a late receipt still marks it delivered
   |          +-> waiting                    Copilot refused it, so it certainly did not arrive
   +-> withdrawn, expired                    a message for one run expires when that run ends or refuses it
"""

import sqlite3
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from avatar_bridge.common.errors import BridgeError
from avatar_bridge.common.ids import AgentId, get_project_key
from avatar_bridge.common.redaction import mask_secrets
from avatar_bridge.common.text import replace_surrogates
from avatar_bridge.common.timestamps import format_timestamp
from avatar_bridge.schema.messages import MessageState, SignalView
from avatar_bridge.squad.roster import Roster
from avatar_bridge.storage.backups import erase_withdrawn_text_in_backups
from avatar_bridge.storage.database import NO_LIMIT, Connection
from avatar_bridge.storage.messages.registrations import MessageTarget, Receiver, select_receiver
from avatar_bridge.storage.verbatim_messages import (
    delete_unneeded_verbatim_texts,
    read_verbatim_text,
    save_verbatim_text,
)

MESSAGE_LIFETIME_SECONDS = 24 * 3600
MAX_MESSAGE_LENGTH = 16_000
MAX_WAITING_MESSAGES = 100
_MAX_MESSAGE_ID = 2**62  # SQLite cannot bind an integer of more than 64 bits
_MEMBERS_WITHOUT_RUNS = ("ralph", "@copilot")  # a loop of the coordinator, and an agent that works on GitHub
_VERBATIM_TEXT_LOST_NOTE = "It reached nobody: it held a credential, and the file with its unmasked text is gone."


class ClaimedMessage(NamedTuple):
    """A message that this process must now send to `controller`."""

    message: SignalView
    receiver: Receiver
    text: str  # the unmasked text, with the sender's header if there is one


class UnacknowledgedMessage(NamedTuple):
    """A message that was claimed for the controller with the id `controller`, and has no receipt."""

    message_id: int
    receiver_id: str
    state: MessageState
    text: str
    claimed_at: float


_SELECT_MESSAGES = """
    SELECT signal_queue.*, sender.display_name AS sender, sender.kind AS sender_kind,
        recipient.display_name AS recipient
    FROM signal_queue
    JOIN agents AS sender ON sender.agent_id = from_agent_id
    JOIN agents AS recipient ON recipient.agent_id = to_agent_id
"""
_SELECT_PROJECT_MESSAGES = f"{_SELECT_MESSAGES} WHERE recipient.project = ?"


def validate_message_text(text: str) -> str:
    """Return `text` stripped and without surrogates. Raises BridgeError if it is empty or too long."""
    text = replace_surrogates(text.strip())
    if not 0 < len(text) <= MAX_MESSAGE_LENGTH:
        raise BridgeError(f"a message needs 1 to {MAX_MESSAGE_LENGTH} characters; this one has {len(text)}")
    return text


def enqueue_message(db: Connection, sender: AgentId, target: MessageTarget, text: str) -> int:
    """Queue a message and return its id. Raises BridgeError if `text` is invalid or the agent's queue is full."""
    text = validate_message_text(text)
    now = time.time()
    count_query = "SELECT count(*) FROM signal_queue WHERE state = 'waiting' AND to_agent_id = ? AND expires_at > ?"
    if db.execute(count_query, [target.agent_id, now]).fetchone()[0] >= MAX_WAITING_MESSAGES:
        raise BridgeError(f"{MAX_WAITING_MESSAGES} messages already wait for this agent; withdraw some")
    cursor = db.execute(
        """INSERT INTO signal_queue (
            from_agent_id, to_agent_id, body, state, created_at, expires_at, aim, work_tree, controller, task,
            verbatim_file
        ) VALUES (
            :from_agent_id, :to_agent_id, :body, 'waiting', :created_at, :expires_at, :aim, :work_tree, :controller,
            :task, :verbatim_file
        )""",
        {
            "from_agent_id": sender,
            "to_agent_id": target.agent_id,
            "body": mask_secrets(text),
            "created_at": now,
            "expires_at": now + MESSAGE_LIFETIME_SECONDS,
            "aim": target.aim,
            "work_tree": target.work_tree,
            "controller": target.run_key,
            "task": target.task and mask_secrets(target.task),
            "verbatim_file": save_verbatim_text(text),
        },
    )
    return cursor.lastrowid or 0


def withdraw_message(
    db: Connection, projects: Collection[Path], message_id: int, *, sender: AgentId | None = None
) -> None:
    """Mark a message as withdrawn, and erase its text from the store and the backups.

    Raises BridgeError unless the message is waiting, is in one of `projects`, and is from `sender` if that is given.
    """
    message = next(filter(None, (find_message(db, project, message_id) for project in projects)), None)
    if not message or sender not in (None, message["fromAgentUuid"]):
        raise BridgeError(f"there is no message {message_id} of yours in this project")
    if message["state"] != "waiting":
        raise BridgeError(f"message {message_id} is no longer waiting; it is {message['state']}")
    db.execute(
        "UPDATE signal_queue SET state = 'withdrawn', body = '', sent_text = NULL WHERE signal_id = ?", [message_id]
    )
    erase_withdrawn_text_in_backups(db)
    delete_unneeded_verbatim_texts(db)


def find_message(db: Connection, project: Path, message_id: int) -> SignalView | None:
    """Return the message `message_id` if its recipient is in `project`, else None."""
    row = db.execute(
        f"{_SELECT_PROJECT_MESSAGES} AND signal_id = ?",
        [get_project_key(project), max(0, min(message_id, _MAX_MESSAGE_ID))],
    ).fetchone()
    return _build_message_view(row) if row else None


def list_messages(db: Connection, project: Path, *, settled_limit: int = NO_LIMIT) -> list[SignalView]:
    """Return the waiting messages of `project` and the last `settled_limit` others (-1 for all), oldest first."""
    rows = [
        *db.execute(f"{_SELECT_PROJECT_MESSAGES} AND state = 'waiting'", [get_project_key(project)]),
        *db.execute(
            f"{_SELECT_PROJECT_MESSAGES} AND state != 'waiting' ORDER BY signal_id DESC LIMIT ?",
            [get_project_key(project), settled_limit],
        ),
    ]
    return sorted(map(_build_message_view, rows), key=lambda message: message["id"])


def claim_messages(
    db: Connection, own_receivers: Collection[Receiver], other_receivers: Collection[Receiver]
) -> Iterator[ClaimedMessage]:
    """Claim and yield each agent's oldest waiting message, if its receiver is one of `own_receivers`.

    Each agent has at most one message in the state "sending", so a crash leaves at most one outcome unknown.
    """
    now = time.time()
    db.execute("UPDATE signal_queue SET state = 'expired' WHERE state = 'waiting' AND expires_at <= ?", [now])
    busy_agent_ids = {row[0] for row in db.execute("SELECT to_agent_id FROM signal_queue WHERE state = 'sending'")}
    for row in db.execute(f"{_SELECT_MESSAGES} WHERE state = 'waiting' ORDER BY signal_id").fetchall():
        target = MessageTarget(row["to_agent_id"], row["aim"], row["work_tree"], row["controller"])
        receiver = select_receiver([*own_receivers, *other_receivers], target, row["created_at"])
        if receiver and receiver in own_receivers and receiver.agent_id not in busy_agent_ids:
            if (body := read_verbatim_text(row)) is None:
                db.execute(
                    "UPDATE signal_queue SET state = 'expired', note = ? WHERE signal_id = ?",
                    [_VERBATIM_TEXT_LOST_NOTE, row["signal_id"]],
                )
                continue
            busy_agent_ids.add(receiver.agent_id)
            # Copilot does not show a run the sender, and another agent's text must not appear to be the user's.
            header = "" if row["sender_kind"] == "person" else f"Message from {row['sender']}:\n"
            db.execute(
                "UPDATE signal_queue SET (state, controller, task, claimed_at, sent_text) = ('sending', ?, ?, ?, ?)"
                " WHERE signal_id = ?",
                [
                    receiver.receiver_id,
                    receiver.task and mask_secrets(receiver.task),
                    now,
                    header + row["body"],
                    row["signal_id"],
                ],
            )
            yield ClaimedMessage({**_build_message_view(row), "text": body}, receiver, header + body)


def list_unacknowledged_messages(db: Connection) -> list[UnacknowledgedMessage]:
    """Return the messages that were claimed and have no receipt, oldest first."""
    rows = db.execute("SELECT * FROM signal_queue WHERE state IN ('sending', 'sent', 'unknown') ORDER BY signal_id")
    return [
        UnacknowledgedMessage(
            row["signal_id"], row["controller"], row["state"], _read_sent_text(row), row["claimed_at"]
        )
        for row in rows
    ]


def _read_sent_text(row: sqlite3.Row) -> str:
    """Return the unmasked text that the run was given for `row`, as far as it is still known."""
    header: str = (row["sent_text"] or "").removesuffix(row["body"])
    return header + (read_verbatim_text(row) or str(row["body"]))


def list_run_messages(db: Connection) -> list[tuple[int, str]]:
    """Return the id and the run key of each waiting message that is for one run only."""
    rows = db.execute("SELECT signal_id, controller FROM signal_queue WHERE state = 'waiting' AND aim = 'run'")
    return [(row[0], row[1]) for row in rows]


def expire_run_message(db: Connection, message_id: int, reason: str) -> None:
    """Set the state of `message_id` to "expired" and store `reason`, if it is "waiting" and its aim is "run"."""
    db.execute(
        "UPDATE signal_queue SET state = 'expired', note = ? WHERE signal_id = ? AND aim = 'run' AND state = 'waiting'",
        [f"It reached nobody: {mask_secrets(reason)}.", message_id],
    )


def record_attempt_result(db: Connection, message_id: int, state: MessageState) -> None:
    """Set the `state` with which an attempt to send `message_id` ended, unless a receipt has arrived first."""
    db.execute(
        "UPDATE signal_queue SET state = :state"
        " WHERE signal_id = :id AND (state IN ('sending', 'sent') OR state = 'unknown' AND :state = 'delivered')",
        {"state": state, "id": message_id},
    )


def acknowledge_message(db: Connection, message_id: int, receipt: str, note: str | None) -> bool:
    """Mark `message_id` as delivered by the event with the id `receipt`.

    Return False if that event is already the receipt of another message with the same text.
    """
    update = "UPDATE OR IGNORE signal_queue SET state = 'delivered', receipt = ?, note = ? WHERE signal_id = ?"
    return db.execute(update, [receipt, note, message_id]).rowcount > 0


def _build_message_view(row: sqlite3.Row) -> SignalView:
    state: MessageState = row["state"]
    if state == "waiting" and row["expires_at"] <= time.time():
        state = "expired"
    return {
        "id": row["signal_id"],
        "fromAgentUuid": row["from_agent_id"],
        "fromName": row["sender"],
        "toAgentUuid": row["to_agent_id"],
        "toName": row["recipient"],
        "text": row["body"],
        "state": state,
        "createdAt": format_timestamp(row["created_at"]),
        "expiresAt": format_timestamp(row["expires_at"]),
        "aim": row["aim"],
        "workTree": row["work_tree"],
        "task": row["task"] if row["aim"] == "run" or row["state"] not in ("waiting", "withdrawn", "expired") else None,
        "note": row["note"],
    }


def add_delivery_note(message: SignalView, roster: Roster) -> SignalView:
    """Return `message` with a note, if it is waiting and no run of its recipient in `roster` is expected."""
    name = message["toName"]
    note = None
    if message["state"] != "waiting" or message["aim"] == "run":
        return message
    active_ids = [member.agent_id for member in roster.active_members]
    if message["toAgentUuid"] not in active_ids and all(active_ids):
        note = f"{name} has left the team. If it was a rename, run: avatar-bridge rename {message['toAgentUuid']} NEW"
    elif name.casefold() in _MEMBERS_WITHOUT_RUNS:
        note = f"Squad starts no runs of {name}, so there may be none to take it."
    return {**message, "note": note}
