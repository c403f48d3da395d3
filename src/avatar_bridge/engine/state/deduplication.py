"""Drops repeated events. A long history comes partly from the log and partly from the host, and the parts overlap."""

from operator import attrgetter

from avatar_bridge.copilot.events import Event

_IDS_PER_GENERATION = 5000
_get_event_id = attrgetter("id")


class EventDeduplicator:
    """Remembers the ids of recent events, in two generations of which the older is discarded at once."""

    def __init__(self) -> None:
        self._current_ids: set[str | None] = set()
        self._previous_ids: set[str | None] = set()

    def filter_new_events(self, events: list[Event]) -> list[Event]:
        """Return the `events` whose ids were not seen recently, and record the ids. An event without an id is new."""
        if len(self._current_ids) >= _IDS_PER_GENERATION:
            self._previous_ids = self._current_ids
            self._current_ids = set()
        ids = set(map(_get_event_id, events))
        if len(ids) == len(events) and ids.isdisjoint(self._current_ids) and ids.isdisjoint(self._previous_ids):
            self._current_ids |= ids
            return events
        return list(filter(self._record_if_new, events))

    def _record_if_new(self, event: Event) -> bool:
        is_new = not event.id or not (event.id in self._current_ids or event.id in self._previous_ids)
        self._current_ids.add(event.id)
        return is_new
