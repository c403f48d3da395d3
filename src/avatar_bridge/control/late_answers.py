"""Forwards a late answer to the main agent.

Copilot passes only a sync run's first answer to its spawner. If a message reaches the run after that answer, the run's
answer to that message is a *late answer*.
"""

from avatar_bridge.common.errors import BridgeError, CommandRejectedError
from avatar_bridge.control.commands import describe_run, require_extension
from avatar_bridge.control.interfaces import ControlledSession
from avatar_bridge.engine.views.run_records import RunRecord
from avatar_bridge.storage.async_store import AsyncStore
from avatar_bridge.storage.messages.late_messages import change_forwarding_state, find_unforwarded_receipts


def index_done_runs_by_late_prompt(session: ControlledSession) -> dict[str, RunRecord]:
    """Return the runs of `session` that are done, by the event id of each message that came after their answer."""
    return {
        prompt.event_id: run
        for run in session.stage.queries.list_recent_run_records()
        if run.status == "done"
        for prompt in run.prompt_receipts
        if prompt.is_after_answer and prompt.event_id
    }


async def forward_answer(session: ControlledSession, store: AsyncStore, message_id: int) -> None:
    """Send the late answer to the message `message_id` to the main agent, at most once.

    Raises BridgeError if there is no such answer, or Copilot does not confirm it. Only a rejection allows a retry.
    """
    extension = require_extension(session)
    event_id = (await store.read(find_unforwarded_receipts)).get(message_id, "")
    run = index_done_runs_by_late_prompt(session).get(event_id)
    if not run or not (answer := await session.review_service.find_reply(run.instance_id, event_id)):
        raise BridgeError(f"message {message_id} has no later answer to forward in this session")
    if not await store.write(lambda db: change_forwarding_state(db, message_id, "pending", "unknown")):
        raise BridgeError(f"the answer to message {message_id} has already been forwarded")
    text = f"Later answer from {describe_run(run)}, to a message that reached it after its first answer:\n\n{answer}"
    try:
        await extension.send_request(
            {"type": "prompt", "text": text, "source": f"agent-{run.instance_id}", "mode": "immediate"}
        )
    except CommandRejectedError:
        await store.write(lambda db: change_forwarding_state(db, message_id, "unknown", "pending"))
        raise
    await store.write(lambda db: change_forwarding_state(db, message_id, "unknown", "forwarded"))
