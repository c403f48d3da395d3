"""Builds the `snapshot` and `patch` messages of the page's socket."""

import msgspec

from avatar_bridge.engine.stage import Stage
from avatar_bridge.engine.views.card_index import CardChanges
from avatar_bridge.engine.views.folding import RunGroup, VisibleRuns
from avatar_bridge.schema.enums import Policy


class PatchBuilder:
    """Tracks the state that the viewers with `policy` have received.

    It keeps each card as JSON, which is small, fast to compare and ready to send.
    """

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._sequence_number = 0
        self._session_json = b"null"
        self._cards: dict[str, tuple[int, bytes]] = {}  # the sort index and the JSON, by instance id
        self._visible_runs: dict[RunGroup, VisibleRuns] = {}

    def build_snapshot(self) -> bytes:
        """Return the `snapshot` message for the state after the last patch."""
        cards_json = b",".join(card_json for _, card_json in sorted(self._cards.values()))
        fields = self._sequence_number, self._policy.encode(), self._session_json, cards_json
        return b'{"type":"snapshot","seq":%d,"policy":"%b","session":%b,"cards":[%b]}' % fields

    def build_patch(self, stage: Stage, changes: CardChanges, session_json: bytes | None) -> bytes | None:
        """Apply the `changes` of `stage`, and return the `patch` message, or None if nothing visible has changed.

        If `session_json` is None, the viewers keep their session view.
        """
        upserts, removed_ids = self._update_cards(stage, changes)
        session_field = b""
        if session_json is not None and session_json != self._session_json:
            self._session_json = session_json
            session_field = b',"session":' + session_json
        if not (upserts or removed_ids or session_field):
            return None
        self._sequence_number += 1
        fields = self._sequence_number, b",".join(upserts), msgspec.json.encode(sorted(removed_ids)), session_field
        return b'{"type":"patch","seq":%d,"upsert":[%b],"remove":%b%b}' % fields

    def _update_cards(self, stage: Stage, changes: CardChanges) -> tuple[list[bytes], set[str]]:
        """Return the JSON of each new or changed card, and the instance ids of the removed cards."""
        card_index = stage.card_index
        upserts: list[bytes] = []
        removed_ids: set[str] = set()
        if changes.is_full_refresh:
            removed_ids = set(self._cards)
            self._visible_runs = {}
        groups = card_index.list_groups() if changes.is_full_refresh else changes.groups
        for group in groups:
            # A new run changes the run count on every card of its group. None stands for all runs.
            is_group_dirty = changes.is_full_refresh or group in changes.extended_groups
            dirty_runs = None if is_group_dirty else changes.groups[group]
            if self._policy == "identity":
                visible_runs = card_index.get_visible_runs(group)
                previous_runs = self._visible_runs.get(group, {})
                if visible_runs is not previous_runs:
                    self._visible_runs[group] = visible_runs
                    removed_ids.update(run.instance_id for run in previous_runs if run not in visible_runs)
                    if dirty_runs is not None:
                        refolded_runs = [run for run, entry in visible_runs.items() if previous_runs.get(run) != entry]
                        dirty_runs = dirty_runs | dict.fromkeys(refolded_runs)
            for card in card_index.build_group_cards(group, self._policy, dirty_runs):
                instance_id, card_json = card["instanceId"], msgspec.json.encode(card)
                removed_ids.discard(instance_id)
                if self._cards.get(instance_id) != (card["place"], card_json):
                    self._cards[instance_id] = card["place"], card_json
                    upserts.append(card_json)
        for instance_id in removed_ids:
            del self._cards[instance_id]
        return upserts, removed_ids
