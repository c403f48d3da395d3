"""Interprets the main agent's `subagent.selected` events.

Such an event is ambiguous. It is a *hint* at the name of the next run if one starts soon and has no other name.
Otherwise it names the custom agent that the main agent itself has become.
"""

from avatar_bridge.common.timestamps import get_elapsed_seconds
from avatar_bridge.engine.state.naming import AgentLabels

_HINT_TIMEOUT_SECONDS = 10


class AgentSelection:
    """The main agent's labels, and the latest selection while it may still be a hint."""

    def __init__(self) -> None:
        self._main_agent_labels: AgentLabels = ()
        self._hint: AgentLabels = ()
        self._hinted_at = 0.0

    def select_agent(self, labels: AgentLabels, now: float) -> None:
        """Make `labels` the hint. An earlier, unused hint goes to the main agent."""
        self.assign_hint_to_main_agent()
        self._hint = labels
        self._hinted_at = now

    def assign_hint_to_main_agent(self) -> None:
        """Treat the hint, which no run has used, as the main agent's labels."""
        self._main_agent_labels = self._hint or self._main_agent_labels
        self._hint = ()

    def clear(self) -> None:
        """Discard the hint and the main agent's labels."""
        self._main_agent_labels = self._hint = ()

    def consume_hint(self, now: float) -> AgentLabels:
        """Return and clear the hint. It is empty if it has expired at `now`."""
        if self._is_hint_expired(now):
            self.assign_hint_to_main_agent()
        hint = self._hint
        self._hint = ()
        return hint

    def get_main_agent_labels(self, now: float) -> AgentLabels:
        """Return the labels that certainly belong to the main agent at `now`."""
        return self._hint if self._is_hint_expired(now) else self._main_agent_labels

    def get_displayed_labels(self, now: float, *, is_main_agent_idle: bool) -> AgentLabels:
        """Return the labels to display. An idle main agent spawns nothing, so a hint is then the user's `/agent`."""
        return self._hint if self._hint and is_main_agent_idle else self.get_main_agent_labels(now)

    def _is_hint_expired(self, now: float) -> bool:
        return bool(self._hint) and get_elapsed_seconds(self._hinted_at, now) > _HINT_TIMEOUT_SECONDS
