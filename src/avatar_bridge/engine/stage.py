"""The public entry point of the engine, which takes events and returns cards."""

from collections.abc import Iterable
from typing import get_args

from avatar_bridge.copilot.events import Event
from avatar_bridge.engine.reducer import Reducer
from avatar_bridge.engine.state.session import SessionState
from avatar_bridge.engine.views.card_index import CardIndex
from avatar_bridge.engine.views.queries import SessionQueries
from avatar_bridge.schema.cards import Card, Details, SessionView, Track
from avatar_bridge.schema.enums import Policy
from avatar_bridge.squad.roster import Roster


class Stage:
    """The state of one session, built from its events in order. `roster` names its runs.

    The methods are the public API. The attributes `reducer`, `card_index` and `queries` are internal to this program.
    """

    def __init__(self, roster: Roster | None = None) -> None:
        state = SessionState(roster or Roster())
        self.reducer = Reducer(state)
        self.card_index = CardIndex(state)
        self.queries = SessionQueries(state, self.card_index)

    def apply(self, events: Iterable[Event]) -> None:
        """Apply `events` in order. An event with the id of a recent one is dropped."""
        self.reducer.apply(events)

    def set_roster(self, roster: Roster) -> None:
        """Replace the team with `roster`, and resolve the name of each run again."""
        self.reducer.set_roster(roster)

    def cards(self, policy: Policy = "identity") -> list[Card]:
        """Return the visible cards in display order. Raises ValueError for an unknown `policy`."""
        if policy not in (policies := get_args(Policy)):
            raise ValueError(f"policy must be {' or '.join(map(repr, policies))}, got {policy!r}")
        card_index = self.card_index
        cards = [card for group in card_index.list_groups() for card in card_index.build_group_cards(group, policy)]
        return sorted(cards, key=lambda card: card["place"])

    def session(self) -> SessionView:
        """Return the state of the main agent, the team and the totals."""
        return self.queries.build_session_view()

    def details(self, instance_id: str) -> Details | None:
        """Return the details of the run `instance_id`, or None if there is no such run."""
        return self.queries.build_details(instance_id)

    def timeline(self, *, since: float = 0) -> list[Track]:
        """Return what each run did after `since`, a Unix time in seconds."""
        return self.queries.build_timeline_delta("", since=since)["tracks"]
