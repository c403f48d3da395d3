"""The basic actions of a user or an agent. Each ends by verifying the state."""

from tests.e2e.soak.expected_state import Run, is_question
from tests.support.lab.scenarios import make_bash_call, make_task_call

MEMBERS = ("Ned Land", "Aouda", "Phileas Fogg", "Captain Nemo")


def create_run(day, member=None, *, parent=None, is_sync=False):
    """Add a run to the expected state, and return it with the tool call that spawns it."""
    member = member or day.random.choice(MEMBERS)
    day.session.runs.append(run := Run(day.generate_name("run"), parent, is_sync))
    mode = "sync" if is_sync else "background"
    day.log_action(f"{parent.name if parent else 'main'} starts {run.name}, {mode}, as {member}")
    slug = member.lower().replace(" ", "-")
    return run, make_task_call(run.name, slug, f"{member}: Do {run.name}", mode=mode)


def spawn_runs(day, *members, is_sync=False):
    """Make the main agent spawn `members`, or one random member, and return the first run.

    The input box must be free.
    """
    runs, calls = zip(*(create_run(day, member, is_sync=is_sync) for member in members or [None]), strict=True)
    day.send_prompt(*calls)
    day.verify_state()
    return runs[0]


def spawn_child(day, parent):
    """Make the run `parent` spawn a sync run, and return that."""
    child, call = create_run(day, parent=parent, is_sync=True)  # a run cannot ask for the background
    day.model.reply_to_run(day.session, parent, {"calls": [call]})
    day.verify_state()
    return child


def finish_run(day, run):
    """Let `run` give its final reply."""
    day.log_action(f"{run.name} finishes")
    day.model.reply_to_run(day.session, run, {"say": "Finished."})
    day.session.end_run(run, "done")
    day.verify_state()


def request_permission(day, session, run):
    """Make `run` call a shell command that needs permission."""
    run.set_status("waiting", day.generate_name("request"))
    day.log_action(f"{run.name} makes {run.request}")
    day.model.reply_to_run(session, run, {"calls": [make_bash_call(f"touch {run.request}")]})
    day.verify_state()


def stop_run(day, run):
    """Stop `run`, from the page or through Copilot's RPC."""
    day.log_action(f"stop {run.name}")
    if day.page_user:
        day.page_user.send_request("stop", instanceId=run.id)
    else:
        assert day.session.probe.call_rpc("tasks.cancel", id=run.id)["cancelled"]
    day.session.stop_run(run)
    day.verify_state()


def answer_dialog(day, choice):
    """Answer the visible dialog with "yes", "no" or "feedback". A stopped run's dialog can only be closed."""
    session, request = day.session, day.get_visible_request()
    run = next((run for run in session.runs if run.request == request), None)
    if request in session.orphaned_requests:
        choice = "no"
    elif is_question(request):
        choice = "yes"
    day.log_action(f"answer {request}: {choice}")
    day.answer_request(request, choice)
    if request in session.orphaned_requests:
        session.orphaned_requests.remove(request)
    elif choice == "no" and run:
        run.set_status("cancelled")
        run.can_reactivate = False
    elif choice == "no":
        session.end_all_runs("cancelled")
    elif run:
        run.set_status("working")
    else:
        session.request = None
    day.verify_state()


def close_dialogs(day):
    """Approve or close every dialog."""
    while day.session.requests:
        answer_dialog(day, "yes")


def free_input_box(day):
    """Close all dialogs, and let the main agent end its turn."""
    close_dialogs(day)
    while day.session.is_busy:
        run = day.session.list_awaited_runs(None)[0]
        while children := day.session.list_awaited_runs(run):
            run = children[0]
        finish_run(day, run)


def finish_all_runs(day):
    """Close all dialogs, and let every live run finish."""
    close_dialogs(day)
    while day.session.live_runs:
        finish_run(day, day.session.thinking_runs[-1])


def get_thinking_run(day, predicate=lambda run: True):
    """Return a random run that waits for the model and satisfies `predicate`. Spawn one if there is none."""
    if runs := [run for run in day.session.thinking_runs if predicate(run)]:
        return day.random.choice(runs)
    free_input_box(day)
    return spawn_runs(day)


def ensure_history(day):
    """Send a prompt if the session has none, because Copilot does not save a session without one."""
    if not day.session.prompts:
        day.send_prompt()
        day.verify_state()


def start_new_session(day):
    """Start a session with `/new`, which moves the current one to the background."""
    free_input_box(day)
    ensure_history(day)
    day.submit_text("/new")
    day.join_session()
    day.verify_state()


def resume_session(day, session):
    """Bring `session` to the foreground with `/resume`."""
    free_input_box(day)
    ensure_history(day)
    day.submit_text(f"/resume {session.id}")
    day.join_session(session)
    day.wait_for_foreground()
    day.verify_state()
