"""Fixtures for the Chromium tests of the web page."""

import pytest
from playwright.sync_api import expect

from tests.support.builders import COORDINATOR, encode_recent_events, make_session_start


@pytest.fixture
def server(environment, page):
    """Start a sidecar with a Squad session, and open its page."""
    server = environment.start_server("serve")
    server.feed(encode_recent_events(make_session_start(environment.project), *COORDINATOR))
    page.goto(server.url)
    expect(page.locator("#heading")).to_have_text("Nautilus")
    return server


@pytest.fixture
def get_card(page):
    """Return a function that locates the card of the run that tool call `call_id` started."""
    return lambda call_id: page.locator(f'[data-instance-id="instance-{call_id}"]')
