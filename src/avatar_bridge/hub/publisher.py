"""Decides when the changes of a session are sent to its viewers."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import Protocol

import msgspec

from avatar_bridge.engine.stage import Stage
from avatar_bridge.engine.views.card_index import CardChanges
from avatar_bridge.hub.broadcaster import Broadcaster, Subscriber
from avatar_bridge.schema.session import SessionSourceState

_BATCH_DELAY_SECONDS = 0.015
_MAX_UNTHROTTLED_BYTES = 8 * 1024
_THROTTLE_INTERVAL_SECONDS = 1
# The fields of the session view that the user does not have to act on.
_DEFERRABLE_FIELDS = frozenset({"totals", "lastEventAt", "contextTokens", "activity", "activityLabel", "members"})


class PublishedSession(Protocol):
    """What `SessionPublisher` reads from its session."""

    stage: Stage
    source_state: SessionSourceState

    @property
    def is_loading(self) -> bool:
        """Whether past events are still being applied."""


class SessionPublisher:
    """Sends the state of `session` to its viewers, and calls `on_publish` after each publication.

    While the session is loading, viewers receive its progress and no cards, so that past states do not flicker by.
    """

    def __init__(self, session: PublishedSession, on_publish: Callable[[], None]) -> None:
        self._session = session
        self._on_publish = on_publish
        self._broadcaster = Broadcaster()
        self._throttle = _SessionThrottle()
        self._batch_timer: asyncio.Handle | None = None
        self._throttle_timer: asyncio.Handle | None = None

    @property
    def has_viewers(self) -> bool:
        """Whether any viewer is subscribed."""
        return bool(self._broadcaster.viewers)

    @property
    def is_scheduled(self) -> bool:
        """Whether a publication from `schedule_publish` is pending."""
        return self._batch_timer is not None

    def subscribe(self, viewer: Subscriber) -> None:
        """Send `viewer` a snapshot now, and patches from then on. It may already be subscribed."""
        self._broadcaster.unsubscribe(viewer)
        self._throttle = _SessionThrottle()
        self.publish_changes()
        stage, session_view = self._build_view()
        self._broadcaster.subscribe(viewer, stage, msgspec.json.encode(session_view))

    def unsubscribe(self, viewer: Subscriber) -> None:
        """Stop sending patches to `viewer`."""
        self._broadcaster.unsubscribe(viewer)

    def publish_snapshots(self) -> None:
        """Send every viewer a new snapshot in place of the pending changes."""
        self._session.stage.card_index.drain_changes()
        if self.has_viewers:
            stage, session_view = self._build_view()
            self._broadcaster.resend_snapshots(stage, msgspec.json.encode(session_view))
        self.publish_changes()

    def schedule_publish(self) -> None:
        """Publish after a short delay, together with the changes made until then."""
        if not self._batch_timer:
            self._batch_timer = asyncio.get_running_loop().call_later(_BATCH_DELAY_SECONDS, self.publish_changes)

    def publish_changes(self) -> None:
        """Send the pending changes now, as one patch."""
        if self._batch_timer:
            self._batch_timer.cancel()
            self._batch_timer = None
        # Drain while loading too, so that the work does not accumulate into one long step of the event loop.
        changes = self._session.stage.card_index.drain_changes()
        if self.has_viewers:
            stage, session_view = self._build_view()
            session_json = self._throttle.encode_if_due(session_view)
            self._broadcaster.broadcast_changes(
                stage, CardChanges() if self._session.is_loading else changes, session_json
            )
            if session_json is None and not self._throttle_timer:
                loop = asyncio.get_running_loop()
                self._throttle_timer = loop.call_later(_THROTTLE_INTERVAL_SECONDS, self._publish_deferred_fields)
        self._on_publish()

    def _publish_deferred_fields(self) -> None:
        self._throttle_timer = None
        self.publish_changes()

    def _build_view(self) -> tuple[Stage, dict[str, object]]:
        """Return the stage that viewers see, which is empty while loading, and its session view."""
        session = self._session
        stage = Stage(session.stage.queries.roster) if session.is_loading else session.stage
        return stage, {**stage.session(), **session.source_state}


class _SessionThrottle:
    """Limits how often a large session view is sent when only its deferrable fields change."""

    def __init__(self) -> None:
        self._urgent_fields: dict[str, object] | None = None  # of the last view sent; None if that view was small
        self._sent_at = 0.0

    def encode_if_due(self, session_view: Mapping[str, object]) -> bytes | None:
        """Return `session_view` as JSON, or None if it is to be deferred."""
        is_throttled = self._urgent_fields and time.monotonic() < self._sent_at + _THROTTLE_INTERVAL_SECONDS
        if is_throttled and _select_urgent_fields(session_view) == self._urgent_fields:
            return None
        encoded = msgspec.json.encode(session_view)
        self._urgent_fields = _select_urgent_fields(session_view) if len(encoded) > _MAX_UNTHROTTLED_BYTES else None
        self._sent_at = time.monotonic()
        return encoded


def _select_urgent_fields(session_view: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in session_view.items() if name not in _DEFERRABLE_FIELDS}
