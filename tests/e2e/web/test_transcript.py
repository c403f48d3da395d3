"""Transcripts in the details panel, trouble reports, and the session report."""

import pytest
from playwright.sync_api import expect

from tests.support.builders import (
    encode_recent_events,
    make_failing_calls,
    make_file_edit,
    make_prompt,
    make_reply,
    make_run,
    make_run_completed,
    make_shell_call,
    make_squad_prompt,
)


@pytest.fixture
def panel(page):
    return page.locator("#details-panel")


def test_trouble_stays_on_card_and_leaves_queue_once_opened(server, page, get_card):
    server.feed(
        encode_recent_events(*make_run("a", "aouda"), *make_failing_calls("a", "npm test"), make_run_completed("a"))
    )
    expect(get_card("a")).to_contain_text("Failed 5 times: npm test")
    page.locator(".alert.trouble", has_text="Aouda is in trouble").click()
    expect(page.locator("#details-panel")).to_contain_text("Failed 5 times")
    page.mouse.move(0, 0)
    page.reload()
    expect(get_card("a")).to_contain_text("Failed 5 times: npm test")
    expect(page.locator(".alert.trouble")).to_have_count(0)


def test_transcript_disclosures_stay_open_across_updates(server, get_card, panel, find_axe_violations):
    server.feed(
        encode_recent_events(
            *make_run("a", "aouda", prompt=make_squad_prompt("Aouda", "Build it")),
            *make_shell_call("a", "t", "npm test", 1, "the whole output\n" + "line\n" * 9),
            *make_file_edit("a", "e", "x.py", "@@ -1 +1 @@\n-old\n\n+new\n"),
        )
    )
    get_card("a").locator(".name").click()
    expect(panel.locator("[data-message-kind=prompt]")).to_contain_text("Build it")
    expect(panel).not_to_contain_text("rule 199")
    for summary in ("Charter", "npm test", "+1"):
        panel.locator("summary", has_text=summary).click()
    server.feed(encode_recent_events(*make_shell_call("a", "u", "ls"), make_reply("a", "**Done**")))
    expect(panel.locator("[data-message-kind=answer] strong").last).to_have_text("Done")
    for text in ("rule 199", "the whole output", "Shell commands may have changed more", "no log"):
        expect(panel).to_contain_text(text)
    expect(panel.locator(".diff .added")).to_have_text("+new")
    assert find_axe_violations() == []


def test_long_transcript_is_paginated(server, get_card, panel):
    events = [
        event
        for index in range(250)
        for event in (
            *make_shell_call("a", f"t{index}", f"echo {index}"),
            *[make_reply("a", f"Answer {index}")] * (index < 50),
        )
    ]
    server.feed(encode_recent_events(*make_run("a", "aouda"), *events))
    expect(get_card("a")).to_contain_text("250 tools")
    get_card("a").locator(".name").click()
    expect(panel.locator(".pager")).to_contain_text("151 to 250 of 250")
    panel.get_by_role("button", name="First").click()
    expect(panel.locator("[data-call]").last).to_contain_text("echo 0")
    panel.get_by_role("button", name="Show more: 20 messages").click()
    expect(panel.locator("[data-message-kind=answer] .markdown")).to_have_text(
        [f"Answer {index}" for index in range(50)]
    )


def test_markdown_loads_no_resource_and_links_show_url(server, page, get_card, panel):
    text = "![chart](http://127.0.0.1:9/c.png) [the docs](http://127.0.0.1:9/elsewhere) [run](javascript:alert(1))"
    server.feed(encode_recent_events(*make_run("a", "aouda"), make_reply("a", text)))
    get_card("a").locator(".name").click()
    expect(panel.locator("[data-message-kind=answer] a")).to_have_text(
        ["http://127.0.0.1:9/c.png", "http://127.0.0.1:9/elsewhere"]
    )
    assert panel.locator("img").count() == 0


def test_main_agent_panel_lists_turns_and_report_is_copied(server, page, panel):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    server.feed(
        encode_recent_events(
            make_prompt(None, "Dive."),
            *make_run("a", "aouda", "Gauge"),
            make_run_completed("a"),
            make_reply(None, "We are down."),
        )
    )
    expect(page.locator("#main-agent")).to_contain_text("We are down.")
    page.get_by_role("button", name="Copy report").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert "**Aouda** (Gauge): done" in page.evaluate("navigator.clipboard.readText()")
    page.locator("#main-agent .name").click()
    expect(panel.locator(".turn-summary")).to_contain_text("Dive.AoudaGaugeWe are down.")
