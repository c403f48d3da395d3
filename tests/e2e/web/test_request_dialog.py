"""The request dialog: drafts, the Enter key, and Markdown."""

import queue
import threading

import pytest
from playwright.sync_api import expect

from tests.support.builders import encode_recent_events, make_event
from tests.support.fake_extension import FakeExtension
from tests.support.web import register_url_code

QUESTION = make_event("user_input.requested", requestId="q", question="Which database?", choices=["Postgres"])
PLAN = make_event(
    "exit_plan_mode.requested",
    requestId="p",
    summary="Dive **slowly**",
    planContent="# Steps\n\n1. Close `hatch`\u202e\n2. ![map](http://127.0.0.1:1/map.png) <b>down</b>",
    actions=["interactive"],
)


class PendingRequestExtension(FakeExtension):
    """A mock extension with one open request. It serves lookups and records answers."""

    def __init__(self, environment, request):
        self.request, self.responses = request, queue.SimpleQueue()
        super().__init__(environment, encode_recent_events(request))
        environment.callback((thread := threading.Thread(target=self._serve_commands)).join)
        environment.callback(self._commands.put, None)
        thread.start()

    def _serve_commands(self):
        while command := self._commands.get():
            if command["type"] == "answer":
                self.responses.put(command["response"])
            self.send_reply(command, ok=True, found=self.request)


@pytest.fixture
def dialog(page):
    return page.locator("#request-dialog")


def open_dialog(page):
    page.locator("#main-agent").get_by_role("button", name="Answer").click()


def open_unlocked_dialog(environment, page, request):
    register_url_code(extension := PendingRequestExtension(environment, request), "CODE")
    page.goto(f"{extension.url}&code=CODE")
    open_dialog(page)
    return extension


def test_draft_persists_until_sent_or_discarded(environment, page, dialog):
    extension = open_unlocked_dialog(environment, page, QUESTION)
    (text_box := dialog.get_by_role("textbox", name="Or your own answer")).fill("Duck")
    dialog.get_by_label("Postgres").check()
    page.keyboard.press("Escape")
    page.reload()
    open_dialog(page)
    expect(dialog.get_by_label("Postgres")).to_be_checked()
    text_box.click()
    expect(dialog.get_by_label("Postgres")).not_to_be_checked()

    extension.kill_sidecar()
    expect(send_button := dialog.get_by_role("button", name="Send the answer")).to_be_disabled()
    page.keyboard.type("D")
    extension = PendingRequestExtension(environment, QUESTION)
    expect(send_button).to_be_enabled()
    page.keyboard.type("B")
    expect(text_box).to_have_value("DuckDB")

    extension.request = None
    extension.feed(encode_recent_events(make_event("user_input.completed", requestId="q")))
    expect(dialog).to_contain_text("answered elsewhere")
    expect(text_box).to_be_editable()
    page.keyboard.press("Escape")
    extension.request = PLAN
    extension.feed(encode_recent_events(PLAN))
    expect(page.locator("#main-agent")).to_contain_text("Approve the plan")
    open_dialog(page)
    expect(dialog.get_by_label("What should change")).to_have_value("")
    dialog.get_by_text("Unsent text").click()
    expect(dialog.locator(".unsent-drafts pre")).to_have_text("DuckDB")
    dialog.get_by_role("button", name="Discard").click()
    expect(dialog.get_by_text("Unsent text")).to_be_hidden()


def test_plan_is_rendered_as_markdown_and_enter_sends_feedback(environment, page, dialog, find_axe_violations):
    extension = open_unlocked_dialog(environment, page, PLAN)
    expect(dialog.locator("strong")).to_have_text("slowly")
    expect(dialog.locator("ol li").first).to_have_text("Close hatch⟨U+202E⟩")
    expect(dialog.locator("img, b")).to_have_count(0)
    assert find_axe_violations() == []
    (text_box := dialog.get_by_label("What should change")).fill("x" * 300_000)
    text_box.press("Enter")
    expect(dialog).to_contain_text("an answer 256 KiB")
    text_box.fill("")
    text_box.press("Enter")
    page.keyboard.type("Mind")
    text_box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    text_box.press("Shift+Enter")
    page.keyboard.type("the reef\n")
    expect(dialog).to_be_hidden()
    assert extension.responses.get_nowait() == {"approved": False, "feedback": "Mind\nthe reef"}
    assert extension.responses.empty() and page.evaluate("sessionStorage.drafts") == "[]"
