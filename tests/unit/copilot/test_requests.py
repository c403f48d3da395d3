"""The request table agrees with the event types and with the extension's own lists."""

import re

from avatar_bridge.copilot import events
from avatar_bridge.copilot.requests import REQUEST_TYPES
from avatar_bridge.extension.installer import RELAY_PATH
from tests.support.event_types import get_event_tag


def test_each_request_event_has_one_row():
    base_types = events.RequestOpened | events.RequestClosed
    expected = [event_type for event_type in events.COPILOT_EVENT_TYPES if issubclass(event_type, base_types)]
    actual = [event_type for row in REQUEST_TYPES for event_type in (row.opening_event, row.closing_event)]
    assert sorted(map(get_event_tag, actual)) == sorted(map(get_event_tag, expected))


def test_extension_tracks_exactly_the_events_of_the_table():
    source = RELAY_PATH.with_name("requests.mjs").read_text(encoding="utf-8")
    patterns = re.findall(r"^const \w+ = /(.+)/;$", source, re.MULTILINE)
    matched_tags = [{tag for tag in events.SUBSCRIBED_TAGS if re.search(pattern, tag)} for pattern in patterns]
    assert {get_event_tag(row.opening_event) for row in REQUEST_TYPES} in matched_tags
    assert any({get_event_tag(row.closing_event) for row in REQUEST_TYPES} <= tags for tags in matched_tags)


def test_extension_has_exactly_the_answer_calls_of_the_table():
    source = RELAY_PATH.with_name("answers.mjs").read_text(encoding="utf-8")
    expected = {row.answer_call for row in REQUEST_TYPES if row.answer_call} | {"allowAllPlan"}
    assert set(re.findall(r"^ +(\w+): \(\) =>", source, re.MULTILINE)) == expected
