"""The commands that the user can give a session: prompt or interrupt the main agent, and stop a run.

Each raises BridgeError if the session is not connected to Copilot, or if Copilot does not confirm the command.
"""

import logging

from avatar_bridge.common.errors import BridgeError
from avatar_bridge.common.text import replace_control_characters, truncate_line
from avatar_bridge.control.interfaces import CommandChannel, ControlledSession
from avatar_bridge.engine.views.run_records import RunRecord
from avatar_bridge.schema.protocol import InterruptResult
from avatar_bridge.storage.messages.message_queue import validate_message_text

logger = logging.getLogger(__name__)

STOPPED_BY_USER = "The user stopped"

# An agent's shell can obtain the token, so a prompt that only the token authenticates must not appear to be the user's.
_UNVERIFIED_PROMPT_PREFIX = "Message sent with avatar-bridge:"
_ANGLE_BRACKETS_TO_PARENTHESES = str.maketrans("<>", "()")  # Copilot wraps a notice in an XML tag


def require_extension(session: ControlledSession) -> CommandChannel:
    """Return the extension of `session`. Raises BridgeError if none is connected."""
    if not session.extension:
        raise BridgeError("this session is not connected to Copilot")
    return session.extension


async def prompt_main_agent(session: ControlledSession, text: str, *, as_user: bool) -> None:
    """Send `text` to the main agent, with a prefix that names avatar-bridge unless `as_user` is true.

    Raises BridgeError if `text` is empty or too long.
    """
    text = validate_message_text(text)
    if not as_user:
        text = f"{_UNVERIFIED_PROMPT_PREFIX} {text}"
    await require_extension(session).send_request({"type": "prompt", "text": text})
    logger.info("prompt.sent session=%s as_user=%s", session.log_id, as_user)


async def interrupt_main_agent(session: ControlledSession) -> InterruptResult:
    """Interrupt the main agent's turn and stop its sync runs. Queued prompts run next.

    Raises BridgeError if the main agent has a pending request.
    """
    queries = session.stage.queries
    # Copilot would leave the request's dialog on screen, with no turn to receive the answer.
    if queries.build_summary().state == "waiting":
        raise BridgeError("the main agent waits for an answer; give or decline that first")
    shell_ids = {
        call_id: queries.list_shell_ids(run.instance_id) for call_id, run in _index_runs_by_call(session).items()
    }
    result = await require_extension(session).send_request({"type": "interrupt", "shellIdsByToolCallId": shell_ids})
    if result is None:  # the relay of version 0.2.0 returns no result
        return {"stoppedRuns": [], "unstoppedRuns": [], "isQueueKept": False}
    runs_by_call = _index_runs_by_call(session)

    def get_run_names(call_ids: list[str]) -> list[str]:
        return [runs_by_call[call_id].name if call_id in runs_by_call else "a new run" for call_id in call_ids]

    return {
        "stoppedRuns": get_run_names(result["stopped"]),
        "unstoppedRuns": get_run_names(result["notStopped"]),
        "isQueueKept": True,
    }


async def stop_run(session: ControlledSession, run: RunRecord, *, reason: str = STOPPED_BY_USER) -> None:
    """Cancel `run`, and notify the main agent and the run's spawner that they must not start it again.

    `reason` is the subject and verb of that notice, such as "The user's budget stopped". Raises BridgeError if `run`
    has ended.
    """
    extension = require_extension(session)
    if not run.is_live:
        raise BridgeError(f"the run of {run.name} has already ended")
    details = session.stage.details(run.instance_id)
    parent_instance_id = details["card"]["parentInstanceId"] if details else None
    spawner = session.stage.queries.get_run_record(parent_instance_id) if parent_instance_id else None
    await extension.send_request(
        {
            "type": "cancel",
            "toolCallId": run.spawn_call_id,
            "shellIds": session.stage.queries.list_shell_ids(run.instance_id),
            "notice": f"{reason} {describe_run(run)}. Do not start it again unless the user asks for that.",
            "spawnerToolCallId": spawner.spawn_call_id if spawner else None,
        }
    )


def describe_run(run: RunRecord) -> str:
    """Return the name and task of `run` on one line, for a message to the main agent."""
    task = f' on "{truncate_line(run.task)}"' if run.task else ""
    description = replace_control_characters(f"the run of {truncate_line(run.name)}{task}")
    return description.translate(_ANGLE_BRACKETS_TO_PARENTHESES)


def _index_runs_by_call(session: ControlledSession) -> dict[str, RunRecord]:
    return {run.spawn_call_id: run for run in session.stage.queries.list_recent_run_records() if run.spawn_call_id}
