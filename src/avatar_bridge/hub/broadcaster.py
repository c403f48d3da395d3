"""Sends each viewer of a session one snapshot, and then patches."""

from typing import Protocol

from avatar_bridge.engine.stage import Stage
from avatar_bridge.engine.views.card_index import CardChanges
from avatar_bridge.hub.patches import PatchBuilder
from avatar_bridge.schema.enums import Policy


class Subscriber(Protocol):
    """A receiver of snapshots and patches."""

    @property
    def policy(self) -> Policy:
        """How its cards are grouped: one for each agent, or one for each run."""

    def send_nowait(self, message: bytes, *, is_self_contained: bool = False) -> None:
        """Send `message` without waiting. `is_self_contained` marks one that does not depend on earlier messages."""


class Broadcaster:
    """The viewers of one session. Those with the same policy share one `PatchBuilder`.

    In all methods, `session_json` is the encoded `session` field of the snapshot or patch.
    """

    def __init__(self) -> None:
        self.viewers: set[Subscriber] = set()
        self._patch_builders: dict[Policy, PatchBuilder] = {}

    def subscribe(self, viewer: Subscriber, stage: Stage, session_json: bytes) -> None:
        """Add `viewer`, and send it a snapshot. All changes of `stage` must already have been broadcast."""
        self.viewers.add(viewer)
        if not (builder := self._patch_builders.get(viewer.policy)):
            builder = self._patch_builders[viewer.policy] = PatchBuilder(viewer.policy)
            builder.build_patch(stage, CardChanges(is_full_refresh=True), session_json)
        viewer.send_nowait(builder.build_snapshot(), is_self_contained=True)

    def resend_snapshots(self, stage: Stage, session_json: bytes) -> None:
        """Send every viewer a new snapshot of `stage`."""
        self._patch_builders.clear()
        for viewer in self.viewers:
            self.subscribe(viewer, stage, session_json)

    def unsubscribe(self, viewer: Subscriber) -> None:
        """Remove `viewer`, if it is subscribed."""
        self.viewers.discard(viewer)
        if all(other.policy != viewer.policy for other in self.viewers):
            self._patch_builders.pop(viewer.policy, None)

    def broadcast_changes(self, stage: Stage, changes: CardChanges, session_json: bytes | None) -> None:
        """Send every viewer the patch for `changes`, unless it is empty. If `session_json` is None, omit that field."""
        for policy, builder in self._patch_builders.items():
            if patch := builder.build_patch(stage, changes, session_json):
                for viewer in self.viewers:
                    if viewer.policy == policy:
                        viewer.send_nowait(patch)
