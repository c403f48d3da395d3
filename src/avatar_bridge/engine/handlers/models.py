"""Handlers for model calls: which model an agent uses, what its calls cost, and whether it is rate limited."""

from avatar_bridge.common.text import truncate_line
from avatar_bridge.copilot import events
from avatar_bridge.engine.state.run import Run
from avatar_bridge.engine.state.session import SessionState

_HTTP_TOO_MANY_REQUESTS = 429


def set_model(run: Run, model: str | None) -> None:
    """Set the unconfirmed `model` of `run`. None is ignored, and so is "auto", for which a later event names one."""
    if model and model != run.model and model != "auto":
        run.model = truncate_line(model) or run.model
        run.is_model_confirmed = False


def handle_model_changed(_state: SessionState, run: Run, event: events.ModelChanged) -> None:
    """Set the model to which `run` was switched."""
    set_model(run, event.data.new_model)


def handle_auto_mode_resolved(_state: SessionState, run: Run, event: events.AutoModeResolved) -> None:
    """Set the model that auto mode chose for `run`."""
    set_model(run, event.data.chosen_model)


def handle_model_call_measured(state: SessionState, run: Run, event: events.ModelCallMeasured) -> None:
    """Add the usage of a model call, from the event that is only sent live."""
    if not run.model:  # never replace a model: this may be an auxiliary call, such as for a title
        set_model(run, event.data.model)
    state.usage.add_call(run.account, event.data, run.model, state.clock.now, is_logged=False)


def handle_model_call_recorded(state: SessionState, run: Run, event: events.ModelCallRecorded) -> None:
    """Add the usage of a model call, from the event that is only in the log."""
    if not run.model:
        set_model(run, event.data.usage.model)
    state.usage.add_call(run.account, event.data.usage, run.model, state.clock.now, is_logged=True)


def handle_model_call_failed(_state: SessionState, run: Run, event: events.ModelCallFailed) -> None:
    """Mark a live `run` as rate limited if that is why its model call failed."""
    run.is_rate_limited |= run.is_live and event.data.status_code == _HTTP_TOO_MANY_REQUESTS


def handle_model_call_retried(_state: SessionState, run: Run, event: events.ModelCallRetried) -> None:
    """Mark a live `run` as rate limited if that is why its model call is retried."""
    run.is_rate_limited |= run.is_live and event.data.reason == "rate_limit"


def handle_compaction_completed(state: SessionState, run: Run, event: events.CompactionCompleted) -> None:
    """Add the usage of the model call that compacted the context of `run`."""
    if call := event.data.compaction_tokens_used:
        state.usage.add_compaction(run.account, call, call.model or run.model, state.clock.now)
