"""Messages that reached a sync run after its final reply. Their note records whether the next reply was forwarded."""

from typing import Literal

from avatar_bridge.storage.database import Connection
from avatar_bridge.storage.messages.delivery import LATE_MESSAGE_NOTE

ForwardingState = Literal["pending", "unknown", "forwarded"]

_NOTES_BY_STATE: dict[ForwardingState, str] = {
    "pending": LATE_MESSAGE_NOTE,
    "unknown": "It came after the run's answer. Copilot has not confirmed that the main agent got the later answer.",
    "forwarded": "It came after the run's answer. The later answer was passed on to the main agent.",
}


def find_unforwarded_receipts(db: Connection) -> dict[int, str]:
    """Return the id of the event that delivered each message whose reply was not forwarded, by message id."""
    rows = db.execute("SELECT signal_id, receipt FROM signal_queue WHERE note = ?", [_NOTES_BY_STATE["pending"]])
    return {row["signal_id"]: row["receipt"] for row in rows}


def change_forwarding_state(
    db: Connection, message_id: int, old_state: ForwardingState, new_state: ForwardingState
) -> bool:
    """Set the message's state to `new_state` if it is `old_state`. Return whether it was changed."""
    update = "UPDATE signal_queue SET note = ? WHERE signal_id = ? AND note = ?"
    return db.execute(update, [_NOTES_BY_STATE[new_state], message_id, _NOTES_BY_STATE[old_state]]).rowcount > 0
