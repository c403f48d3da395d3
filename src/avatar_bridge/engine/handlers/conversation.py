"""Handlers for the prompts and replies of a run or of the main agent."""

from msgspec.structs import replace

from avatar_bridge.common.redaction import mask_secrets
from avatar_bridge.common.text import truncate_line, truncate_middle, truncate_unmasked_line
from avatar_bridge.copilot import events
from avatar_bridge.engine.handlers.models import set_model
from avatar_bridge.engine.state import lifecycle
from avatar_bridge.engine.state.naming import extract_prompt_opening, resolve_run_name
from avatar_bridge.engine.state.run import PromptReceipt, Run
from avatar_bridge.engine.state.session import SessionState

_MAX_PROMPT_RECEIPTS = 32


def handle_user_message(state: SessionState, run: Run, event: events.UserMessage) -> None:
    """Activate `run` with a prompt. The user's prompt to the main agent begins a turn."""
    was_idle = run.lifecycle_status != "working"
    is_after_answer = run.is_sync and (was_idle or run in state.runs.awaiting_end_event)
    lifecycle.mark_active(state, run, is_prompted=True)
    if run is state.main_agent:
        _record_main_agent_prompt(state, event, was_idle=was_idle)
    elif details := run.details:
        text = event.data.content
        if not details.prompt and not run.is_reactivated:  # its spawn call was not seen
            _rename_from_prompt(state, run, text)
        state.runs.record_change(run)
        details.prompt = details.prompt or truncate_middle(text)
        details.prompt_receipts.append(PromptReceipt(event.id, state.clock.now, hash(text.strip()), is_after_answer))
        del details.prompt_receipts[:-_MAX_PROMPT_RECEIPTS]


def _record_main_agent_prompt(state: SessionState, event: events.UserMessage, *, was_idle: bool) -> None:
    lifecycle.end_stale_waits(state, state.main_agent)
    prompt = event.data.display_text if event.data.starts_turn else ""
    if task := truncate_line(prompt):
        if not state.metadata.title:
            state.metadata.set_title(prompt)
        state.turns.begin_turn(state.clock.now, task, prompt)
        key_text = truncate_unmasked_line(event.data.content) or ""  # the stored turn key must not depend on masking
        state.turns.begin_segment(state.metadata.session_id, state.clock.now, event.id, key_text)
    elif was_idle:
        state.turns.record_main_agent_reactivation()


def _rename_from_prompt(state: SessionState, run: Run, prompt: str) -> None:
    if opening := extract_prompt_opening(prompt):
        run.naming_inputs = replace(run.naming_inputs, prompt_opening=opening)
        resolved_name = resolve_run_name(run.naming_inputs, run.instance_id, state.roster)
        if resolved_name != run.resolved_name:
            state.runs.record_rename()
        run.resolved_name = resolved_name


def handle_model_turn_started(state: SessionState, run: Run, _event: events.ModelTurnStarted) -> None:
    """Activate `run` for a model turn, which is one model call and the tool calls that it requests."""
    lifecycle.mark_active(state, run)
    if run.pending_requests:
        lifecycle.end_stale_waits(state, run)
    if run is state.main_agent:
        state.selection.assign_hint_to_main_agent()
        if run.call_tracker.open_calls:
            # A model turn begins only after all calls have returned, so those from before a resume were lost.
            lifecycle.abandon_calls_before(run, state.clock.resumed_at)


def handle_assistant_message(state: SessionState, run: Run, event: events.AssistantMessage) -> None:
    """Record a reply of `run`. A complete reply that requests no tool is its final one."""
    data = event.data
    if run.inferred_end and run.is_started_subagent:
        lifecycle.revert_inferred_end(state, run)
    run.is_rate_limited = False
    if data.content:
        _record_reply(state, run, data.content)
    if model := data.model:
        if model != run.model:
            set_model(run, model)
        run.is_model_confirmed = True
    if not state.usage.has_per_call_usage:
        state.usage.add_unmeasured_reply(run.account, run.model, state.clock.now)
    if run.lifecycle_status == "working":
        run.error = None
        if not data.tool_requests and data.chunk_index + 1 >= data.chunk_count:
            lifecycle.mark_final_reply(state, run)


def handle_task_completed(state: SessionState, run: Run, event: events.TaskCompleted) -> None:
    """Record the summary of a successful task as the final reply of `run`."""
    if event.data.success:
        _record_reply(state, run, event.data.summary)
        lifecycle.mark_final_reply(state, run)


def _record_reply(state: SessionState, run: Run, content: str | None) -> None:
    is_main_agent = run is state.main_agent
    # The main agent's reply goes into the report. Mask it before truncation: a truncated credential may not match.
    text = truncate_middle(mask_secrets(content) if is_main_agent and content else content)
    if run.details and text and (not is_main_agent or state.turns.record_main_agent_reply(text, state.clock.now)):
        run.details.reply = text
