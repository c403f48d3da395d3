"""The installed extension, in the real CLI's prompt mode."""

import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from tests.support.environment import TIMEOUT_SECONDS, has_exited, kill_process, wait_until
from tests.support.lab.copilot import list_process_tree
from tests.support.lab.scripts import BOTH_WORKING, PAIR
from tests.support.socket_client import SocketClient

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")


@pytest.fixture
def running_lab(create_lab, environment):
    """Provide a lab in which two members are working, and have made one tool call each."""
    lab = create_lab(PAIR)
    lab.cli = lab.start_headless()
    lab.process = psutil.Process(lab.cli.pid)
    lab.url = environment.get_page_url()
    lab.viewer = environment.enter_context(SocketClient(lab.url)).wait_until_shown(*BOTH_WORKING)
    lab.viewer.wait_until(lambda: lab.viewer.session["canAct"]).wait_until(
        lambda: all(card["toolCalls"] == 1 and card["activity"] == "thinking" for card in lab.viewer.cards)
    )
    return lab


def finish_session(lab):
    """Open all gates, and assert that the CLI exits with status 0."""
    for gate in ("ned", "aouda", "root"):
        lab.get_gate(gate).set()
    assert lab.cli.wait(TIMEOUT_SECONDS) == 0


def test_page_shows_named_cards_before_and_after_a_reload(running_lab, page, environment):
    def read_cards():
        expect(page.locator(".card .name")).to_have_text(["Ned Land", "Aouda"])
        return page.eval_on_selector_all(
            ".card", "cards => cards.map(c => [c.dataset.instanceId, c.querySelector('.task').textContent])"
        )

    page.goto(running_lab.url)
    before = read_cards()
    assert [task for _, task in before] == ["Fix the formula", "Build the gauge"]
    page.reload()
    assert read_cards() == before
    finish_session(running_lab)
    expect(page.locator("#alert-bar")).to_contain_text("The session has ended")
    expect(page.locator(".card .status")).to_have_text(["Done", "Done"])
    wait_until(
        lambda: (
            [agent["outcomes"]["done"] for agent in environment.run_json("history")["agents"] if agent["runs"]]
            == [1, 1]
        )
    )


@pytest.mark.soak
def test_killed_sidecar_restarts_with_the_same_address_and_cards(running_lab, environment):
    # Events arrive in order, so a client that has Aouda's end also has Ned Land's events from before his gate.
    wait_until(lambda: running_lab.has_gate("ned"))
    running_lab.get_gate("aouda").set()
    running_lab.viewer.wait_until_shown(("Ned Land", "working"), ("Aouda", "done"))
    kill_process(environment.wait_for_sidecar())
    wait_until(lambda: environment.run_json("status")["logs"])
    new_viewer = environment.connect_client(running_lab.url)
    new_viewer.wait_until(lambda: new_viewer.session["canAct"] and new_viewer.cards == running_lab.viewer.cards)


def test_killed_copilot_ends_its_session_and_its_extension(running_lab, page, environment):
    page.goto(running_lab.url)
    expect(page.locator(".card")).to_have_count(2)
    wait_until(
        lambda: (
            b"".join(map(Path.read_bytes, environment.copilot_home.rglob("events.jsonl"))).count(b"subagent.started")
            == 2
        )
    )
    processes = list_process_tree(running_lab.process)
    running_lab.cli.kill()
    wait_until(lambda: all(map(has_exited, processes)))
    expect(page.locator("#alert-bar")).to_contain_text("The session has ended")
    expect(page.locator(".card .status")).to_have_text(["Interrupted", "Interrupted"])


@posix_only
@pytest.mark.soak
def test_suspended_sidecar_does_not_block_copilot_and_is_reported(running_lab, environment):
    (sidecar := environment.wait_for_sidecar()).send_signal(signal.SIGSTOP)
    finish_session(running_lab)
    for command in ("status", "open"):
        assert (
            f"is suspended; resume it with `kill -CONT {sidecar.pid}`"
            in environment.run_command(command, status=1).stderr
        )


@pytest.mark.soak
def test_history_is_read_from_the_log_after_the_sidecar_is_killed(running_lab, environment):
    wait_until(lambda: environment.run_json("history")["agents"])
    (sidecar := environment.wait_for_sidecar()).suspend()
    finish_session(running_lab)
    kill_process(sidecar)
    agent = environment.run_json("history", "Ned Land")["agents"][0]
    assert (agent["outcomes"]["done"], agent["toolCalls"]) == (1, 2)


@pytest.mark.parametrize("is_piped", [False, pytest.param(True, marks=pytest.mark.soak)], ids=["-p", "stdin"])
def test_prompt_mode_prints_no_link(create_lab, environment, is_piped):
    lab = create_lab({"root": [{"gate": "root", "say": "Finished."}]})
    command = [*lab.command, "--yolo", *([] if is_piped else ["-p", "Go. [[root]]"])]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=lab.env, cwd=environment.project, text=True, **pipes) as cli:
        print("Go. [[root]]" if is_piped else "", file=cli.stdin)
        cli.stdin.close()
        viewer = environment.connect_client()
        viewer.wait_until(lambda: viewer.session["canAct"] and viewer.session["state"] == "working")
        lab.get_gate("root").set()
        output = cli.stdout.read()
    assert "Finished." in output and "127.0.0.1" not in output


@pytest.mark.soak
def test_approvals_extension_does_not_block_a_piped_prompt(create_lab, environment, require_bash_tool):
    command = ("bash", {"command": "touch a.txt", "description": "Create a file"})
    lab = create_lab({"root": [{"gate": "root", "calls": [command]}, {"say": "Continued."}]}, "--approvals")
    with subprocess.Popen(
        lab.command, env=lab.env, cwd=environment.project, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as cli:
        try:
            print("Go. [[root]]", file=cli.stdin)
            cli.stdin.close()
            wait_until(lambda: any(entry["terminal"] for entry in environment.run_json("status")["logs"]))
            lab.get_gate("root").set()
            assert cli.wait(TIMEOUT_SECONDS) == 0
            assert "Continued." in cli.stdout.read()
        finally:
            cli.kill()
    assert not (environment.project / "a.txt").exists()


@pytest.mark.soak
def test_stop_request_cancels_the_run(running_lab):
    viewer = running_lab.viewer
    assert "error" not in viewer.send_request("stop", instanceId=viewer.find_card("Aouda")["instanceId"])
    viewer.wait_until_shown(("Ned Land", "working"), ("Aouda", "cancelled"))
    assert "already ended" in viewer.send_request("stop", instanceId=viewer.find_card("Aouda")["instanceId"])["error"]


def test_message_reaches_the_live_run(running_lab, environment):
    assert environment.run_json("send", "backend-dev", "Use Postgres")["toName"] == "Ned Land"
    running_lab.viewer.wait_until(lambda: running_lab.viewer.message_states == ["sent"])
    running_lab.get_gate("ned").set()
    running_lab.viewer.wait_until(lambda: running_lab.viewer.message_states == ["delivered"])
    finish_session(running_lab)
    assert running_lab.count_requests_with("Use Postgres") == 1


@pytest.mark.soak
def test_message_does_not_reactivate_a_finished_run(running_lab, environment):
    running_lab.get_gate("aouda").set()
    running_lab.viewer.wait_until_shown(("Ned Land", "working"), ("Aouda", "done"))
    running_lab.viewer.send_request(
        "send", instanceId=running_lab.viewer.find_card("Aouda")["instanceId"], text="Add a label"
    )
    finish_session(running_lab)
    assert running_lab.count_requests_with("Add a label") == 0
    assert [message["state"] for message in environment.run_json("messages")["messages"]] == ["waiting"]


@pytest.mark.soak
def test_queued_message_follows_a_rename_and_arrives_once(create_lab, environment):
    spawn_call = (
        "task",
        {"name": "conseil", "description": "Go", "prompt": "[[ned]]", "agent_type": "general-purpose", "mode": "sync"},
    )
    lab = create_lab(
        {
            "root": [{"gate": "start", "calls": [spawn_call]}, {"calls": [spawn_call]}, {"gate": "end"}],
            "ned": PAIR["ned"],
        }
    )
    uuid = environment.get_member_uuids()["Ned Land"]
    assert environment.run_json("send", "Ned Land", "Use Postgres")["state"] == "waiting"
    lab.start_headless()
    with SocketClient(environment.get_page_url(), cards="instance") as viewer:
        environment.edit_team("| Ned Land |", "| Conseil |")
        viewer.wait_until(lambda: "Conseil" in [member["displayName"] for member in viewer.session["members"]])
        lab.get_gate("start").set()
        viewer.wait_until(lambda: viewer.message_states in (["sent"], ["delivered"]))
        lab.get_gate("ned").set()
        viewer.wait_until_shown(("Conseil", "done"), ("Conseil", "done")).wait_until(
            lambda: viewer.message_states == ["delivered"]
        )
        assert {card["agentUuid"] for card in viewer.cards} == {uuid}
    log = next(environment.copilot_home.glob("session-state/*/events.jsonl"))
    assert lab.count_requests_with("Use Postgres") == 1
    logged_messages = wait_until(
        lambda: [
            line for line in log.read_bytes().splitlines() if b"Use Postgres" in line and b'"user.message"' in line
        ]
    )
    assert len(logged_messages) == 1


@posix_only
@pytest.mark.soak
def test_auto_open_opens_nothing_in_prompt_mode(create_lab, environment):
    lab = create_lab(PAIR, "--auto-open")
    (browser := environment.home / "browser").write_text('#!/bin/sh\ntouch "$0.opened"\n')
    browser.chmod(0o755)
    lab.env["BROWSER"] = str(browser)
    lab.cli = lab.start_headless()
    wait_until(lambda: environment.run_json("history")["total"]["runs"] == 2)
    finish_session(lab)
    assert not (environment.home / "browser.opened").exists()


def test_missing_interpreter_does_not_break_copilot(create_lab, environment):
    lab = create_lab(PAIR)
    (environment.copilot_home / "extensions/avatar-bridge/launch.json").write_text('{"python": "/no/such/python"}')
    lab.env["PATH"] = os.defpath
    lab.cli = lab.start_headless()
    finish_session(lab)
    assert lab.count_requests_with("[[aouda]]") == 1
