"""Notifications, idle resource use, themes and accessibility."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.builders import (
    encode_recent_events,
    make_event,
    make_file_write,
    make_permission_request,
    make_run,
    make_run_completed,
    make_tool_started,
)
from tests.support.environment import wait_until

SPY_SCRIPT = """
window.announcements = [];
window.Notification = class { static permission = "granted"; static requestPermission = async () => "granted";
    constructor(text) { announcements.push("shown: " + text); } };
speechSynthesis.speak = (speech) => announcements.push("spoken: " + speech.text);
document.hasFocus = () => false;
window.pending = new Set();
for (const [start, stop] of [["setTimeout", "clearTimeout"], ["requestAnimationFrame", "cancelAnimationFrame"]]) {
    const [schedule, cancel] = [window[start], window[stop]];
    window[start] = (callback, ms) => {
        const id = schedule(() => { pending.delete(start + id); callback(); }, ms);
        pending.add(start + id);
        return id;
    };
    window[stop] = (id) => { pending.delete(start + id); cancel(id); };
}
"""


@pytest.fixture
def server_with_spies(server, page):
    page.add_init_script(SPY_SCRIPT)
    page.reload()
    expect(page.locator("#heading")).to_have_text("Nautilus")
    return server


def test_request_is_shown_on_card_alert_bar_and_tab(server, page, get_card):
    server.feed(encode_recent_events(*make_run("a", "aouda"), make_permission_request("a", "r", "rm -r build")))
    for element in (get_card("a"), page.locator("#alert-bar")):
        expect(element).to_contain_text(re.compile("needs you.*rm -r build", re.IGNORECASE))
    expect(page).to_have_title(re.compile(r"\(1\) Aouda needs you"))
    expect(page.locator("#favicon")).to_have_attribute("href", "icon-waiting.svg")
    server.feed(encode_recent_events(make_event("permission.completed", "a", requestId="r")))
    expect(page.locator("#favicon")).to_have_attribute("href", "icon.svg")


def test_notifications_and_speech_are_opt_in_and_omit_request_text(server_with_spies, page):
    server_with_spies.feed(
        encode_recent_events(
            *make_run("a", "aouda"), *make_run("b", "scribe"), make_permission_request("a", "r", "secret")
        )
    )
    expect(page.locator("#announcer")).to_have_text("Aouda needs you")
    assert page.evaluate("announcements") == []
    for button_selector in ("#notify", "#speak"):
        page.click(button_selector)
        expect(page.locator(button_selector)).to_have_attribute("aria-pressed", "true")
    server_with_spies.feed(encode_recent_events(make_permission_request("b", "s", "secret")))
    assert wait_until(lambda: page.evaluate("announcements")) == ["shown: Scribe needs you", "spoken: Scribe needs you"]


def test_idle_page_has_no_timer_or_animation(server_with_spies, page, get_card):
    server_with_spies.feed(encode_recent_events(*make_run("a", "aouda")))
    wait_until(lambda: page.evaluate("pending.size && document.getAnimations().length"))
    server_with_spies.feed(encode_recent_events(make_run_completed("a"), make_event("session.idle")))
    wait_until(lambda: page.evaluate("pending.size + document.getAnimations().length") == 0)


def test_hidden_page_updates_only_its_title(server_with_spies, page, get_card):
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true, configurable: true})")
    wait_until(lambda: page.evaluate("pending.size") == 0)
    server_with_spies.feed(encode_recent_events(*make_run("a", "aouda"), make_permission_request("a", "r", "ls")))
    expect(page).to_have_title(re.compile("needs you"))
    assert (page.evaluate("pending.size"), get_card("a").count()) == (0, 0)
    page.evaluate("delete document.hidden; document.dispatchEvent(new Event('visibilitychange'))")
    expect(get_card("a")).to_be_visible()


def test_reduced_motion_disables_animations(server, page, get_card):
    page.emulate_media(reduced_motion="reduce")
    server.feed(encode_recent_events(*make_run("a", "aouda"), make_tool_started("a", "t", "bash")))
    expect(get_card("a")).to_contain_text("Running")
    assert page.evaluate("document.getAnimations().length") == 0


def test_theme_persists_across_reload(server, page):
    def get_background_color():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light_color = get_background_color()
    for theme in ("light", "dark"):
        page.click("#theme")
        expect(page.locator("html")).to_have_attribute("data-theme", theme)
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    assert get_background_color() != light_color


@pytest.mark.parametrize(
    ("scheme", "width"),
    [
        ("light", 1280),
        ("dark", 360),
        pytest.param("dark", 1280, marks=pytest.mark.soak),
        pytest.param("light", 360, marks=pytest.mark.soak),
    ],
)
def test_session_page_has_no_serious_accessibility_violation(
    server, page, get_card, find_axe_violations, scheme, width
):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    runs = [
        event
        for call_id in "abcdefg"
        for event in make_run(call_id, "aouda" if call_id in "ab" else f"run-{call_id}", "Work")
    ]
    tool_events = [
        *make_file_write("a", "x"),
        *make_file_write("b", "x"),
        make_tool_started("a", "t", "bash", command="make"),
        make_tool_started("f", "u", "view"),
        make_tool_started("g", "v", "edit"),
    ]
    server.feed(
        encode_recent_events(
            *runs,
            *tool_events,
            make_permission_request("c", "r", "ls"),
            make_run_completed("d"),
            make_event("subagent.failed", "e", toolCallId="e", error="No."),
        )
    )
    expect(page.locator(".lane")).to_have_count(8)
    assert find_axe_violations() == []
    get_card("a").locator(".name").press("Enter")
    expect(page.locator("#details-panel")).to_contain_text("2 in all")
    assert find_axe_violations() == []
