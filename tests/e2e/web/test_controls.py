"""The details panel, the message form, playback, and the connection status."""

import re

from playwright.sync_api import expect

from tests.support.builders import (
    COORDINATOR,
    encode_recent_events,
    make_event,
    make_file_write,
    make_reply,
    make_run,
    make_run_completed,
    make_session_start,
    make_tool_completed,
    make_tool_started,
)
from tests.support.environment import read_recording
from tests.support.fake_extension import FakeExtension


def test_details_panel_opens_and_closes_by_keyboard(server, page, get_card, environment):
    environment.write_log(
        encode_recent_events(
            make_session_start(environment.project, "earlier"), *make_run("x", "aouda"), make_run_completed("x")
        )
    )
    environment.run_command("history", "--import")
    failed_call = [make_tool_started("a", "t", "bash", command="make"), make_tool_completed("a", "t", False)]
    server.feed(
        encode_recent_events(
            *make_run("o", "aouda", "Sketch"),
            make_run_completed("o"),
            *make_run("a", "aouda", prompt="Build it."),
            *make_file_write("a", "g.ts"),
            *failed_call,
        )
    )
    get_card("a").locator(".name").press("Enter")
    details = page.get_by_role("dialog", name="Aouda")
    for text in ("Build it.", "no good", "0ms", "Changesg.ts", "Rule 1", "Sketch", "Latest runs in other sessions"):
        expect(details).to_contain_text(text)
    server.feed(encode_recent_events(make_reply("a", "It is built."), make_run_completed("a")))
    expect(details).to_contain_text("It is built.")
    expect(page.locator(".message-form")).to_be_hidden()
    page.keyboard.press("Escape")
    expect(get_card("a").locator(".name")).to_be_focused()
    page.keyboard.press("/")
    expect(page.locator("#search")).to_be_focused()


def test_panel_sends_message_and_stops_run_after_confirmation(environment, page, get_card):
    extension = FakeExtension(environment, encode_recent_events(*make_run("a", "aouda")))
    page.goto(extension.url)
    get_card("a").click()
    page.get_by_role("button", name="Stop this run").click()
    page.get_by_role("button", name="Keep going").click()
    page.get_by_label("Message", exact=True).fill("Use teal")
    page.keyboard.press("Enter")
    extension.send_reply(command := extension.receive_command(), ok=True)
    assert (command["type"], command["text"]) == ("steer", "Use teal")
    extension.feed(encode_recent_events(make_event("user.message", "a", content="Use teal")))
    expect(page.locator(".message-form")).to_contain_text("Delivered")

    page.get_by_role("button", name="Stop this run").click()
    page.get_by_role("button", name="Yes, stop").click()
    extension.send_reply(command := extension.receive_command(), ok=False, error="too late")
    assert (command["type"], command["toolCallId"]) == ("cancel", "a")
    expect(page.get_by_role("alert")).to_contain_text("too late")


def test_message_to_idle_member_is_queued_and_can_be_withdrawn(environment, page):
    page.goto(FakeExtension(environment, encode_recent_events(*COORDINATOR)).url)
    page.get_by_role("button", name="Ralph").click()
    page.get_by_label("Message", exact=True).fill("Check the board")
    page.get_by_role("button", name="Send").click()
    page.keyboard.press("Escape")
    expect(page.locator("#notices")).to_contain_text("You → RalphCheck the board")
    page.locator("#notices").get_by_role("button", name="Withdraw").click()
    expect(page.locator("#notices")).to_be_hidden()


def test_each_connection_status_shows_advice(server, page):
    expect(page.locator("#empty-state")).to_contain_text("Give Copilot a task")
    assert "token" not in page.url
    page.goto(server.url + "x")  # an invalid token does not replace the stored one
    page.reload()
    expect(page.locator("#connection-status")).to_have_text("Live")
    page.evaluate("localStorage.clear()")
    page.reload()
    expect(page.locator("#empty-state")).to_contain_text(re.compile("no token that works.*avatar-bridge open"))
    page.context.new_page().goto(server.url)
    expect(page.locator("#connection-status")).to_have_text("Live")
    server.process.kill()
    expect(page.locator("#empty-state")).to_contain_text(re.compile("Reconnecting.*by itself"))
    expect(page.locator("#empty-state")).to_contain_text(re.compile("is not running.*Start Copilot"))


def test_replay_pauses_changes_speed_and_seeks(environment, page):
    log = environment.write_log(read_recording("1.0.102/fanout.log"))
    page.goto(environment.start_server("replay", log, "--project", ".", "--speed", 0.1).url)
    page.get_by_role("button", name="Pause").click()
    page.locator("#scrubber").press("End")
    expect(page.locator(".card .status")).to_have_text(["Done"] * 4)
    page.locator("#scrubber").press("Home")
    expect(page.locator(".card")).to_have_count(0)
    page.select_option("#speed", "64")
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".card .status")).to_have_text(["Done"] * 4)


def test_draft_keeps_its_original_recipient(environment, page, get_card):
    extension = FakeExtension(
        environment, encode_recent_events(*make_run("a", "ned-land"), *make_run("b", "ned-land"), seconds_ago=5)
    )
    page.goto(extension.url)
    text_area = page.get_by_label("Message", exact=True)
    get_card("a").click()
    text_area.fill("Revert everything")
    get_card("b").locator(".name").press("Enter")
    expect(text_area).to_have_value("")
    page.go_back()
    expect(text_area).to_have_value("Revert everything")
    extension.feed(encode_recent_events(make_run_completed("a")))
    expect(page.locator(".message-form")).to_contain_text("The run that this was written for has ended.")
    text_area.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("reached nobody")
    expect(page.locator(".message-form")).to_contain_text("For the next run of Ned Land")
    text_area.press("Enter")
    expect(page.locator(".message-form .message")).to_contain_text("Waits for the next run")
    extension.feed(encode_recent_events(*make_run("c", "ned-land")))
    assert extension.receive_command()["toolCallId"] == "c"


def test_oversized_message_is_rejected_and_long_message_expands(environment, page, find_axe_violations):
    page.goto(FakeExtension(environment, encode_recent_events(*COORDINATOR)).url)
    page.get_by_role("button", name="Aouda").click()
    (text_area := page.get_by_label("Message", exact=True)).focus()
    page.keyboard.insert_text("x" * 16_001)
    text_area.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("this one has 16001")
    text_area.fill("word " * 60 + "\nThe end")
    text_area.press("Enter")
    (text := page.locator(".message-form .message .message-text")).click()
    assert text.evaluate("text => text.scrollWidth <= text.clientWidth && text.clientHeight > 40")
    assert find_axe_violations() == []
