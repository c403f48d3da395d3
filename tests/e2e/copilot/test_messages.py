"""Edge cases of messages and Stop, in the real CLI."""

import psutil
import pytest

from tests.support.environment import wait_until
from tests.support.lab.scenarios import VIEW, make_task_call


def start_session(create_lab, environment, script, **options):
    """Run `script` in prompt mode, and return the lab and a connected client."""
    lab = create_lab(script)
    lab.cli = lab.start_headless()
    return lab, environment.connect_client(environment.get_page_url(), **options)


@pytest.mark.soak
def test_message_after_a_sync_runs_reply_notes_that_the_spawner_missed_the_next(create_lab, environment):
    script = {
        "root": [{"calls": [make_task_call("ned", "ned-land", "Pick a database", mode="sync")]}, {"gate": "root"}],
        "ned": [
            {"gate": "look", "calls": [VIEW]},
            {"gate": "answer", "say": "Uses SQLite."},
            {"say": "Uses Postgres."},
        ],
    }
    lab, viewer = start_session(create_lab, environment, script)
    for gate, states in (("look", ["sent"]), ("answer", ["delivered", "sent"])):
        wait_until(lambda gate=gate: lab.has_gate(gate))
        environment.run_command("send", "Ned Land", f"Before the {gate}")
        viewer.wait_until(lambda states=states: viewer.message_states == states)
        lab.get_gate(gate).set()
    viewer.wait_until(lambda: viewer.message_states == ["delivered", "delivered"])
    early_note, late_note = (message["note"] for message in environment.run_json("messages")["messages"])
    assert early_note is None and "did not get the later answer" in late_note


@pytest.mark.soak
def test_message_for_a_nested_run_expires_with_a_reason(create_lab, environment):
    script = {
        "root": [{"calls": [make_task_call("ned", "ned-land", "Lead", mode="sync")]}],
        "ned": [{"calls": [make_task_call("aouda", "aouda", "Help", mode="sync")]}],
        "aouda": [{"gate": "aouda"}],
    }
    lab, viewer = start_session(create_lab, environment, script)
    viewer.wait_until_shown(("Ned Land", "working"), ("Aouda", "working"))
    viewer.wait_until(lambda: viewer.session["canAct"] and viewer.find_card("Aouda")["agentUuid"])
    assert "error" not in viewer.send_request(
        "send", instanceId=viewer.find_card("Aouda")["instanceId"], text="Use teal"
    )
    viewer.wait_until(lambda: viewer.message_states == ["expired"])
    assert "does not accept messages" in environment.run_json("messages")["messages"][0]["note"]
    assert lab.count_requests_with("Use teal") == 0


def test_stop_ends_a_runs_background_commands_and_no_others(require_bash_tool, create_lab, environment):
    def make_sleep_step(seconds):
        return {"calls": [("bash", {"command": f"sleep {seconds}", "description": "Wait", "mode": "async"})]}

    def list_sleep_durations():
        command_lines = (
            child.as_dict(["cmdline"])["cmdline"] or [] for child in psutil.Process(lab.cli.pid).children(True)
        )
        return sorted(arguments[1] for arguments in command_lines if arguments[:1] == ["sleep"])

    script = {
        "root": [
            {"calls": [make_task_call("ned", "ned-land", "Build"), make_task_call("aouda", "aouda", "Serve")]},
            {"gate": "root"},
        ],
        "ned": [make_sleep_step(901), {"gate": "ned"}],
        "aouda": [make_sleep_step(902), {"gate": "aouda"}],
    }
    lab, viewer = start_session(create_lab, environment, script)
    wait_until(lambda: list_sleep_durations() == ["901", "902"])
    viewer.wait_until(lambda: [(card["toolCalls"], card["activity"]) for card in viewer.cards] == [(1, "thinking")] * 2)
    viewer.send_request("stop", instanceId=viewer.find_card("Ned Land")["instanceId"])
    wait_until(lambda: list_sleep_durations() == ["902"])
