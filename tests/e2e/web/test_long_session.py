"""The page for a session with nine hours of events."""

import re
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from tests.support.builders import (
    encode_recent_events,
    make_event,
    make_file_write,
    make_permission_request,
    make_run,
    make_run_completed,
)
from tests.support.generators.long_session import TEAM, encode_ending_now, make_long_session

GET_BOUNDING_BOXES_SCRIPT = (
    "selector => [...document.querySelectorAll(selector)].map(element => element.getBoundingClientRect().toJSON())"
)


@pytest.fixture
def long_session_server(environment, page):
    environment.team_file.write_text(TEAM)
    server = environment.start_server("serve")
    server.feed(encode_ending_now(make_long_session(environment.project)))
    page.goto(server.url)
    expect(page.locator("#session-subtitle")).to_have_text("Prepare the dive")
    return server


@pytest.mark.parametrize("width", [1280, pytest.param(900, marks=pytest.mark.soak), 380])
def test_waiting_and_working_cards_are_visible_first(long_session_server, page, get_card, find_axe_violations, width):
    page.set_viewport_size({"width": width, "height": 800})
    expect(page.locator(".card .name").first).to_have_text("Ardan")
    for call_id in "abcd":
        expect(get_card(call_id)).to_be_in_viewport(ratio=0.9)
    expect(get_card("lost")).to_contain_text(re.compile(r"Failed at \d.*No map"))
    expect(page.locator("#collapsed-runs")).to_contain_text("57 finished one-off runs")
    assert page.locator("#main-agent .name").evaluate("name => name.scrollWidth <= name.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    expect(page.locator("#gaps > *")).to_have_count(2)
    labels = sorted(page.evaluate(GET_BOUNDING_BOXES_SCRIPT, "#axis span"), key=lambda box: box["left"])
    assert len(labels) > 1 and all(a["right"] < b["left"] for a, b in pairwise(labels))
    assert find_axe_violations() == []


def test_first_card_is_within_five_tab_stops(long_session_server, page, get_card):
    expect(get_card("d")).to_be_visible()
    is_card_focused = [
        page.keyboard.press("Tab") or page.evaluate("!!document.activeElement.closest('.card')") for _ in range(5)
    ]
    assert any(is_card_focused)


def test_cards_do_not_move_under_pointer(long_session_server, page, get_card):
    get_card("c").hover()
    initial_state = get_card("c").bounding_box()
    long_session_server.feed(
        encode_recent_events(
            make_run_completed("a"),
            make_run_completed("b"),
            make_run_completed("d"),
            *make_run("e", "aouda"),
            make_permission_request("e", "e", "ls"),
        )
    )
    expect(get_card("e")).to_have_attribute("data-status", "waiting")
    assert get_card("c").bounding_box() == initial_state
    page.mouse.move(0, 0)
    expect(page.locator(".card .name").first).to_have_text("Aouda")


def test_overflowing_alerts_remain_readable(long_session_server, page):
    long_session_server.feed(
        encode_recent_events(
            *(
                event
                for index in range(5)
                for call_id in "ab"
                for event in make_file_write(call_id, f"{'deep/' * 20}file{index}.py")
            )
        )
    )
    page.get_by_role("button", name=re.compile(r"[45] more")).click()
    expect(page.locator(".alert")).to_have_count(8)
    expect(page.locator(".alert.collision").first).to_contain_text("Nicholl #4 and Nicholl #5 edit the same file")
    assert (
        page.eval_on_selector_all(".alert .path-suffix", "all => all.map(e => e.scrollWidth <= e.clientWidth + 1)")
        == [True] * 6
    )
    for alert in page.locator(".alert").all():
        expect(alert).to_be_in_viewport(ratio=1)


def test_search_matches_agent_type_and_changed_file(long_session_server, page):
    page.fill("#search", "part_1-3.py")
    expect(page.locator(".card .name")).to_have_text(["Conseil"])
    page.fill("#search", "general-purp")
    expect(page.locator(".card")).to_have_count(77)


def test_long_call_has_tooltip_and_opens_on_click(long_session_server, page):
    page.get_by_role("button", name=re.compile(r"All \d+ rows")).click()
    page.select_option("#timeline-range", "turn-1")
    bars = page.locator(".lane", has_text="Axel").locator("svg")
    position = {"x": bars.bounding_box()["width"] * 0.75, "y": 5}
    expect(page.locator("#gaps > *")).to_have_count(1)
    bars.hover(position=position)
    expect(page.locator("#tooltip")).to_contain_text(re.compile("Build it all.*Running · make everything.*7m 00s"))
    bars.click(position=position)
    expect(page.locator("#details-panel [aria-current]")).to_contain_text("make everything")


def test_bracket_keys_jump_between_timeline_marks(long_session_server, page):
    expect(page.locator('#timeline [data-mark="failure"]')).to_have_count(2)
    for key, text in (("]", "You asked: Calibrate"), ("]", "Otto failed · The model refused"), ("[", "Calibrate")):
        page.keyboard.press(key)
        expect(page.locator("#tooltip")).to_contain_text(text)


def test_bracket_key_seeks_replay_to_brief_failure(environment, page, get_card):
    environment.team_file.write_text(TEAM)
    page.set_viewport_size({"width": 380, "height": 800})
    page.goto(
        environment.start_server(
            "replay", environment.write_log(encode_ending_now(make_long_session(environment.project))), "--speed", 1000
        ).url
    )
    page.locator('#playback [data-mark="prompt"]').first.click()
    expect(page.locator(".card")).to_have_count(0)
    page.keyboard.press("]")
    expect(get_card("failed")).to_contain_text(re.compile(r"Failed at (\w+ \d+, )?\d+:\d\d"))
    assert page.locator("#scrubber").bounding_box()["width"] > 300


def test_timeline_lanes_do_not_move_under_pointer(long_session_server, page, get_card):
    names = page.locator(".lane button")
    names.nth(1).hover()
    initial_state = names.all_text_contents()
    long_session_server.feed(
        encode_recent_events(*(make_run_completed(call_id) for call_id in "abd"), *make_run("e", "newcomer"))
    )
    expect(names).to_have_count(len(initial_state) + 1)
    assert [name.split(" #")[0] for name in names.all_text_contents()[:-1]] == [
        name.split(" #")[0] for name in initial_state
    ]


def test_member_buttons_do_not_move_under_pointer(long_session_server, page, get_card):
    long_session_server.feed(encode_recent_events(make_event("subagent.selected", agentName="Squad")))
    member_buttons = page.locator(".team button")
    member_buttons.nth(1).hover()
    initial_state = member_buttons.all_text_contents()
    long_session_server.feed(encode_recent_events(*make_run("e", "aouda")))
    expect(get_card("e")).to_be_attached()
    assert member_buttons.all_text_contents() == initial_state
    page.mouse.move(0, 0)
    expect(member_buttons).to_have_count(len(initial_state) - 1)


def test_failed_filter_matches_retried_run(long_session_server, page):
    expect(page.get_by_role("img", name="1 earlier run failed")).to_have_count(1)
    page.select_option("#status-filter", "failed")
    expect(page.locator(".card .name", has_text="Otto")).to_be_visible()


def test_long_command_is_not_collapsed_while_another_run_waits(environment, page):
    server = environment.start_server("serve")
    command = make_event("tool.execution_start", "a", toolCallId="c", toolName="bash", arguments={"command": "make"})
    server.feed(
        encode_recent_events(*make_run("a", "aouda"), *make_run("b", "scribe"), command, seconds_ago=700)
        + encode_recent_events(make_permission_request("b", "r", "ls"), seconds_ago=600)
    )
    server.feed(encode_recent_events(make_event("tool.execution_complete", "a", toolCallId="c", success=True)))
    page.goto(server.url)
    expect(page.locator(".lane path[data-kind=running][d]")).to_have_count(1)
    assert page.locator("#gaps > *").count() == 0


def test_bracket_keys_reach_simultaneous_marks(environment, page):
    server = environment.start_server("serve")
    failures = [make_event("subagent.failed", call_id, toolCallId=call_id) for call_id in "ab"]
    server.feed(
        encode_recent_events(*make_run("a", "aouda"), *make_run("b", "scribe"), seconds_ago=9)
        + encode_recent_events(*failures)
    )
    page.goto(server.url)
    expect(page.locator('#timeline [data-mark="failure"]')).to_have_count(1)
    for name in ("Scribe", "Aouda"):
        page.keyboard.press("[")
        expect(page.locator("#tooltip")).to_contain_text(f"{name} failed")
