"""The effects of a tool call on files, the work tree, background shells, todos, decisions and failure counts."""

from typing import Any

from avatar_bridge.common.text import truncate_middle
from avatar_bridge.copilot.apply_patch import parse_patch_sections
from avatar_bridge.copilot.events import ToolCompleted, WorkingContext
from avatar_bridge.copilot.paths import normalize_path
from avatar_bridge.copilot.tool_results import get_written_files, is_detached, is_empty_stash, was_denied
from avatar_bridge.copilot.tools import get_target_files
from avatar_bridge.engine.state.failures import FailureCounter, OperationKey, build_command_key
from avatar_bridge.engine.state.run import Run
from avatar_bridge.engine.state.session import SessionState
from avatar_bridge.engine.state.tool_calls import MAX_SUBJECT_LENGTH, PendingEffects, ToolCall
from avatar_bridge.shell.git import find_tree_changes
from avatar_bridge.squad import decisions

_NO_EFFECTS = PendingEffects()


def build_pending_effects(call: ToolCall, arguments: dict[str, Any], subject: str | None) -> PendingEffects:
    """Return what `call` is about to change, given its `arguments` and its untruncated `subject`."""
    if call.activity == "writing":
        files = get_target_files(subject, arguments)
        return PendingEffects(
            files, decisions=decisions.extract_decisions_from_edits(_get_new_contents(files, arguments))
        )
    match call.kind:
        case "shell":
            return PendingEffects(
                command=subject or "", decisions=decisions.extract_decisions_from_command(subject or "")
            )
        case "shell reader" | "shell stopper":
            return _NO_EFFECTS  # `call.shell_id` is all that they need
        case "todos":
            return PendingEffects(checklist=truncate_middle(arguments.get("todos")) or "")
    return PendingEffects(decisions=decisions.extract_decisions_from_tool_call(call.tool_name, arguments))


def _get_new_contents(files: list[str], arguments: dict[str, Any]) -> dict[str, object]:
    """Return each file that exists after the call, with its complete text if `arguments` has that."""
    if not (sections := parse_patch_sections(arguments)):
        return dict.fromkeys(files, arguments.get("file_text") or arguments.get("content"))
    return {
        path: body[1:].replace("\n+", "\n") if verb == "Add" else None
        for verb, path, body in sections
        if verb != "Delete"
    }


def apply_effects(state: SessionState, run: Run, call: ToolCall, data: ToolCompleted.Data) -> None:
    """Apply the effects of `call`, which `run` has completed with the result `data`."""
    effects = call.effects or _NO_EFFECTS
    call.effects = None
    if call.failure and was_denied(data):
        return  # the tool did not run
    if effects.command is not None:
        _record_command(state, run, call, effects.command, data)
    elif effects.files or data.file_edits:
        for path in get_written_files(effects.files, data):
            _record_edit(state, run, path[:MAX_SUBJECT_LENGTH], is_success=data.success)
    elif call.shell_id and call.kind == "shell stopper":
        state.shells.mark_exited(call.shell_id)
    elif call.shell_id and call.exit_status is not None:
        _record_background_exit(state, call.shell_id, call.exit_status)
    elif effects.checklist is not None and data.success:
        state.metadata.record_todo_call(effects.checklist if run is state.main_agent else None)
    if not call.failure:
        for decision in effects.decisions:
            state.turns.record_decision(run, decision, state.clock.now)


def _record_command(state: SessionState, run: Run, call: ToolCall, command: str, data: ToolCompleted.Data) -> None:
    if call.failure or (run.failure_counter and call.exit_status == 0):
        _count_attempt(state, run, build_command_key(command), command, is_success=not call.failure)
    elif call.shell_id:
        state.shells.add(call.shell_id, run, command, is_awaited=not is_detached(data))
    if data.success and (changes := list(find_tree_changes(command))):
        context = WorkingContext(cwd=state.metadata.cwd, git_root=state.metadata.git_root)
        is_success = call.exit_status == 0 and not is_empty_stash(data)
        state.collisions.record_git_commands(run, changes, context, state.clock.event_index, is_success=is_success)


def _record_background_exit(state: SessionState, shell_id: str, exit_status: int) -> None:
    """Count the result of a background command for the run that started it. Only the first read counts."""
    if shell := state.shells.pop(shell_id):
        _count_attempt(state, shell.owner, build_command_key(shell.command), shell.command, is_success=exit_status == 0)
        state.runs.record_change(shell.owner)


def _record_edit(state: SessionState, run: Run, path: str, *, is_success: bool) -> None:
    cwd = state.metadata.cwd
    if run.failure_counter or not is_success:
        _count_attempt(state, run, ("edit", hash(normalize_path(path, cwd))), path, is_success=is_success)
    if is_success:
        run.edited_files[path] = None
        state.turns.record_edit(run, path, state.clock.now)
        if run.is_started_subagent or run is state.main_agent:
            state.collisions.record_write(run, path, cwd, state.clock.event_index)


def _count_attempt(state: SessionState, run: Run, key: OperationKey, subject: str, *, is_success: bool) -> None:
    run.failure_counter = run.failure_counter or FailureCounter()
    if is_success:
        run.failure_counter.record_success(key)
    else:
        run.failure_counter.record_failure(key, subject[:MAX_SUBJECT_LENGTH], state.clock.now, state.clock.event_index)
    state.runs.update_repeated_failures(run)
