"""Live cards and the shared sidecar, in the Windows Copilot CLI."""

import shutil
import subprocess
import sysconfig

import pytest

from tests.support.environment import TIMEOUT_SECONDS, has_exited, wait_until
from tests.support.lab.scripts import BOTH_WORKING, PAIR


def list_live_logs(environment):
    return environment.run_json("status")["logs"]


def test_named_cards_follow_the_runs_and_reach_the_history_and_the_report(create_lab, environment):
    lab = create_lab(PAIR)
    cli = lab.start_headless()
    wait_until(lambda: list_live_logs(environment))  # the extension must start the sidecar, not this test
    viewer = environment.connect_client().wait_until_shown(*BOTH_WORKING)
    viewer.wait_until(lambda: viewer.session["canAct"])
    assert (viewer.session["source"], viewer.session["cwd"]) == ("live", str(environment.project))
    assert [card["role"] for card in viewer.cards] == ["Backend Dev", "Frontend Dev"]
    lab.get_gate("ned").set()
    lab.get_gate("aouda").set()
    viewer.wait_until_shown(("Ned Land", "done"), ("Aouda", "done"))
    calls = viewer.send_request("details", instanceId=viewer.cards[0]["instanceId"])["details"]["calls"]
    assert [call["outcome"] for call in calls] == ["ok", "ok"]
    lab.get_gate("root").set()
    assert cli.wait(TIMEOUT_SECONDS) == 0
    members = [agent for agent in environment.run_json("history")["agents"] if agent["kind"] == "member"]
    assert {agent["displayName"]: agent["outcomes"]["done"] for agent in members} == {"Ned Land": 1, "Aouda": 1}
    assert "Fix the formula" in environment.run_command("report", encoding="utf-8").stdout


@pytest.mark.parametrize("exit_kind", ["exits", "is killed"])
def test_second_copilot_restarts_the_sidecar_after_the_first_exits(create_lab, environment, exit_kind):
    lab = create_lab(PAIR | {"first": [{"gate": "first", "say": "Bye."}]})
    first = lab.start_headless("Go. [[first]]")
    wait_until(lambda: list_live_logs(environment))
    sidecar = environment.wait_for_sidecar()
    lab.start_headless()
    wait_until(lambda: sorted(log["working"] for log in list_live_logs(environment)) == [0, 2] and lab.has_gate("ned"))
    link = environment.get_page_url()
    if exit_kind == "exits":
        lab.get_gate("first").set()
        assert first.wait(TIMEOUT_SECONDS) == 0
    else:
        first.kill()
    wait_until(lambda: has_exited(sidecar))  # Copilot's exit ends all its descendants

    wait_until(lambda: any(log["working"] == 2 and log["terminal"] for log in list_live_logs(environment)))
    assert environment.run_command("status").stdout == "Nobody needs you; 3 at work\n"
    assert environment.get_page_url() == link
    viewer = environment.connect_client(link).wait_until_shown(*BOTH_WORKING)
    assert environment.run_json("send", "backend-dev", "Café for 寿司")["toName"] == "Ned Land"
    viewer.wait_until(lambda: viewer.message_states == ["sent"])
    lab.get_gate("ned").set()
    viewer.wait_until(lambda: viewer.message_states == ["delivered"]).wait_until_shown(
        ("Ned Land", "done"), ("Aouda", "working")
    )
    assert lab.count_requests_with(r"Caf\u00e9 for \u5bff\u53f8") == 1


def test_project_extension_finds_the_program_on_the_path(create_lab, environment):
    lab = create_lab(PAIR)
    environment.run_command("uninstall")
    program = shutil.which("avatar-bridge", path=(scripts := sysconfig.get_path("scripts")))
    subprocess.run([program, "install", "--project"], env=environment.env, cwd=environment.project, check=True)
    shutil.rmtree(environment.copilot_home / "extensions")  # a teammate has no launch.json
    lab.env |= {"PATH": f"{scripts};{lab.env['PATH']}", "GITHUB_COPILOT_PROMPT_MODE_EXTENSIONS": "true"}
    lab.start_headless()
    wait_until(lambda: any(log["working"] == 2 and log["terminal"] for log in list_live_logs(environment)))
