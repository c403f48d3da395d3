"""Shows and answers a session's pending request.

`approver` is the session's approvals extension, or None if that is not connected.
"""

import asyncio
import logging

from avatar_bridge.common.errors import BridgeError, CommandRejectedError
from avatar_bridge.control.commands import require_extension
from avatar_bridge.control.interfaces import CommandChannel, ControlledSession
from avatar_bridge.copilot.dialogs import Dialog
from avatar_bridge.copilot.requests import build_dialog
from avatar_bridge.review.markdown import parse_escaped_markdown
from avatar_bridge.schema.dialogs import DialogView
from avatar_bridge.schema.protocol import AnswerRequest

logger = logging.getLogger(__name__)

_APPROVER_ANSWER_CALLS = ("permission", "allowAllPlan")  # only the approvals extension has the user's grant for these


async def get_dialog(session: ControlledSession, approver: CommandChannel | None, request_id: str) -> DialogView:
    """Return the dialog of the request `request_id`. Raises BridgeError if that request is not pending."""
    request_id, dialog = await _fetch_dialog(session, request_id, has_approver=approver is not None)
    return await asyncio.to_thread(dialog.build_view, request_id, parse_escaped_markdown)


async def submit_answer(session: ControlledSession, approver: CommandChannel | None, answer: AnswerRequest) -> None:
    """Send `answer` to Copilot. It is not stored, so it is never retried.

    Raises BridgeError if the request is not pending, the choice is invalid, or Copilot does not confirm the answer.
    """
    request_id, dialog = await _fetch_dialog(session, answer["requestId"], has_approver=approver is not None)
    response = dialog.build_response(answer["choice"], answer.get("values", {}))
    answer_call = dialog.get_answer_call(answer["choice"])
    channel = approver if approver and answer_call in _APPROVER_ANSWER_CALLS else require_extension(session)
    outcome = "unknown"
    try:
        await channel.send_request({"type": "answer", "kind": answer_call, "id": request_id, "response": response})
        outcome = "accepted"
    except CommandRejectedError:
        outcome = "rejected"
        raise
    finally:
        logger.info(
            "answer.sent kind=%s session=%s request=%a outcome=%s", answer_call, session.log_id, request_id, outcome
        )


async def _fetch_dialog(session: ControlledSession, request_id: str, *, has_approver: bool) -> tuple[str, Dialog]:
    """Return Copilot's id of a request, and its dialog. `request_id` may also be `call <tool call id>`.

    The extension has the complete event, even if it was emitted before this sidecar started.
    """
    event = await require_extension(session).send_request({"type": "look", "id": request_id})
    if not event:
        raise BridgeError("that request is no longer open; it was answered elsewhere, or withdrawn")
    queries = session.stage.queries
    copilot_request_id = event["data"]["requestId"]
    dialog = build_dialog(event["type"], event["data"], queries.build_summary().cwd, has_approver=has_approver)
    if queries.is_orphaned_request(copilot_request_id):
        dialog = dialog.convert_to_orphaned()
    return copilot_request_id, dialog
