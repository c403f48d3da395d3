"""An immutable copy of a run, for the packages outside the engine."""

import re
from pathlib import Path
from typing import NamedTuple

from avatar_bridge.common.ids import AgentId, CallId
from avatar_bridge.common.text import replace_control_characters
from avatar_bridge.engine.state.run import PromptReceipt, Run
from avatar_bridge.schema.enums import Status

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class RunRecord(NamedTuple):
    """A run at one moment, with the project, directory and session in which it started."""

    key: str  # identifies the run in the store; the same in every log that contains it
    project: Path | None
    directory: str | None
    session_id: str | None
    instance_id: str
    spawn_call_id: CallId | None
    agent_id: AgentId | None
    is_member: bool
    is_name_certain: bool  # False if only the leading words of the spawn's name matched
    name: str
    task: str | None
    is_nested: bool  # another run spawned it
    status: Status
    is_live: bool
    model: str | None
    started_at: float
    activated_at: float  # its start, or its latest reactivation
    last_active_at: float
    worked_seconds: float  # excludes waits for the user
    tool_call_count: int
    prompt_receipts: tuple[PromptReceipt, ...]  # the latest


def build_run_record(run: Run) -> RunRecord:
    """Return the record of `run`."""
    name = run.resolved_name
    return RunRecord(
        key=_build_run_key(run),
        project=run.project,
        directory=run.cwd,
        session_id=run.session_id,
        instance_id=run.instance_id,
        spawn_call_id=run.spawn_call_id,
        agent_id=name.member.agent_id if name.member else None,
        is_member=name.member is not None,
        is_name_certain=name.source != "leading-words",
        name=name.display_name,
        task=name.task,
        is_nested=run.parent is not None,
        status=run.status,
        is_live=run.is_live,
        model=run.model,
        started_at=run.started_at,
        activated_at=run.activated_at,
        last_active_at=run.last_active_at,
        worked_seconds=run.total_worked_seconds,
        tool_call_count=run.call_tracker.call_count,
        prompt_receipts=tuple(run.details.prompt_receipts) if run.details else (),
    )


def _build_run_key(run: Run) -> str:
    """Return the stored key of `run`. A fork repeats its parent's runs, so the session id cannot be part of it."""
    if _UUID.fullmatch(run.instance_id):  # only the ids of Copilot CLI 1.0.102 and later are globally unique
        return run.instance_id
    start = round(run.started_at * 1000) or run.session_id
    return replace_control_characters(f"{run.instance_id}/{start} {run.start_event_id}")
