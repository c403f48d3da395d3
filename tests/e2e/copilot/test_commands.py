"""Interrupt, Stop, late answers, the unlock code and a suspended Copilot, in the real CLI."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.environment import wait_until
from tests.support.lab.scenarios import make_bash_call, make_task_call

STOP_NOTICE = "Do not start it again unless the user asks"


def find_requests(lab, actor):
    """Return the user messages of each model request of `actor`, as JSON text."""
    texts = (
        json.dumps([message for message in request["messages"] if message["role"] == "user"])
        for request in lab.requests
    )
    return [text for text in texts if f"[[{actor}]]" in text]


def stop_run(viewer, name):
    viewer.wait_until(lambda: viewer.find_card(name).get("status") == "working")
    assert "error" not in viewer.send_request("stop", instanceId=viewer.find_card(name)["instanceId"])
    viewer.wait_until(lambda: viewer.find_card(name)["status"] == "cancelled")


def test_stop_notifies_the_spawner_in_its_next_request_and_starts_no_turn(require_tmux, create_lab, environment):
    script = {
        "root": [
            {"calls": [make_task_call("blocked", "aouda", "Build\nthe gauge", mode="sync")]},
            {"calls": [make_task_call("ned", "ned-land", "Lead")]},
            {"say": "Ned is on it."},
            {"say": "Noted."},
        ],
        "ned": [{"calls": [make_task_call("blocked", "scribe", "Help", mode="sync")]}, {"gate": "ned"}],
        "blocked": [{"gate": "blocked"}],
    }
    lab = create_lab(script)
    terminal = lab.open_terminal()
    viewer = environment.connect_client(terminal.get_page_url())
    terminal.submit_prompt("Go. [[root]]")
    stop_run(viewer, "Aouda")
    terminal.wait_until_shown("Ned is on it")
    assert 'The user stopped the run of Aouda on \\"Build the gauge\\".' in find_requests(lab, "root")[1]

    stop_run(viewer, "Scribe")
    wait_until(lambda: lab.has_gate("ned"))
    assert [text.count(STOP_NOTICE) for text in find_requests(lab, "ned")] == [0, 1]

    stop_run(viewer, "Ned Land")
    assert viewer.session["task"] == "Go. [[root]]"
    terminal.submit_prompt("Next")
    viewer.wait_until(lambda: viewer.session["lastReply"] == "Noted.")
    assert [text.count(STOP_NOTICE) for text in find_requests(lab, "root")] == [0, 1, 1, 3]
    assert viewer.session["task"] == "Next"


def test_interrupt_keeps_queued_prompts_and_late_reply_is_forwarded(require_tmux, create_lab, environment, page):
    script = {
        "root": [
            {"calls": [make_task_call("ned", "ned-land", "Pick a database", mode="sync")]},
            {
                "calls": [
                    make_task_call("parent", "scribe", "Log"),
                    make_task_call("blocked", "aouda", "Build", mode="sync"),
                ]
            },
            {"say": "The queued prompt ran."},
            {"say": "Switching to Postgres."},
            {"gate": "root"},
        ],
        "ned": [{"gate": "answer", "say": "Uses SQLite."}, {"say": "Uses Postgres."}],
        "parent": [{"calls": [make_task_call("blocked", "ralph", "Help", mode="sync")]}],
        "blocked": [{"gate": "blocked"}],
    }
    lab = create_lab(script)
    terminal = lab.open_terminal()
    page.goto(terminal.get_unlock_url())
    viewer = environment.connect_client(terminal.get_page_url())
    terminal.submit_prompt("Go. [[root]]")
    wait_until(lambda: lab.has_gate("answer"))
    viewer.wait_until(lambda: viewer.find_card("Ned Land").get("agentUuid"))
    viewer.send_request("send", to="Ned Land", text="Use Postgres")
    viewer.wait_until(lambda: viewer.message_states == ["sent"])
    lab.get_gate("answer").set()
    viewer.wait_until(lambda: len(viewer.cards) == 4 and viewer.messages[0].get("canForwardAnswer"))

    page.locator("#main-agent .name").click()
    viewer.send_request("prompt", text="Queued")
    page.get_by_role("button", name="Interrupt this turn").click()
    terminal.wait_until_shown("The queued prompt ran")
    expected = {"Ned Land": "done", "Aouda": "cancelled", "Scribe": "working", "Ralph": "working"}
    viewer.wait_until(lambda: dict(viewer.statuses) == expected)
    expect(page.locator(".prompt-form")).to_contain_text("Interrupted. Stopped Aouda. Background runs go on")
    assert lab.count_requests_with("Queued") == 1

    page.keyboard.press("Escape")
    page.locator(".card .name", has_text="Ned Land").click()
    page.get_by_role("button", name="Pass the later answer on").click()
    expect(page.locator("#details-panel .message")).to_contain_text("was passed on to the main agent")
    expect(page.get_by_role("button", name="Pass the later answer on")).to_have_count(0)
    viewer.wait_until(lambda: viewer.session["lastReply"] == "Switching to Postgres.")
    assert "no later answer" in viewer.send_request("forwardAnswer", messageId=viewer.messages[0]["id"])["error"]
    assert (
        lab.count_requests_with("Later answer from the run of Ned Land")
        == lab.count_requests_with("Uses Postgres.")
        == 1
    )
    assert viewer.session["task"].endswith("Queued")
    assert b"Uses Postgres" not in b"".join(
        path.read_bytes() for path in environment.data_directory.glob("store.sqlite3*")
    )

    viewer.send_request("prompt", text="Block")  # Scribe is still a background run
    wait_until(lambda: lab.has_gate("root"))
    terminal.submit_prompt("Prompt 1")  # a steering message
    for text in ("Prompt 2", "Prompt 3"):
        viewer.send_request("prompt", text=text)
    page.locator("#main-agent .name").click()
    page.get_by_role("button", name="Interrupt this turn").click()
    wait_until(lambda: lab.count_requests_with("Prompt 1"))
    lab.get_gate("root").set()
    wait_until(lambda: lab.count_requests_with("Prompt 3"))
    assert re.findall(r"Prompt (\d)", find_requests(lab, "root")[-1]) == ["1", "2", "3"]


@pytest.mark.soak
def test_code_is_shown_above_a_tall_dialog_and_suspension_is_reported(require_tmux, create_lab, environment, page):
    lab = create_lab({"root": [{"calls": [make_bash_call("touch built.txt" + "\necho line" * 70)]}]})
    lab.command = ["sh", "-c", '"$@"; exit', "sh", *lab.command]  # tmux resumes its own child when that is stopped
    terminal = lab.open_terminal()
    viewer = environment.connect_client(url := terminal.get_page_url())
    background_id = viewer.wait_until(lambda: viewer.session["logId"]).session["logId"]
    terminal.submit_prompt("Hello")
    terminal.wait_until_shown("Done")
    terminal.submit_prompt("/new")
    viewer.wait_until(lambda: viewer.session["logId"] != background_id)
    terminal.submit_prompt("Go. [[root]]")
    terminal.wait_until_shown("Do you want to run")
    viewer.send_request("showCode", logId=background_id)
    code = terminal.wait_until_shown(r"Code: (\w{4}-\w{4})")[1]
    assert "key" in viewer.send_request("unlock", code=code)

    page.goto(url)
    for process in (processes := terminal.process.children(recursive=True)):
        process.suspend()
    assert "nothing was sent" in environment.run_command("send", "Squad", "While suspended", status=1).stderr
    expect(page.locator("body")).to_contain_text("Copilot is not responding")
    status = environment.run_command("status").stdout
    assert "not responding" in status and "needs you" in status
    for process in processes:
        process.resume()
    expect(page.locator("#connection-status")).to_have_text("Live")
    terminal.press_until("Enter", lambda: "Do you want to run" not in terminal.screen)
    terminal.wait_until_shown(f"└ Code: {code}")
    environment.run_command("send", "Squad", "After resuming")
    wait_until(lambda: lab.count_requests_with("After resuming"))
    assert lab.count_requests_with("While suspended") == 0
