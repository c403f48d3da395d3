"""The warnings that the page shows above a session's cards."""

import logging
from collections.abc import Callable
from typing import Literal

from avatar_bridge.common.text import replace_control_characters

logger = logging.getLogger(__name__)

NoticeTopic = Literal["source", "directory", "team", "store", "config"]

_MAX_NOTICES_PER_TOPIC = 5


class Notices:
    """The notices of one session, by topic. `on_change` receives all of them whenever those of a topic change."""

    def __init__(self, on_change: Callable[[list[str]], None]) -> None:
        self._on_change = on_change
        self._notices_by_topic: dict[NoticeTopic, list[str]] = {}

    def set_topic(self, topic: NoticeTopic, notices: list[str]) -> None:
        """Replace the notices of `topic` with `notices`, and log the new ones."""
        if (excess_count := len(notices) - _MAX_NOTICES_PER_TOPIC) > 0:
            notices = [*notices[:_MAX_NOTICES_PER_TOPIC], f"and {excess_count} more like these"]
        if notices == self._notices_by_topic.get(topic, []):
            return
        previous_notices = self._list_unique_notices()
        self._notices_by_topic[topic] = notices
        current_notices = self._list_unique_notices()
        for notice in current_notices:
            if notice not in previous_notices:
                logger.warning("%s", notice)
        self._on_change(current_notices)

    def _list_unique_notices(self) -> list[str]:
        all_notices = [*notices for notices in self._notices_by_topic.values()]
        return list(dict.fromkeys(map(replace_control_characters, all_notices)))
