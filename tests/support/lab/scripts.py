"""Model scripts whose agents block until a test opens their gate."""

from tests.support.lab.scenarios import BOOLEAN_FORM, VIEW, make_bash_call, make_task_call, make_wait_call

NED = make_task_call("ned", "ned-land", "🔧 Ned Land: Fix the formula", "You are Ned Land, the Backend Dev.")
AOUDA = make_task_call("aouda", "gauge", "⚛️ Aouda: Build the gauge")

# Ned Land and Aouda each make one tool call in the background, and then block.
PAIR = {
    "root": [
        {"calls": [NED]},
        {"calls": [AOUDA]},
        {"calls": [make_wait_call(0), make_wait_call(1)]},
        {"gate": "root", "say": "All done."},
    ],
    "ned": [{"calls": [VIEW]}, {"gate": "ned", "calls": [VIEW]}, {"say": "Fixed."}],
    "aouda": [{"calls": [VIEW]}, {"gate": "aouda", "say": "Built."}],
}
BOTH_WORKING = ("Ned Land", "working"), ("Aouda", "working")


def make_single_run_script(name):
    """Return a script in which the actor `name` spawns one short run with that name."""
    return {name: [{"calls": [make_task_call("quick", name, "Look around", mode="sync")]}, {"say": f"{name} is back."}]}


# Ned Land requests a permission. When he is done, the main agent asks the user a question.
PERMISSION_THEN_QUESTION = {
    # The empty step stands for the `read_agent` call that the CLI inserts when Ned Land is done.
    "root": [
        {"calls": [NED]},
        {"say": "Ned is on it."},
        {},
        {"calls": [("ask_user", {"message": "Dive now?", "requestedSchema": BOOLEAN_FORM})]},
    ],
    "ned": [{"gate": "ned", "calls": [make_bash_call("touch built.txt")]}, {"say": "Clean."}],
}
