"""The cards, the main agent's section and the filters."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.builders import (
    encode_recent_events,
    make_event,
    make_file_write,
    make_permission_request,
    make_reply,
    make_run,
    make_run_completed,
    make_team_file,
    make_tool_completed,
    make_tool_started,
)

GET_APPEARANCE_SCRIPT = "avatar => avatar.style.getPropertyValue('--fur') + avatar.querySelector('.head').innerHTML"
GET_BOUNDING_BOXES_SCRIPT = "cards => cards.map(card => JSON.stringify(card.getBoundingClientRect()))"


def make_working_runs(run_count):
    return [
        event
        for index in range(run_count)
        for event in (
            *make_run(str(index), f"worker-{index}", "Survey"),
            make_tool_started(str(index), f"t{index}", "bash", command="make"),
        )
    ]


def test_card_shows_agent_activity_and_usage(server, get_card):
    usage = make_event(
        "session.usage_record",
        "a",
        usage={"model": "m-1", "copilotUsage": {"totalNanoAiu": 25e8}, "inputTokens": 1200, "outputTokens": 34},
    )
    server.feed(
        encode_recent_events(
            *make_run("a", "aouda", "Aouda: Gauge"),
            usage,
            make_tool_started("a", "t", "bash", command="npm test"),
            seconds_ago=200,
        )
    )
    for text in (
        "Aouda",
        "Frontend Dev",
        "Gauge",
        "npm test",
        "m-1",
        "3m 2",
        "1 tool",
        "1.2k",
        "2.5 cr",
        "quiet for 3 min",
    ):
        expect(get_card("a")).to_contain_text(text)


def test_concurrent_runs_are_numbered_and_nested_run_shows_parent(server, get_card):
    server.feed(
        encode_recent_events(
            *make_run("a", "ned-land"), *make_run("b", "ned-land"), *make_run("c", "scout", spawned_by="a")
        )
    )
    expect(get_card("a").locator(".badge")).to_have_text("#1")
    expect(get_card("b").locator(".badge")).to_have_text("#2")
    expect(get_card("c")).to_contain_text("for Ned Land")


def test_avatar_has_distinct_pose_for_each_state(server, get_card):
    pose_markups = set()
    for pose, events in {
        "thinking": make_run("a", "aouda"),
        "reading": [make_tool_started("a", "1", "view")],
        "writing": [make_tool_started("a", "2", "edit")],
        "running": [make_tool_started("a", "3", "bash")],
        "waiting": [make_permission_request("a", "r", "ls")],
        "done": [make_run_completed("a")],
        "failed": [make_event("subagent.failed", "a", toolCallId="a", error="No.")],
    }.items():
        server.feed(encode_recent_events(*events))
        expect(get_card("a").locator(".avatar")).to_have_attribute("data-pose", pose)
        pose_markups.add(get_card("a").locator(".props").inner_html())
    assert len(pose_markups) == 7


def test_avatar_is_unchanged_by_rename_and_differs_between_agents(server, get_card, environment):
    server.feed(encode_recent_events(*make_run("a", "ned-land"), *make_run("b", "one"), *make_run("c", "two")))
    appearance, second_appearance, third_appearance = (
        get_card(call_id).locator(".avatar").evaluate(GET_APPEARANCE_SCRIPT) for call_id in "abc"
    )
    assert second_appearance != third_appearance
    environment.edit_team("| Ned Land |", "| Conseil |")
    expect(get_card("a")).to_contain_text("Conseil")
    assert get_card("a").locator(".avatar").evaluate(GET_APPEARANCE_SCRIPT) == appearance


def test_card_positions_are_stable_across_updates(server, page, get_card):
    server.feed(encode_recent_events(*make_run("a", "aouda"), *make_run("b", "ned-land"), *make_run("c", "scribe")))
    expect(page.locator(".card")).to_have_count(3)
    initial_boxes = page.eval_on_selector_all(".card", GET_BOUNDING_BOXES_SCRIPT)
    server.feed(
        encode_recent_events(
            *make_file_write("b", "x"),
            *make_file_write("c", "x"),
            make_permission_request("c", "r", "long " * 99),
            make_run_completed("a"),
            *make_run("d", "aouda"),
        )
    )
    expect(get_card("d")).to_be_visible()
    assert page.eval_on_selector_all(".card", GET_BOUNDING_BOXES_SCRIPT) == initial_boxes
    expect(page.locator(".card .name")).to_have_text(["Aouda", "Ned Land", "Scribe"])


def test_twenty_cards_fit_without_scrolling(server, page):
    server.feed(encode_recent_events(*make_working_runs(20)))
    expect(page.locator(".card")).to_have_count(20)
    expect(page.locator(".card").last).to_be_in_viewport(ratio=1)
    assert page.evaluate(
        "[document.documentElement, document.getElementById('card-area')]"
        ".every(box => box.scrollHeight <= box.clientHeight)"
    )


@pytest.mark.parametrize("run_count", [pytest.param(3, marks=pytest.mark.soak), 20])
def test_narrow_viewport_has_no_horizontal_overflow(server, page, run_count):
    page.set_viewport_size({"width": 360, "height": 700})
    server.feed(encode_recent_events(*make_working_runs(run_count), make_permission_request("0", "r", "x" * 500)))
    page.locator(".card .name").first.click()
    expect(page.locator("#details-panel")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_large_grid_renders_only_visible_cards(server, page, get_card):
    server.feed(
        encode_recent_events(
            *(event for index in range(5000) for event in (*make_run(str(index)), make_run_completed(str(index))))
        )
    )
    page.get_by_role("button", name="5k finished one-off runs").click()
    expect(page.locator(".card").first).to_have_attribute("aria-setsize", "5000")
    page.evaluate("document.getElementById('card-area').scrollTo(0, 1e9)")
    expect(get_card("4999")).to_be_in_viewport()
    assert page.locator(".card").count() < 120
    page.fill("#search", "nobody")
    expect(page.locator(".card")).to_have_count(0)
    page.fill("#search", "")
    expect(get_card("0")).to_be_in_viewport()


def test_main_agent_shows_state_context_totals_reply_and_team(server, page):
    context = make_event("session.usage_info", currentTokens=25, tokenLimit=100)
    server.feed(
        encode_recent_events(
            context,
            make_reply(None, "On it."),
            *make_run("a", "aouda"),
            make_tool_completed(None, "a"),
            make_tool_started(None, "t", "view", path="plan.md"),
        )
    )
    for text in ("Squad", "Working", "plan.md", "25%", "Runs1", "On it."):
        expect(page.locator("#main-agent")).to_contain_text(text)
    expect(page.locator('.team [data-live="false"]')).to_have_count(5)
    server.feed(encode_recent_events(make_event("subagent.deselected")))
    expect(page.locator(".team")).to_be_hidden()


def test_collision_alert_names_both_runs(server, page):
    server.feed(
        encode_recent_events(
            *make_run("a", "aouda"),
            *make_run("b", "ned-land"),
            *make_file_write("a", "x.py"),
            *make_file_write("b", "x.py"),
        )
    )
    expect(page.locator("#alert-bar")).to_contain_text(re.compile("Aouda and Ned Land.*x.py"))


def test_timeline_has_lane_for_each_concurrent_run_and_shows_requests(server, page):
    server.feed(
        encode_recent_events(
            *make_run("a", "aouda"),
            *make_run("b", "aouda"),
            *make_run("c", "scribe", spawned_by="b"),
            make_permission_request("c", "r", "ls"),
            seconds_ago=20,
        )
    )
    expect(page.locator(".lane button")).to_have_text(["Squad", "Aouda #1", "Aouda #2", "Scribe for Aouda"])
    expect(page.locator('.lane [data-kind="waiting"][d]')).to_have_count(1)


def test_filters_and_card_policy_select_cards(server, page):
    names = page.locator(".card .name")
    server.feed(
        encode_recent_events(
            *make_run("a", "aouda"),
            make_run_completed("a"),
            *make_run("b", "aouda"),
            *make_run("c", "scribe"),
            make_run_completed("c"),
        )
    )
    expect(names).to_have_text(["Aouda", "Scribe"])
    page.get_by_role("button", name="Every run").click()
    expect(names).to_have_text(["Aouda", "Aouda", "Scribe"])
    page.reload()
    page.select_option("#status-filter", "done")
    expect(names).to_have_text(["Aouda", "Scribe"])
    page.fill("#search", "SCRÍ")
    expect(names).to_have_text(["Scribe"])
    page.fill("#search", "nobody")
    expect(page.locator("#empty-state")).to_contain_text("Clear the search")


def test_markup_is_displayed_as_text(server, page, get_card, environment):
    markup = '<img src=x onerror="alert(1)">'
    environment.team_file.write_text(make_team_file(f"Pip | `{markup} role`"))
    server.feed(
        encode_recent_events(
            *make_run("a", markup, markup, prompt=markup),
            make_tool_started("a", "t", "bash", command=markup),
            make_permission_request("a", "r", markup),
            make_reply(None, markup),
        )
    )
    get_card("a").locator(".name").click()
    expect(page.locator("[data-message-kind=prompt] .markdown")).to_have_text(markup)
    expect(get_card("a").locator(".name")).to_have_text(markup)
    assert page.locator("img").count() == 1
    assert "default-src 'none'" in page.request.get(server.url).headers["content-security-policy"]
