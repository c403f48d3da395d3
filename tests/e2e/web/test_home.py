"""The home page, and navigation between sessions."""

import re

import psutil
import pytest
from playwright.sync_api import expect

from tests.support.builders import (
    encode_recent_events,
    make_event,
    make_permission_request,
    make_reply,
    make_run,
    make_run_completed,
    make_session_start,
)
from tests.support.environment import create_sample_project, wait_until
from tests.support.fake_extension import FakeExtension


def make_user_message(text):
    return make_event("user.message", content=text)


@pytest.fixture
def terminals(environment, page):
    """Connect two fake terminals in two projects, and open the home page."""
    other_project = create_sample_project(environment.home / "pequod")
    first_terminal = FakeExtension(
        environment,
        encode_recent_events(
            make_session_start(environment.project, "one"),
            make_user_message("Dive"),
            *make_run("a", "aouda"),
            seconds_ago=9,
        ),
        "one",
    )
    events = encode_recent_events(
        make_session_start(other_project, "two"), make_user_message("Hunt"), *make_run("b", "ned-land")
    )
    second_terminal = FakeExtension(environment, events, "two", pid=psutil.Process().ppid(), directory=other_project)
    page.goto(first_terminal.url.partition("&")[0])
    expect(page.locator(".live-session strong")).to_have_text(["nautilus", "pequod"])
    return first_terminal, second_terminal


def test_attention_queue_lists_all_sessions_oldest_first(terminals, page):
    first_terminal, second_terminal = terminals
    expect(page.locator("#attention-queue-empty")).to_have_text("Nobody needs you")
    first_terminal.feed(encode_recent_events(make_permission_request("a", "r", "rm -r build")))
    second_terminal.feed(
        encode_recent_events(make_run_completed("b"), make_event("session.error", message="No quota"), seconds_ago=200)
    )
    expect(page.locator(".attention-item")).to_have_text(
        [re.compile("Copilot has failedpequod.*No quotafor 3 min"), re.compile("Aouda needs younautilus.*rm -r build")]
    )
    expect(page).to_have_title("(2) Copilot has failed – pequod")
    page.locator(".attention-item").last.click()
    expect(page.get_by_role("dialog", name="Aouda")).to_contain_text("rm -r build")


def test_finished_turn_stays_queued_until_seen(terminals, page):
    terminals[1].feed(encode_recent_events(make_run_completed("b"), make_reply(None, "The whale got away.")))
    expect(page.locator(".attention-item")).to_contain_text(re.compile("Your turn.*The whale got away"))
    expect(page.locator("#announcer")).to_have_text("Your turn in pequod")
    page.locator(".attention-item").click()
    expect(page.locator("#main-agent")).to_contain_text("The whale got away.")
    page.go_back()
    page.reload()
    expect(page.locator(".live-session")).to_have_count(2)
    expect(page.locator(".attention-item")).to_have_count(0)


def test_alert_bar_shows_request_of_other_session(terminals, page):
    page.locator(".live-session").first.click()
    expect(page.locator("#alert-bar")).to_contain_text("Nobody needs you")
    terminals[1].feed(encode_recent_events(make_permission_request("b", "r", "ls")))
    expect(page.locator("#alert-bar")).to_contain_text("Ned Land needs you in pequod")
    expect(page.locator("#alert-bar")).not_to_contain_text("Nobody")
    expect(page.locator("#favicon")).to_have_attribute("href", "icon-waiting.svg")
    expect(page.locator(".card .name")).to_have_text(["Aouda"])


def test_rows_do_not_move_under_pointer(terminals, page, environment):
    first_terminal, _ = terminals
    (second_row := page.locator(".live-session").last).hover()
    initial_box = second_row.bounding_box()
    first_terminal.feed(
        encode_recent_events(
            *make_run("c", "scribe"),
            *make_run("d", "tester"),
            *(make_permission_request(call_id, call_id, "ls") for call_id in "acd"),
        )
    )
    expect(page.locator(".attention-item")).to_have_count(3)
    first_terminal.disconnect()
    expect(page.locator("#live-sessions .stale")).to_have_count(1)
    assert second_row.bounding_box() == initial_box
    page.mouse.down()
    page.mouse.up()
    expect(page.locator(".card .name")).to_have_text(["Ned Land"])


def test_url_stores_session_panel_and_filters(terminals, page):
    terminals[0].feed(encode_recent_events(make_permission_request("a", "r", "ls")))
    page.locator(".live-session").last.click()
    page.get_by_role("button", name="Every run").click()
    page.fill("#search", "ned")
    page.locator(".card .name").click()
    page.reload()
    expect(page.get_by_role("dialog", name="Ned Land")).to_be_visible()
    expect(page.locator("#search")).to_have_value("ned")
    expect(page.locator("#by-instance")).to_have_attribute("aria-pressed", "true")
    page.go_back()
    expect(page.locator("#details-panel")).to_be_hidden()
    page.go_back()
    expect(page.locator(".live-session")).to_have_count(2)


def test_member_panel_shows_new_run_and_closes_on_session_change(terminals, page, environment):
    first_terminal, _ = terminals
    first_terminal.feed(encode_recent_events(make_event("subagent.selected", agentName="Squad")))
    page.goto(first_terminal.url)
    page.get_by_role("button", name="Ralph").click()
    expect(page.locator("#details-panel")).to_contain_text("None in this session yet")
    first_terminal.feed(encode_recent_events(*make_run("r", "ralph", "Watch the board")))
    expect(page.locator("#details-panel")).to_contain_text("Watch the board")
    FakeExtension(
        environment,
        encode_recent_events(make_session_start(environment.project, "three"), *make_run("s", "scribe")),
        "three",
    )
    expect(page.locator(".card .name")).to_have_text(["Scribe"])
    expect(page.locator("#details-panel")).to_be_hidden()


def test_panel_reopens_when_terminal_reconnects_after_restart(environment, page):
    events = encode_recent_events(
        make_session_start(environment.project, "one"), *make_run("a", "aouda", "Build the gauge")
    )
    page.goto((first_terminal := FakeExtension(environment, events, "one")).url + "&panel=run:instance-a")
    expect(page.locator("#details-panel")).to_contain_text("Build the gauge")
    first_terminal.kill_sidecar()
    environment.run_command("start")
    expect(page.locator(".card")).to_have_count(0)
    FakeExtension(environment, events + encode_recent_events(make_run_completed("a")), "one")
    expect(page.locator("#details-panel")).to_have_attribute("data-status", "done")
    expect(page.locator("#details-panel")).to_be_visible()


def test_past_sessions_are_searchable_numbered_and_replayable(terminals, page, environment):
    for index in range(3):
        end_events = make_event("subagent.failed", "a", toolCallId="a") if index == 1 else make_run_completed("a")
        events = (
            make_session_start(environment.project, f"round{index}"),
            make_user_message("Work the board" if index else "Tidy up"),
        )
        content = encode_recent_events(
            *events, *make_run("a", "scribe"), seconds_ago=900 - index
        ) + encode_recent_events(end_events, make_event("session.shutdown"), seconds_ago=800)
        environment.write_log(content, f"round{index}")
    expect(page.locator(".past-session")).to_have_count(3)
    page.fill("#past-search", "BOARD")
    expect(page.locator(".past-session .badges")).to_have_text(["2 of 2", "1 of 2Failure"])
    page.get_by_role("link", name="Replay").last.click()
    expect(page.locator("#connection-status")).to_have_text("Replay")
    expect(page.locator(".card .status")).to_have_text(["Working"])


@pytest.mark.parametrize(
    ("scheme", "width"),
    [
        ("light", 1280),
        ("dark", 380),
        pytest.param("dark", 1280, marks=pytest.mark.soak),
        pytest.param("light", 380, marks=pytest.mark.soak),
    ],
)
def test_home_page_has_no_serious_accessibility_violation(
    terminals, page, environment, find_axe_violations, scheme, width
):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    environment.write_log(
        encode_recent_events(make_user_message("Old"), make_event("session.error"), make_event("session.shutdown")),
        "old",
    )
    terminals[0].feed(encode_recent_events(make_permission_request("a", "r", "ls " * 99)))
    terminals[1].feed(encode_recent_events(make_run_completed("b"), make_event("session.error", message="No.")))
    expect(page.locator(".attention-item, .past-session")).to_have_count(3)
    assert find_axe_violations() == []
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_demo_shows_three_live_sessions(environment, page):
    page.goto(environment.start_server("demo").url)
    expect(page.locator(".live-session")).to_have_count(3)
    page.get_by_role("link", name=re.compile("depth gauge")).click()
    expect(page.locator(".card .name").first).to_have_text("Captain Nemo")


def test_transient_turn_end_is_not_announced(terminals, page):
    first_terminal, second_terminal = terminals
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 1)
    second_terminal.feed(encode_recent_events(make_reply(None, "Ned is on it."), make_run_completed("b")))
    wait_until(lambda: "Your turn" in page.title())
    second_terminal.feed(encode_recent_events(make_event("assistant.turn_start")))
    wait_until(lambda: "Your turn" not in page.title())
    page.clock.run_for(5000)
    assert page.locator("#announcer").text_content() == ""
    first_terminal.feed(encode_recent_events(make_run_completed("a"), make_reply(None, "Done.")))
    wait_until(lambda: "Your turn" in page.title())
    page.clock.run_for(5000)
    expect(page.locator("#announcer")).to_have_text("Your turn in nautilus")


def test_replayed_request_is_not_announced(terminals, page, environment):
    events = encode_recent_events(
        make_session_start(environment.project, "old"), *make_run("a", "scribe"), seconds_ago=901
    ) + encode_recent_events(make_permission_request("a", "r", "ls"), seconds_ago=900)
    environment.write_log(events + encode_recent_events(make_event("session.shutdown"), seconds_ago=100), "old")
    page.get_by_role("link", name="Replay").click()
    expect(page.locator("#alert-bar")).to_contain_text("Scribe needs you")
    assert page.title().startswith("Replay")
    assert page.locator("#announcer").text_content() == ""


def test_failure_stays_queued_after_session_ends(terminals, page, environment):
    end_events = encode_recent_events(
        make_run_completed("b"), make_event("session.error", message="No quota"), make_event("session.shutdown")
    )
    environment.write_log(
        encode_recent_events(make_session_start(environment.project, "two"), make_user_message("Hunt")) + end_events,
        "two",
    )
    terminals[1].feed(end_events)
    terminals[1].disconnect()
    expect(page.locator(".past-session")).to_have_count(1)
    expect(page.locator(".attention-item")).to_contain_text(re.compile("Copilot has failed.*No quota"))
    page.get_by_role("button", name="Mark as seen").click()
    page.mouse.move(0, 0)
    expect(page.locator(".attention-item")).to_have_count(0)


def test_alert_names_terminal_when_directory_is_shared(terminals, page, environment):
    page.locator(".live-session").first.click()
    events = encode_recent_events(
        make_session_start(environment.project, "three"),
        *make_run("s", "scribe"),
        make_permission_request("s", "r", "ls"),
    )
    FakeExtension(environment, events, "three", pid=1)
    expect(page.locator("#alert-bar")).to_contain_text(re.compile(r"Scribe needs you in nautilus \(.+\)"))
