"""Answering, approving and prompting from the page, in the real CLI."""

import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.environment import TIMEOUT_SECONDS, create_sample_project, kill_process, wait_until
from tests.support.lab.scenarios import VIEW, make_bash_call, make_task_call

FORM = {
    "type": "object",
    "properties": {
        "db": {"type": "string", "title": "Database", "enum": ["pg", "sqlite"], "enumNames": ["Postgres", "SQLite"]},
        "depth": {"type": "integer", "title": "Depth"},
        "dive": {"type": "boolean", "title": "Dive"},
    },
}
ASK_USER_STEP = {"calls": [("ask_user", {"message": "Which database?", "requestedSchema": FORM})]}


def wait_until_model_receives(lab, text):
    wait_until(lambda: any(text in json.dumps(request["messages"]) for request in lab.requests), lambda: f"for {text}")


def open_request(page, selector):
    """Click Answer inside `selector`, and return the dialog."""
    page.locator(selector).get_by_role("button", name="Answer").click()
    return page.locator("#request-dialog")


def open_terminal_with_approvals(lab, *options, grant_key="Enter"):
    """Install the approvals extension, open a terminal, and answer its permission prompt with `grant_key`."""
    lab.environment.run_command("install", "--approvals")
    terminal = lab.open_terminal(*options)
    terminal.wait_until_shown("elevated permissions")
    terminal.press_until(grant_key, lambda: "elevated permissions" not in terminal.screen)
    return terminal


def test_code_unlocks_the_page_for_all_terminals(create_lab, environment, page, find_axe_violations):
    lab = create_lab({"root": [ASK_USER_STEP, {"say": "Noted."}]})
    terminals = lab.open_terminal(), lab.open_terminal(cwd=create_sample_project(environment.home / "pequod"))
    for terminal in terminals:
        terminal.get_page_url()
        terminal.submit_prompt("Go. [[root]]")
        terminal.wait_until_shown("Which database")
    page.goto(terminals[0].get_page_url().partition("&")[0])
    expect(page.locator(".attention-item")).to_have_count(2)
    dialog = open_request(page, "#attention-queue li:has-text('nautilus')")
    expect(dialog).to_contain_text(re.compile(r"nautilus.*terminal (pts|tty).*Which database"))
    expect(dialog.get_by_role("button", name="Send the answer")).to_be_hidden()
    dialog.get_by_role("button", name="Unlock").click()
    dialog.get_by_label("Code").fill(code := terminals[0].wait_until_shown(r"Code: (\w{4}-\w{4})")[1].lower())
    page.keyboard.press("Enter")
    dialog.get_by_label("Postgres").check()
    dialog.get_by_label("Depth").fill("2.5")
    dialog.get_by_role("button", name="Send the answer").click()
    expect(dialog).to_contain_text("Depth must be a whole number")
    assert find_axe_violations() == []
    dialog.get_by_label("Depth").fill("271")
    dialog.get_by_role("button", name="Send the answer").click()
    terminals[0].wait_until_shown("you answered that on the page")
    wait_until_model_receives(lab, "271")

    kill_process(environment.wait_for_sidecar())  # the unlock key and the other question both survive this
    viewer = environment.connect_client(
        wait_until(lambda: environment.run_json("status")["logs"] and terminals[1].get_page_url())
    )
    assert "already been used" in viewer.send_request("unlock", code=code)["error"]
    page.reload()
    open_request(page, "#attention-queue li:has-text('pequod')").get_by_role("button", name="Decline").click()
    terminals[1].wait_until_shown("Noted")
    assert environment.sidecar_log.count("answer.sent kind=form") == 2 and "depth" not in environment.sidecar_log


def test_token_without_unlock_cannot_answer_or_prompt_as_the_user(require_tmux, create_lab, environment):
    lab = create_lab({"root": [ASK_USER_STEP, {"say": "Noted."}]})
    (terminal := lab.open_terminal()).get_page_url()
    environment.run_command("send", "Squad", "Go. [[root]]")
    wait_until_model_receives(lab, "Message sent with avatar-bridge: Go.")
    viewer = environment.connect_client(environment.run_command("open", "--print").stdout.strip())
    terminal.wait_until_shown("Which database")
    request = viewer.wait_until(lambda: viewer.session["needs"]).session["needs"][0]["requestId"]
    assert "only an unlocked page" in viewer.send_request("answer", requestId=request, choice="decline")["error"]
    assert "only an unlocked page" in viewer.send_request("interrupt")["error"]
    viewer.send_request("unlock", code=(code := terminal.get_unlock_url().rpartition("=")[2]))
    assert "waits for an answer" in viewer.send_request("interrupt")["error"]
    stored = b"".join(path.read_bytes() for path in environment.home.rglob("*") if path.is_file())
    assert code.encode() not in stored
    assert "elevated" not in terminal.screen


@pytest.mark.soak
def test_page_prompts_and_interrupts_the_main_agent(create_lab, page):
    lab = create_lab(
        {"root": [{"calls": [make_task_call("ned", "ned-land", "Work")]}, {"gate": "root"}], "ned": [{"gate": "ned"}]}
    )
    page.goto(lab.open_terminal().get_unlock_url())
    page.locator("#main-agent .name").click()
    wait_until(lambda: page.evaluate("localStorage.getItem('key')"))
    page.get_by_role("textbox", name="Prompt").fill("Go. [[root]]")
    page.keyboard.press("Enter")
    wait_until(lambda: lab.has_gate("root") and lab.has_gate("ned"))
    assert lab.count_requests_with("sent with avatar-bridge") == 0
    page.get_by_role("button", name="Interrupt this turn").click()
    expect(page.locator("#main-agent")).to_have_attribute("data-status", "idle")
    expect(page.locator(".card")).to_have_attribute("data-status", "working")


def test_permission_is_shown_in_full_and_the_first_answer_wins(create_lab, environment, page):
    misleading_command = "touch allowed.txt #" + "x" * 300 + "\u202e\nrm -rf build"
    ned_steps = [
        {"calls": [make_bash_call(command)]} for command in ("touch denied.txt", misleading_command, "touch raced.txt")
    ]
    create_call = ("create", {"path": str(environment.project / "new.txt"), "file_text": "Ahoy\n"})
    lab = create_lab(
        {
            "root": [{"calls": [make_task_call("ned", "ned-land", "Work", mode="sync")]}, {"calls": [create_call]}],
            "ned": ned_steps,
        }
    )
    terminal = open_terminal_with_approvals(lab)
    page.goto(terminal.get_unlock_url())
    terminal.submit_prompt("Go. [[root]]")

    dialog = open_request(page, "#alert-bar:has-text('denied.txt')")
    dialog.get_by_label("Reason").fill("Not in the repository")
    dialog.get_by_role("button", name="Deny").click()
    wait_until_model_receives(lab, "Not in the repository")

    open_request(page, ".card:has-text('allowed.txt')")
    expect(dialog).to_contain_text(re.compile(r"Command, 2 lines.*⟨U\+202E⟩rm -rf build.*Working directory.*nautilus"))
    dialog.get_by_role("button", name="Allow once").click()

    open_request(page, ".card:has-text('raced.txt')")
    expect(dialog.get_by_role("button", name="Allow once")).to_be_enabled()
    terminal.wait_until_shown("touch raced.txt")
    terminal.press_until("Enter", (environment.project / "raced.txt").exists)
    expect(dialog).to_contain_text("answered elsewhere")
    expect(dialog.get_by_role("button", name="Allow once")).to_be_disabled()
    page.keyboard.press("Escape")

    expect(open_request(page, "#main-agent")).to_contain_text("+Ahoy")
    dialog.get_by_role("button", name="Allow once").click()
    wait_until((environment.project / "new.txt").exists)
    assert sorted(path.name for path in environment.project.glob("*.txt")) == ["allowed.txt", "new.txt", "raced.txt"]


@pytest.mark.soak
def test_request_of_a_stopped_run_can_only_be_closed(create_lab, page):
    terminal = open_terminal_with_approvals(
        create_lab(
            {
                "root": [{"calls": [make_task_call("ned", "ned-land", "Work")]}],
                "ned": [{"calls": [make_bash_call("touch a")]}],
            }
        )
    )
    page.goto(terminal.get_unlock_url())
    terminal.submit_prompt("Go. [[root]]")
    page.locator(".card[data-status=waiting] .name").click()
    for name in ("Stop this run", "Yes, stop"):
        page.get_by_role("button", name=name).click()
    expect(dialog := open_request(page, "#alert-bar:has-text('Left over from Ned Land')")).to_contain_text(
        "stopped run"
    )
    expect(dialog.locator(".choice-buttons button")).to_have_text(["Close it in the terminal"])
    dialog.locator(".choice-buttons button").click()
    wait_until(lambda: terminal.draft == "")


def test_approvals_extension_does_not_block_prompt_mode(create_lab, environment):
    lab = create_lab({"root": [{"calls": [make_bash_call("touch a.txt")]}, {"say": "Went on."}]}, "--approvals")
    command = [*lab.command, "-p", "Go. [[root]]"]
    result = subprocess.run(
        command,
        env=lab.env,
        cwd=environment.project,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=TIMEOUT_SECONDS,
        check=True,
    )
    assert b"Went on." in result.stdout
    assert not (environment.project / "a.txt").exists()


@pytest.mark.soak
def test_declined_extension_permission_disables_only_approvals(create_lab, environment, page):
    terminal = open_terminal_with_approvals(
        create_lab({"root": [{"calls": [make_bash_call("touch a.txt")]}]}), grant_key="Escape"
    )
    page.goto(terminal.get_unlock_url())
    terminal.submit_prompt("Go. [[root]]")
    expect(open_request(page, "#main-agent:has-text('a.txt')")).to_contain_text("Answer it in the terminal")
    assert page.get_by_role("button", name="Allow once").count() == 0


def create_lab_with_plan_model(create_lab, *steps):
    lab = create_lab(dict.fromkeys(("root", "PLAN"), steps))  # Copilot adds the mark [[PLAN]]
    (lab.environment.copilot_home / "settings.json").write_text('{"experimental": true, "planModel": "gpt-5-mini"}')
    return lab


@pytest.mark.soak
def test_autopilot_gets_permissions_and_the_session_model(create_lab, environment, page):
    lab = create_lab_with_plan_model(
        create_lab,
        {"calls": [("exit_plan_mode", {"summary": "Dive"})]},
        {"say": "Pausing."},  # autopilot must continue by itself
        {"calls": [make_bash_call("touch a.txt")]},
        {"calls": [("task_complete", {"summary": "Surfaced."})]},
    )
    terminal = open_terminal_with_approvals(lab, "--plan")
    page.goto(terminal.get_unlock_url())
    terminal.submit_prompt("Go. [[root]]")
    dialog = open_request(page, "#main-agent:has-text('Dive')")
    dialog.get_by_role("button", name="Allow all permissions, and approve on autopilot", exact=True).click()
    terminal.wait_until_shown("Surfaced")
    terminal.wait_until_shown("Allow All")
    assert (environment.project / "a.txt").exists()
    assert [lab.requests[index]["model"] for index in (0, -1)] == ["gpt-5-mini", "gpt-4.1"]


def test_plan_is_returned_and_then_approved(create_lab, page):
    plans = [{"calls": [("exit_plan_mode", {"summary": summary})]} for summary in ("Dive deep", "Dive slowly")]
    lab = create_lab_with_plan_model(create_lab, *plans, {"say": "Under way."})
    terminal = lab.open_terminal("--plan")
    page.goto(terminal.get_unlock_url())
    terminal.submit_prompt("Go. [[root]]")
    dialog = open_request(page, "#main-agent:has-text('Dive deep')")
    expect(dialog).to_contain_text("For autopilot, approve the plan in the terminal")
    dialog.get_by_label("What should change").fill("Mind the reef")
    dialog.get_by_role("button", name="Return the plan").click()
    wait_until_model_receives(lab, "Mind the reef")
    open_request(page, "#main-agent:has-text('Dive slowly')").get_by_role("button", name="Approve", exact=True).click()
    terminal.wait_until_shown("Under way")
    assert [lab.requests[index]["model"] for index in (0, -1)] == ["gpt-5-mini", "gpt-4.1"]


@pytest.mark.parametrize("choice", ["Add credits", pytest.param("Remove the limit", marks=pytest.mark.soak)])
def test_exhausted_credit_limit_is_raised(create_lab, page, choice):
    lab = create_lab({"root": [{"calls": [VIEW], "credits": 40}, {"say": "Carried on."}]})
    terminal = lab.open_terminal("--max-ai-credits=30")
    page.goto(terminal.get_unlock_url())
    terminal.submit_prompt("Go. [[root]]")
    expect(dialog := open_request(page, "#main-agent")).to_contain_text("40 used, of 30")
    dialog.get_by_label("Credits to add").fill("10")
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("must be more than 10")
    dialog.get_by_label("Credits to add").fill("10.01")
    dialog.get_by_role("button", name=choice).click()
    terminal.wait_until_shown("Carried on")
