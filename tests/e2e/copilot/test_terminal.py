"""The installed extension in the interactive CLI: session switches, restarts, and the page's URL."""

import html
import json
import re
import socket
import sys
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.environment import TIMEOUT_SECONDS, create_sample_project, has_exited, kill_process, wait_until
from tests.support.generators.large_log import SESSION_ID, generate_repeated_fanout
from tests.support.lab.copilot import kill_process_tree, list_process_tree
from tests.support.lab.scenarios import VIEW
from tests.support.lab.scripts import PERMISSION_THEN_QUESTION, make_single_run_script
from tests.support.socket_client import SocketClient

pytestmark = pytest.mark.usefixtures("require_tmux")
SINGLE_RUNS = make_single_run_script("aouda") | make_single_run_script("scribe") | make_single_run_script("ralph")


COMMANDS_EXTENSION = """
import { joinSession } from "@github/copilot-sdk/extension";
const forget = async () => {
    const { events } = await session.rpc.eventLog.read({ types: ["user.message"] });
    await session.rpc.history.truncate({ eventId: events[0].id });
};
const session = await joinSession({ commands: [
    { name: "reload-all", description: "-", handler: () => void session.rpc.extensions.reload() },
    { name: "forget-all", description: "-", handler: forget },
] });
await session.log("The helper has joined.");
"""


def run_member(terminal, name):
    """Submit a prompt that runs the member `name`, and wait for the main agent's reply."""
    terminal.submit_prompt(f"Go. [[{name}]]")
    terminal.wait_until_shown(f"{name} is back")


def test_page_follows_clear_new_and_resume(create_lab, page):
    terminal = create_lab(SINGLE_RUNS).open_terminal()
    page.goto(url := terminal.get_page_url())
    names = page.locator(".card .name")
    run_member(terminal, "aouda")
    expect(names).to_have_text(["Aouda"])

    terminal.submit_prompt("/clear")
    expect(page.locator("#empty-state")).to_contain_text("No agents yet")
    run_member(terminal, "scribe")
    expect(names).to_have_text(["Scribe"])
    with SocketClient(url) as viewer:
        scribe_session_id = viewer.wait_until_loaded().session["sessionId"]

    terminal.submit_prompt("/new")
    expect(page.locator("#empty-state")).to_contain_text("No agents yet")
    run_member(terminal, "ralph")
    expect(names).to_have_text(["Ralph"])

    terminal.submit_prompt(f"/resume {scribe_session_id}")
    expect(names).to_have_text(["Scribe"])
    expect(page.locator("#connection-status")).to_have_text("Live")


@pytest.mark.soak
def test_page_follows_a_session_switch_in_the_sidebar(create_lab, page):
    terminal = create_lab(SINGLE_RUNS).open_terminal()
    page.goto(terminal.get_page_url())
    run_member(terminal, "aouda")
    expect(page.locator(".card .name")).to_have_text(["Aouda"])
    terminal.submit_prompt("/new")
    expect(page.locator("#empty-state")).to_contain_text("No agents yet")
    run_member(terminal, "scribe")
    expect(page.locator(".card .name")).to_have_text(["Scribe"])
    terminal.press_key("Left")
    terminal.wait_until_shown(r"(?s)Sorted.*\[\[aouda\]\]")
    for key, entry in (("Left", "[[scribe]]"), ("Down", "[[aouda]]")):
        line_before = terminal.find_styled_line(entry)
        terminal.press_key(key)
        wait_until(lambda entry=entry, line_before=line_before: terminal.find_styled_line(entry) != line_before)
    terminal.press_key("Enter")
    terminal.wait_until_shown("aouda is back")
    expect(page.locator(".card .name")).to_have_text(["Aouda"])


def test_page_follows_an_extension_reload_and_a_rewind(create_lab, environment, page):
    lab = create_lab(SINGLE_RUNS)
    (extension_directory := environment.copilot_home / "extensions/helper").mkdir()
    (extension_directory / "extension.mjs").write_text(COMMANDS_EXTENSION)
    terminal = lab.open_terminal()
    page.goto(terminal.get_page_url())
    run_member(terminal, "aouda")
    extension_processes = [
        process
        for process in list_process_tree(terminal.process)
        if "extension_bootstrap" in " ".join(process.cmdline())
    ]

    terminal.submit_prompt("/reload-all")
    wait_until(lambda: extension_processes and all(map(has_exited, extension_processes)))
    terminal.wait_until_shown(r"(?s)(The helper has joined.*){2}")  # until then, Copilot does not know its commands
    expect(page.locator("#connection-status")).to_have_text("Live")
    expect(page.locator(".card .name")).to_have_text(["Aouda"])

    terminal.submit_prompt("/forget-all")
    expect(page.locator("#empty-state")).to_contain_text("No agents yet")


def test_long_history_is_read_from_the_log_and_joined_with_live_events(create_lab, environment):
    lab = create_lab({})
    log = environment.write_log(b"".join(generate_repeated_fanout(100, environment.project)), SESSION_ID)
    expected_cards = environment.run_json("cards", log, "--cards", "instance")["cards"]
    terminal = lab.open_terminal(f"--resume={SESSION_ID}")
    with SocketClient(terminal.get_page_url(), cards="instance") as viewer:
        viewer.wait_until(lambda: viewer.session["canAct"] and viewer.cards == expected_cards)
        terminal.submit_prompt("Again.")
        viewer.wait_until(lambda: viewer.session["lastReply"] == "Done.")
    assert "history.joined" in environment.sidecar_log and "history.not_joined" not in environment.sidecar_log


@pytest.mark.soak
def test_three_terminals_share_one_sidecar_and_restart_it(create_lab, environment):
    lab, other_project = create_lab(SINGLE_RUNS), create_sample_project(environment.home / "other")
    terminals = {
        "aouda": lab.open_terminal(),
        "scribe": lab.open_terminal(),
        "ralph": lab.open_terminal(cwd=other_project),
    }
    urls = {name: terminal.get_page_url() for name, terminal in terminals.items()}
    assert len({url.partition("&")[0] for url in urls.values()}) == 1
    for name, terminal in terminals.items():
        run_member(terminal, name)
    for _ in range(2):
        wait_until(lambda: len([log for log in environment.run_json("status")["logs"] if log["terminal"]]) == 3)
        for name, url in urls.items():
            environment.connect_client(url).wait_until_shown((name.title(), "done"))
        environment.connect_client(environment.get_page_url(other_project)).wait_until_shown(("Ralph", "done"))
        environment.connect_client(environment.get_page_url()).wait_until_shown(("Scribe", "done"))
        kill_process(environment.wait_for_sidecar())


@pytest.mark.soak
def test_background_session_stays_live_and_receives_messages(create_lab, environment):
    lab = create_lab(
        PERMISSION_THEN_QUESTION | {"ned": [{"gate": "ned", "calls": [VIEW]}, *PERMISSION_THEN_QUESTION["ned"]]}
    )
    terminal = lab.open_terminal()
    viewer = environment.connect_client(terminal.get_page_url())
    terminal.submit_prompt("Go. [[root]]")
    terminal.wait_until_shown("Ned is on it")
    first_log_id = viewer.wait_until_shown(("Ned Land", "working")).session["logId"]
    terminal.submit_prompt("/new")
    viewer.wait_until(lambda: viewer.session["logId"] != first_log_id)
    assert environment.run_json("send", "Ned Land", "Use Postgres")["state"] in ("sending", "sent")
    lab.get_gate("ned").set()
    wait_until(lambda: environment.run_command("status").stdout == "Ned Land (nautilus) needs you\n")
    assert lab.count_requests_with("Use Postgres") == 1
    assert environment.connect_client(log=first_log_id[:8]).statuses == [("Ned Land", "waiting")]


def test_pending_requests_survive_a_sidecar_restart(create_lab):
    lab = create_lab(PERMISSION_THEN_QUESTION)
    terminal = lab.open_terminal()
    url = terminal.get_page_url()

    def restart_sidecar():
        kill_process(lab.environment.wait_for_sidecar())
        wait_until(lambda: lab.environment.run_json("status")["logs"])
        viewer = lab.environment.connect_client(url)
        return viewer.wait_until(lambda: viewer.session["canAct"]).wait_until_loaded()

    terminal.submit_prompt("Go. [[root]]")
    terminal.wait_until_shown("Ned is on it")
    lab.get_gate("ned").set()
    with SocketClient(url) as viewer:
        viewer.wait_until_shown(("Ned Land", "waiting"))
    viewer = restart_sidecar()
    assert viewer.find_card("Ned Land")["waitingFor"] == "Run: touch built.txt"
    assert not (lab.environment.project / "built.txt").exists()

    terminal.wait_until_shown("Do you want to")
    terminal.press_key("Enter")
    viewer.wait_until_shown(("Ned Land", "done")).wait_until(lambda: viewer.session["state"] == "waiting")
    assert restart_sidecar().session["waitingFor"] == "Dive now?"


@pytest.mark.soak
def test_sidecar_start_failure_is_reported_once_with_its_cause(create_lab, environment):
    lab = create_lab({})
    (environment.data_directory / "run/sidecar.lock").mkdir(parents=True)
    terminal = lab.open_terminal()
    terminal.wait_until_shown(r"(?s)did not start.*sidecar\.lock.*/avatar.tries.again")
    assert environment.sidecar_log.count("sidecar.not_started") == 6
    assert terminal.screen.count("did not start") == 1

    (environment.data_directory / "run/sidecar.lock").rmdir()
    terminal.submit_prompt("/avatar")
    terminal.get_page_url()


@pytest.mark.soak
def test_other_process_on_the_ports_receives_no_secret_and_the_url_changes(create_lab, environment):
    lab = create_lab(SINGLE_RUNS)
    terminal = lab.open_terminal()
    old_url, address = (
        urlsplit(terminal.get_page_url()),
        json.loads((environment.data_directory / "run/sidecar.json").read_bytes()),
    )
    run_member(terminal, "aouda")
    for process in (suspended := list_process_tree(terminal.process)[1:]):
        process.suspend()
    kill_process(environment.wait_for_sidecar())
    with (
        socket.create_server(("127.0.0.1", old_url.port)),
        socket.create_server(("127.0.0.1", address["link_port"])) as listener,
    ):
        for process in suspended:
            process.resume()
        listener.settimeout(TIMEOUT_SECONDS)
        with (connection := listener.accept()[0]):
            connection.sendall(b'{"proof": "guess", "nonce": "n"}\n')
            assert list(json.loads(connection.makefile().read())) == ["nonce"]
        listener.close()
        new_url = urlsplit(terminal.wait_until_shown(rf"http://127.0.0.1:(?!{old_url.port})\S+")[0])
    assert new_url.fragment != old_url.fragment
    environment.connect_client(new_url.geturl()).wait_until_shown(("Aouda", "done"))


@pytest.mark.soak
def test_only_one_of_two_installed_extensions_connects(create_lab, environment):
    lab = create_lab(SINGLE_RUNS, "--project")
    environment.run_command("install")
    terminal = lab.open_terminal("--yolo")
    with SocketClient(terminal.get_page_url()) as viewer:
        run_member(terminal, "aouda")
        viewer.wait_until_shown(("Aouda", "done"))
    assert len(environment.run_json("status")["logs"]) == 1
    assert terminal.screen.count("Your agents:") == 1


@pytest.mark.skipif(sys.platform == "win32", reason="the browser is a shell script")
def test_auto_open_starts_the_browser_at_the_first_run(create_lab, environment):
    lab = create_lab(SINGLE_RUNS | {"quick": [{"gate": "quick"}]}, "--auto-open")
    (browser := environment.home / "browser").write_text('#!/bin/sh\ntouch "$0.opened"\n')
    browser.chmod(0o755)
    lab.env["BROWSER"] = str(browser)
    terminal = lab.open_terminal()
    url = terminal.get_page_url()
    terminal.submit_prompt("Go. [[aouda]]")
    wait_until((environment.home / "browser.opened").exists)
    assert html.escape(url) in (environment.data_directory / "run/open.html").read_text()


def test_canvas_gives_the_model_a_ticket_and_never_the_token(create_lab, environment, page):
    canvas = ("open_canvas", {"canvasId": "avatar-bridge", "instanceId": "one"})
    lab = create_lab({"root": [{"calls": [canvas]}, {"say": "It is open."}]}, "--canvas")
    terminal = lab.open_terminal("--yolo")
    token = re.search(r"token=([\w-]+)", terminal.get_page_url())[1]
    terminal.submit_prompt("Go. [[root]]")
    terminal.wait_until_shown("It is open")
    log = wait_until(
        lambda: next(
            (path for path in environment.copilot_home.rglob("events.jsonl") if b"is open" in path.read_bytes()), None
        )
    )
    model_input = json.dumps(lab.requests) + log.read_text()
    assert token not in model_input
    page.goto(url := re.search(r"http://[\d.:]+/#ticket=[\w-]+&terminal=\d+", model_input)[0])
    expect(page.locator("#connection-status")).to_have_text("Live")
    with page.context.browser.new_page() as other_page:  # it has no stored token, and the ticket is spent
        other_page.goto(url)
        expect(other_page.locator("#connection-status")).to_have_text("No access")


@pytest.mark.soak
def test_shared_transcript_has_no_token(create_lab, environment):
    terminal = create_lab(SINGLE_RUNS).open_terminal()
    terminal.get_page_url()
    run_member(terminal, "aouda")
    terminal.submit_prompt("/share file shared.md")
    text = wait_until(lambda: (file := environment.project / "shared.md").exists() and file.read_text(encoding="utf-8"))
    assert "/avatar opens it" in text and "token=" not in text


@pytest.mark.soak
def test_second_terminal_is_named_and_its_crash_is_reported(create_lab, environment):
    lab = create_lab(PERMISSION_THEN_QUESTION)
    viewer = environment.connect_client(lab.open_terminal().get_page_url())
    (second_terminal := lab.open_terminal()).get_page_url()
    second_terminal.submit_prompt("Go. [[root]]")
    lab.get_gate("ned").set()
    wait_until(lambda: "Ned Land" in environment.run_command("status").stdout)
    wait_until(
        lambda: any(b"subagent.started" in log.read_bytes() for log in environment.copilot_home.rglob("events.jsonl"))
    )
    assert all(log["terminalName"].startswith(("pts/", "tty")) for log in environment.run_json("status")["logs"])
    kill_process_tree(second_terminal.process)
    viewer.wait_until(lambda: any(log["hasFailures"] for log in viewer.logs or ()))
    assert [need["text"] for log in viewer.logs for need in log["needs"]] == ["It ended in the middle of its work"]
