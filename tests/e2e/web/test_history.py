"""The history page, and a member's history in the details panel."""

import re

from playwright.sync_api import expect

from tests.support.builders import (
    COORDINATOR,
    encode_recent_events,
    make_session_start,
)
from tests.support.fake_extension import FakeExtension
from tests.support.web import write_past_sessions


def test_history_indexes_logs_and_links_runs_to_details(environment, page, find_axe_violations):
    write_past_sessions(environment)
    page.goto(FakeExtension(environment, encode_recent_events(make_session_start(environment.project, "live"))).url)
    expect(page.locator("#main-agent")).to_be_visible()
    page.get_by_role("link", name="History").click()
    result_text = page.get_by_text(re.compile("cannot be shown|Costliest runs")).filter(visible=True)
    assert result_text.first.text_content() == "Costliest runs"
    expect(page.locator("#history-total")).to_contain_text("Runs2Credits25")
    expect(page.locator("#history-agents tbody tr")).to_have_text(["Aouda250%0s2k25"])
    expect(page.locator(".chart-bar")).to_have_count(30)
    page.select_option("#history-by", "model")
    expect(page.locator(".chart-legend li")).to_have_text(["small20", "big5"])
    assert find_axe_violations() == []
    page.select_option("#history-days", "all")
    page.reload()
    expect(page.locator("#history-runs a")).to_have_text(["Aouda: Dial", "Aouda: Gauge", "Scribe: Log"])
    page.locator("#history-runs a").first.click()
    expect(page.locator("#details-panel")).to_contain_text("Dial is done.")


def test_idle_member_panel_shows_history(environment, page):
    write_past_sessions(environment)
    page.goto(
        FakeExtension(environment, encode_recent_events(make_session_start(environment.project), *COORDINATOR)).url
    )
    page.locator(".team button", has_text="Aouda").click()
    for text in ("1 done · 1 failed", "50%", "25 credits", "Gauge"):
        expect(page.locator("#details-panel")).to_contain_text(text)
