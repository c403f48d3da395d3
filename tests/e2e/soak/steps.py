"""The steps from which a random day is composed. Each sets up its own preconditions, so any order is valid."""

from random import Random

import pytest

from tests.e2e.soak import actions
from tests.support.environment import has_exited, wait_until
from tests.support.lab.scenarios import BOOLEAN_FORM, make_bash_call


def spawn_background_run(day):
    actions.free_input_box(day)
    actions.spawn_runs(day)


def spawn_member_twice(day):
    actions.free_input_box(day)
    actions.spawn_runs(day, *[day.random.choice(actions.MEMBERS)] * 2)


def spawn_sync_run(day):
    actions.free_input_box(day)
    return actions.spawn_runs(day, is_sync=True)


def prompt_during_sync_run(day):
    run = spawn_sync_run(day)
    day.send_prompt()
    run.is_sync = False  # Copilot moves it to the background
    day.verify_state()


def spawn_nested_run(day):
    return actions.spawn_child(day, actions.get_thinking_run(day, lambda run: not run.parent))


def call_tool(day):
    run = actions.get_thinking_run(day)
    day.log_action(f"{run.name} reads a file")
    day.model.reply_to_run(day.session, run, {"calls": [("view", {"path": str(day.environment.team_file)})]})
    day.verify_state()


def finish_run(day):
    actions.finish_run(day, actions.get_thinking_run(day))


def fail_run(day):
    run = actions.get_thinking_run(day)
    day.log_action(f"{run.name} fails")
    day.model.reply_to_run(day.session, run, {"fail": 400})
    day.session.end_run(run, "failed")
    day.verify_state()


def reactivate_run(day):
    def list_idle_runs():
        return [run for run in day.session.runs if run.status == "done" and run.can_reactivate and not run.is_sync]

    if not list_idle_runs():
        actions.finish_run(day, actions.get_thinking_run(day, lambda run: not run.is_sync))
    actions.free_input_box(day)
    run = day.random.choice(list_idle_runs())
    day.log_action(f"main reactivates {run.name}")
    day.send_prompt(("write_agent", {"agent_id": run.id, "message": "One more thing."}))
    run.set_status("working")
    day.verify_state()


def request_run_permission(day):
    actions.request_permission(day, day.session, run := actions.get_thinking_run(day))
    return run


def open_main_request(day, kind, make_call):
    actions.free_input_box(day)
    day.session.request = day.generate_name(kind)
    day.log_action(f"main makes {day.session.request}")
    day.send_prompt(make_call(day.session.request))
    day.verify_state()


def request_main_permission(day):
    open_main_request(day, "request", lambda request: make_bash_call(f"touch {request}"))


def ask_question(day):
    open_main_request(
        day, "question", lambda request: ("ask_user", {"message": request, "requestedSchema": BOOLEAN_FORM})
    )


def answer_permission(day, choice):
    while day.session.requests and not day.is_live_permission_visible():
        actions.answer_dialog(day, "yes")
    if not day.session.requests:
        day.random.choice((request_run_permission, request_run_permission, request_main_permission))(day)
    actions.answer_dialog(day, choice)


def approve_permission(day):
    answer_permission(day, "yes")


def deny_permission(day):
    answer_permission(day, "no")


def deny_with_feedback(day):
    answer_permission(day, "feedback")


def stop_run(day):
    actions.stop_run(day, actions.get_thinking_run(day))


def stop_waiting_run(day):
    actions.stop_run(day, request_run_permission(day))


def stop_parent_run(day):
    actions.stop_run(day, spawn_nested_run(day).parent)


def stop_parent_of_background_run(day):
    child = spawn_nested_run(day)
    day.log_action(f"move {child.name} to the background")  # its parent still waits for it
    assert day.session.probe.call_rpc("tasks.promoteToBackground", id=child.id)["promoted"]
    day.verify_state()
    actions.stop_run(day, child.parent)


def start_new_session(day):
    actions.start_new_session(day)


def resume_session(day):
    if len(day.sessions) == 1:
        actions.start_new_session(day)
    actions.resume_session(day, day.random.choice([session for session in day.sessions if session is not day.session]))


def leave_working_session(day):
    """Move a session with a working run to the background, and return both."""
    actions.free_input_box(day)
    session, run = day.session, actions.get_thinking_run(day)
    actions.start_new_session(day)
    return session, run


def resume_working_session(day):
    actions.resume_session(day, leave_working_session(day)[0])


def resume_waiting_session(day):
    session, run = leave_working_session(day)
    actions.request_permission(day, session, run)
    actions.resume_session(day, session)


def clear_session(day):
    actions.free_input_box(day)
    actions.ensure_history(day)
    probe = day.session.probe
    day.submit_text("/clear")
    day.session.close("cancelled")
    wait_until(lambda: probe.has_exited, lambda: "for the cleared session to close")
    day.join_session()
    day.verify_state()


def rewind_prompt(day):
    actions.finish_all_runs(day)  # or Copilot refuses
    while len(day.session.prompts) < 2:
        actions.finish_run(day, actions.spawn_runs(day))
    day.rewind()
    day.verify_state()


def restart_copilot(day, status):
    """Wait for Copilot to exit, which ends the live runs with `status`, and resume the foreground session."""
    wait_until(lambda: has_exited(day.terminal.process), lambda: "for Copilot to end")
    background_session_runs = [
        run for session in day.sessions if session is not day.session for run in session.live_runs
    ]
    for session in day.sessions:
        session.close(status)
    for run in background_session_runs:
        run.alternative_statuses.add(
            "interrupted"
        )  # Copilot does not always shut down a session that is in the background
    day.start_copilot(day.session)
    day.verify_state()


def kill_and_resume(day):
    actions.ensure_history(day)
    for session in day.open_sessions:
        day.wait_for_log(session)  # what has not reached the disk is lost to Copilot too
    day.log_action("SIGKILL")
    day.terminal.process.kill()
    restart_copilot(day, "interrupted")


def exit_and_resume(day):
    actions.free_input_box(day)
    actions.ensure_history(day)
    if len(day.open_sessions) == 1:
        day.submit_text("/exit")
    else:
        day.log_action("SIGTERM")  # /exit would close one session at most
        day.terminal.process.terminate()
    restart_copilot(day, "cancelled")


def compact_context(day):
    actions.free_input_box(day)
    day.send_prompt()  # a compaction needs new messages to summarize
    day.verify_state()
    probe = day.session.probe
    previous_count = len(probe.get_events("session.compaction_complete"))
    day.model.set_next_step(day.session, {"say": f"All is well. [[{day.session.name}]]", "is_summary": True})
    day.submit_text("/compact")
    try:
        wait_until(
            lambda: len(probe.get_events("session.compaction_complete")) > previous_count, lambda: "for the compaction"
        )
        wait_until(lambda: "Compacting" not in day.terminal.screen, lambda: "for the compaction to end")
        day.verify_state()
    except (AssertionError, TimeoutError) as error:
        if isinstance(error, TimeoutError) or "Compacting" in day.terminal.screen:
            pytest.skip("Copilot hung in a compaction, as 1.0.102 sometimes does, also with no extension")
        raise


STEP_WEIGHTS = {
    spawn_background_run: 2,
    spawn_member_twice: 2,
    spawn_sync_run: 2,
    prompt_during_sync_run: 1,
    spawn_nested_run: 2,
    call_tool: 2,
    finish_run: 3,
    fail_run: 2,
    reactivate_run: 3,
    request_run_permission: 2,
    request_main_permission: 1,
    ask_question: 2,
    approve_permission: 2,
    deny_permission: 2,
    deny_with_feedback: 2,
    stop_run: 1,
    stop_waiting_run: 1,
    stop_parent_run: 1,
    stop_parent_of_background_run: 1,
    start_new_session: 1,
    resume_session: 2,
    resume_working_session: 1,
    resume_waiting_session: 1,
    clear_session: 1,
    rewind_prompt: 2,
    kill_and_resume: 2,
    exit_and_resume: 1,
    compact_context: 1,
}


def plan_steps(seed, length=12):
    """Return `length` random steps for `seed`."""
    return Random(seed).choices(list(STEP_WEIGHTS), list(STEP_WEIGHTS.values()), k=length)
