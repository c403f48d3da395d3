"""The page's main flows, with a real mouse and keyboard. tests/e2e/web has the details, in Chromium."""

import hashlib

import psutil
import pytest

from tests.e2e.browsers.webdriver import CONTROL, END, ENTER, ESCAPE, HOME, RIGHT, SHIFT, TAB
from tests.support.builders import (
    COORDINATOR,
    encode_recent_events,
    make_event,
    make_file_edit,
    make_permission_request,
    make_prompt,
    make_reply,
    make_run,
    make_run_completed,
    make_session_start,
    make_shell_call,
    make_squad_prompt,
    make_tool_started,
)
from tests.support.environment import create_sample_project, read_recording
from tests.support.fake_extension import FakeExtension
from tests.support.web import write_past_sessions

CARD_NAME_SELECTOR = ".card .name"
BACKGROUNDS = {"light": "rgb(242, 244, 248)", "dark": "rgb(12, 18, 32)"}
FIELDS = {
    "db": {"type": "string", "title": "Database", "enum": ["pg", "sqlite"], "enumNames": ["Postgres", "SQLite"]},
    "depth": {"type": "integer", "title": "Depth"},
    "day": {"type": "string", "title": "Day", "format": "date", "default": "2026-12-01"},
    "dive": {"type": "boolean", "title": "Dive"},
}
FORM_REQUEST = make_event(
    "elicitation.requested",
    "a",
    requestId="form",
    message="Which database?",
    requestedSchema={"type": "object", "properties": FIELDS},
)
MARKDOWN_REPLY = "**Done**. See `x.py`:\n\n| Depth | Bar |\n|---|---|\n| 10 m | 2 |\n\n```\n" + "wide " * 40 + "\n```"


class LogWritingExtension(FakeExtension):
    """Also writes Copilot's log. Without a log, the sidecar keeps a run's transcript for only seconds."""

    def feed(self, lines):
        if log_lines := [line for line in lines.splitlines(True) if b'"timestamp"' in line and b'"bridge.' not in line]:
            self.log.parent.mkdir(parents=True, exist_ok=True)
            with self.log.open("ab") as log:
                log.writelines(log_lines)
        super().feed(lines)


@pytest.fixture
def extension(environment, tab):
    """Connect a session with two working runs and one finished run, and open its page."""
    start = encode_recent_events(
        make_session_start(environment.project), *COORDINATOR, make_prompt(None, "Dive."), seconds_ago=60
    )
    spawns = (
        *make_run("a", "aouda", "Gauge", prompt=make_squad_prompt("Aouda", "Build it")),
        *make_run("b", "ned-land", "Pump"),
    )
    work_events = (
        make_tool_started("b", "t", "bash", command="npm test"),
        *make_run("c", "scribe", "Log"),
        make_run_completed("c"),
    )
    extension = LogWritingExtension(
        environment,
        start + encode_recent_events(*spawns, seconds_ago=50) + encode_recent_events(*work_events, seconds_ago=40),
    )
    tab.open_url(extension.url)
    tab.wait_for_texts(CARD_NAME_SELECTOR, ["Aouda", "Ned Land", "Scribe"])
    return extension


def open_request_dialog(tab, extension):
    tab.click("#alert-bar button", "Answer")
    extension.send_reply(extension.receive_command(), ok=True, found=FORM_REQUEST)
    tab.wait_until_shown("#request-dialog", "Which database?")


def unlock_page(tab, extension):
    tab.click("#request-dialog button", "Unlock")
    command = extension.receive_command()
    extension.feed(
        encode_recent_events(make_event("bridge.code", digest=hashlib.sha256(b"ABCD2345").hexdigest(), typed=True))
    )
    extension.send_reply(command, ok=True)
    tab.wait_for_focus("#request-dialog [aria-label=Code]")
    tab.press_keys("abcd-2345" + ENTER)
    tab.wait_until_shown("#request-dialog button", "Send the answer")


def test_token_is_removed_from_url_and_survives_reload_and_restart(tab, extension, environment, save_screenshot):
    assert "token" in extension.url and "token" not in tab.send_command("GET", "/url")
    tab.reload()
    tab.wait_until_shown("#connection-status", "Live")
    extension.kill_sidecar()
    tab.wait_until_shown("#connection-status", "Not connected")
    save_screenshot("disconnected")
    LogWritingExtension(environment, encode_recent_events(*make_run("d", "ralph")))
    tab.wait_until_shown(CARD_NAME_SELECTOR, "Ralph")
    tab.wait_until_shown("#connection-status", "Live")
    tab.execute_script("localStorage.clear()")
    tab.reload()
    tab.wait_until_shown("#empty-state", "no token that works")


def test_home_page_lists_attention_items(tab, extension, environment):
    other_project = create_sample_project(environment.home / "pequod")
    events = encode_recent_events(
        make_session_start(other_project, "two"), make_prompt(None, "Hunt"), *make_run("x", "ned-land")
    )
    second_terminal = FakeExtension(environment, events, "two", pid=psutil.Process().ppid(), directory=other_project)
    tab.click("#home-link")
    tab.wait_for_texts(".live-session strong", ["nautilus", "pequod"])
    second_terminal.feed(encode_recent_events(make_permission_request("x", "r", "rm -r build")))
    tab.wait_until_true("document.title === '(1) Ned Land needs you – pequod'")
    tab.click(".attention-item", "rm -r build")
    tab.wait_until_shown("#details-panel", "Ned Land", "rm -r build")
    tab.go_back()
    tab.wait_for_texts(".live-session strong", ["nautilus", "pequod"])


def test_cards_update_and_url_stores_filters(tab, extension):
    extension.feed(
        encode_recent_events(
            make_run_completed("a"),
            *make_run("d", "aouda", "Dial"),
            make_tool_started("d", "u", "view", path="src/dial.js"),
        )
    )
    tab.wait_until_shown(".card", "Dial", "dial.js")
    tab.click("#by-instance")
    tab.wait_for_texts(CARD_NAME_SELECTOR, ["Aouda", "Ned Land", "Scribe", "Aouda"])
    tab.click("#status-filter")
    tab.press_keys("D" + ENTER)
    tab.wait_for_texts(CARD_NAME_SELECTOR, ["Aouda", "Scribe"])
    tab.type_text("#search", "scri")
    tab.wait_for_texts(CARD_NAME_SELECTOR, ["Scribe"])
    tab.reload()
    tab.wait_for_texts(CARD_NAME_SELECTOR, ["Scribe"])


def test_timeline_shows_tooltip_and_opens_call(tab, extension, save_screenshot):
    tab.wait_for_texts(".lane button", ["Squad", "Aouda", "Ned Land", "Scribe"])
    tab.move_mouse(".lane:nth-child(3) svg")
    tab.wait_until_shown("#tooltip", "Ned Land", "npm test")
    save_screenshot("timeline")
    tab.move_mouse(".lane:nth-child(3) svg", click=True)
    tab.wait_until_shown("#details-panel [aria-current]", "npm test")


def test_replay_pauses_seeks_and_plays(tab, environment, save_screenshot):
    log = environment.write_log(read_recording("1.0.102/fanout.log"))
    tab.open_url(environment.start_server("replay", log, "--project", ".", "--speed", 0.1).url)
    tab.click("#play[aria-label=Pause]")
    tab.wait_until_shown("#play[aria-label=Play]")
    tab.move_mouse("#scrubber", click=True)
    tab.wait_until_true("Math.abs(scrubber.value - 500) < 20")
    save_screenshot("replay")
    tab.type_text("#scrubber", END)
    tab.wait_for_texts(".card .status", ["Done"] * 4)
    tab.type_text("#scrubber", HOME)
    tab.wait_for_texts(CARD_NAME_SELECTOR, [])
    tab.select_option("#speed", "64")
    tab.wait_until_true("speed.selectedOptions[0].defaultSelected && speed.value === '64'")
    tab.click("#play")
    tab.wait_for_texts(".card .status", ["Done"] * 4)


def test_transcript_has_conversation_disclosures_diffs_and_pages(tab, extension, save_screenshot):
    calls = [
        event
        for index in range(150)
        for event in make_shell_call("a", f"t{index}", f"echo {index}", output=f"output {index}")
    ]
    extension.feed(
        encode_recent_events(
            *calls, *make_file_edit("a", "e", "x.py", "@@ -1 +1 @@\n-old\n+new\n"), make_reply("a", MARKDOWN_REPLY)
        )
    )
    tab.click(CARD_NAME_SELECTOR, "Aouda")
    tab.wait_until_shown("[data-message-kind=prompt]", "Build it")
    tab.wait_until_shown("[data-message-kind=answer] strong", "Done")
    save_screenshot("conversation")
    assert not tab.get_texts(":focus-visible"), "a click draws no focus ring"
    tab.click("#details-panel summary", "Charter")
    tab.wait_until_shown("#details-panel li", "rule 199")
    tab.click("#details-panel nav button", "Changes")
    tab.click("#details-panel summary", "+1")
    tab.wait_for_texts(".diff .added", ["+new\n"])
    tab.wait_until_shown(".pager", "52 to 151 of 151")
    save_screenshot("changes")
    tab.click(".pager button", "First")
    tab.click("#details-panel summary", "echo 0")
    tab.wait_until_shown("#details-panel pre", "output 0")
    save_screenshot("calls")


def test_main_agent_panel_lists_turns_and_report_can_be_pasted(tab, extension, save_screenshot):
    extension.feed(
        encode_recent_events(make_run_completed("a"), make_run_completed("b"), make_reply(None, "We are down."))
    )
    tab.wait_until_shown("#main-agent", "We are down.")
    tab.click("#main-agent .report-button")
    tab.wait_until_shown("#main-agent .report-button", "Copied")
    tab.click("#main-agent .name")
    tab.wait_until_shown(".turn-summary", "Dive.", "Gauge", "We are down.")
    save_screenshot("turns")
    tab.click("#details-panel textarea")
    tab.press_keys("v", holding=CONTROL)
    tab.wait_until_true("document.activeElement.value.includes('**Aouda** (Gauge): done')")


def test_panel_sends_message_and_stops_run(tab, extension, save_screenshot):
    tab.click(CARD_NAME_SELECTOR, "Aouda")
    tab.type_text(".message-form [aria-label=Message]", "Use")
    tab.press_keys(ENTER, holding=SHIFT)
    tab.press_keys("teal" + ENTER)
    extension.send_reply(command := extension.receive_command(), ok=True)
    assert (command["type"], command["text"]) == ("steer", "Use\nteal")
    extension.feed(encode_recent_events(make_event("user.message", "a", content="Use\nteal")))
    tab.wait_until_shown(".message-form", "Delivered")
    tab.click(".message-form button", "Stop this run")
    tab.wait_until_shown(".message-form button", "Keep going")
    save_screenshot("stop")
    tab.click(".message-form button", "Yes, stop")
    assert ((command := extension.receive_command())["type"], command["toolCallId"]) == ("cancel", "a")


def test_unlocked_page_answers_form(tab, extension):
    extension.feed(encode_recent_events(FORM_REQUEST))
    open_request_dialog(tab, extension)
    assert tab.evaluate("document.getElementById('request-dialog').offsetHeight") < 300, (
        "a short question must not fill the window"
    )
    unlock_page(tab, extension)
    tab.resize(1280, 400)  # so that the form must scroll
    tab.click("#request-dialog label", "Postgres")
    tab.type_text("#request-dialog [type=number]", "271")
    tab.click("#request-dialog label", "Yes")
    tab.click("#request-dialog button", "Send the answer")
    extension.send_reply(extension.receive_command(), ok=True, found=FORM_REQUEST)
    extension.send_reply(command := extension.receive_command(), ok=True)
    assert command["response"]["content"] == {"db": "pg", "depth": 271, "day": "2026-12-01", "dive": True}
    tab.wait_for_texts("#request-dialog", [])


def test_history_links_to_expensive_run(tab, environment):
    write_past_sessions(environment)
    tab.open_url(environment.get_page_url())
    tab.click("#history-link")
    tab.wait_until_shown("#history-total", "Runs2Credits25")
    tab.select_option("#history-by", "model")
    tab.wait_for_texts(".chart-legend li", ["small20", "big5"])
    tab.select_option("#history-days", "all")
    tab.wait_for_texts("#history-runs a", ["Aouda: Dial", "Aouda: Gauge", "Scribe: Log"])
    tab.click("#history-runs a")
    tab.wait_until_shown("#details-panel", "Dial is done.")


def test_keyboard_reaches_team_cards_marks_and_search(tab, extension):
    def press_tab_until_focused(selector):
        for _ in range(20):
            tab.press_keys(TAB)
            if tab.execute_script("return document.activeElement.matches(arguments[0])", selector):
                return
        pytest.fail(f"Tab does not reach {selector}")

    press_tab_until_focused(".team button")
    first_member_text = tab.get_texts(":focus")
    tab.press_keys(RIGHT)
    assert tab.get_texts(".team :focus") not in ([], first_member_text)
    press_tab_until_focused(CARD_NAME_SELECTOR)
    tab.press_keys(TAB + ENTER)
    tab.wait_until_shown("#details-name", "Ned Land")
    tab.wait_for_focus("#details-panel .panel-body:focus-visible")
    tab.press_keys(ESCAPE)
    tab.wait_for_texts(f"{CARD_NAME_SELECTOR}:focus", ["Ned Land"])
    tab.press_keys("]")
    tab.wait_until_shown("#tooltip", "Dive.")
    tab.press_keys("/aou")
    tab.wait_for_texts(CARD_NAME_SELECTOR, ["Aouda"])


@pytest.mark.parametrize("scheme", BACKGROUNDS)
@pytest.mark.parametrize("width", [1280, 380])
def test_each_view_uses_system_theme_and_has_no_overflow(tab, extension, environment, save_screenshot, scheme, width):
    def assert_no_horizontal_overflow(name):
        save_screenshot(name)
        boxes = "[document.documentElement, ...document.querySelectorAll('main, dialog, dialog .panel-body')]"
        assert tab.evaluate(f"{boxes}.filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.id)") == []

    write_past_sessions(environment)
    tab.resize(width, 800)
    assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == BACKGROUNDS[scheme]
    extension.feed(
        encode_recent_events(
            *make_file_edit("a", "e", "x.py", "@@ -1 +1 @@\n-old\n+new\n"),
            make_reply("a", MARKDOWN_REPLY),
            FORM_REQUEST,
        )
    )
    extension.feed(encode_recent_events(make_event("session.usage_info", currentTokens=25, tokenLimit=100)))
    tab.wait_until_shown("#alert-bar", "Aouda needs you")
    tab.wait_until_true("document.getElementById('main-agent').textContent.includes('25%')")
    assert_no_horizontal_overflow("session")
    assert tab.evaluate("search.offsetWidth") > 90
    open_request_dialog(tab, extension)
    unlock_page(tab, extension)
    assert_no_horizontal_overflow("form")
    tab.press_keys(ESCAPE)
    tab.click(CARD_NAME_SELECTOR, "Aouda")
    tab.wait_until_shown("[data-message-kind=answer] table")
    assert_no_horizontal_overflow("details")
    tab.press_keys(ESCAPE)
    tab.wait_for_texts("#details-panel", [])
    tab.click("#home-link")
    tab.wait_until_shown(".past-session")
    assert_no_horizontal_overflow("home")
    tab.click("#history-link")
    tab.wait_until_shown("#history-runs a", "Dial")
    assert_no_horizontal_overflow("history")
