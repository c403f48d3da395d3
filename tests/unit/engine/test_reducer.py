"""The reducer's handler tables."""

from avatar_bridge.copilot.events import EVENT_TYPES
from avatar_bridge.engine.reducer import _RUN_HANDLERS, _SESSION_HANDLERS


def test_each_event_type_has_exactly_one_handler():
    handled_types = [*_RUN_HANDLERS, *_SESSION_HANDLERS]
    assert sorted(handled_types, key=repr) == sorted(EVENT_TYPES, key=repr)
