"""The `turn` alert while a background command runs, in the real CLI."""

from tests.support.environment import kill_process, wait_until
from tests.support.lab.scenarios import make_task_call

WAIT_FOR_FILE = {"command": "until [ -e release ]; do sleep 0.1; done", "description": "Wait", "mode": "async"}


def test_turn_alert_waits_for_a_runs_background_command(require_tmux, create_lab, environment):
    main_steps = [{"calls": [make_task_call("ned", "ned-land", "Work", mode="sync")]}, {"say": "Started."}]
    terminal = create_lab({"root": main_steps, "ned": [{"calls": [("bash", WAIT_FOR_FILE)]}]}).open_terminal(
        "--allow-all-tools"
    )
    viewer = environment.connect_client(terminal.get_page_url())
    terminal.submit_prompt("Go. [[root]]")
    viewer.wait_until(lambda: viewer.session["lastReply"] == "Started." and viewer.session["state"] == "idle")
    assert viewer.session["needs"] == []
    kill_process(environment.wait_for_sidecar())  # the next sidecar gets the host's task list at once
    wait_until(lambda: environment.run_json("status")["logs"])
    viewer = environment.connect_client(terminal.get_page_url()).wait_until_loaded()
    assert viewer.wait_until(lambda: viewer.session["canAct"]).wait_until_loaded().session["needs"] == []
    (environment.project / "release").touch()
    viewer.wait_until(lambda: [need["kind"] for need in viewer.session["needs"]] == ["turn"])
