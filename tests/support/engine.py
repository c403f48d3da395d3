"""Helpers that run events through the engine, with no process and no socket."""

from itertools import zip_longest

import msgspec

from avatar_bridge import Decoder, Stage
from avatar_bridge.hub.patches import PatchBuilder
from avatar_bridge.squad.reader import TeamReader
from tests.support.builders import encode_log
from tests.support.environment import REPOSITORY
from tests.support.socket_client import ClientState

SAMPLE_ROSTER = TeamReader().read_directory(REPOSITORY / "squad")
POLICIES = ("identity", "instance")


def decode_events(content):
    """Return the events in the JSON Lines `content`, without logging warnings."""
    decoder = Decoder(quiet=True)
    return decoder.feed(content) + decoder.finish()


def build_stage(*events, roster=SAMPLE_ROSTER):
    """Return a `Stage` that has applied `events`."""
    stage = Stage(roster)
    stage.apply(decode_events(encode_log(list(events))))
    return stage


class PatchChecker:
    """One client for each card policy, which learns the state of `stage` only from patches."""

    def __init__(self, stage):
        self.stage = stage
        self._patch_builders = {policy: PatchBuilder(policy) for policy in POLICIES}
        self.clients = {policy: ClientState() for policy in POLICIES}
        for policy, patch_builder in self._patch_builders.items():
            self.clients[policy].apply_message(patch_builder.build_snapshot())

    def apply_changes(self):
        """Drain the stage's changes, and apply them to each client as a patch."""
        changes, session = self.stage.card_index.drain_changes(), msgspec.json.encode(self.stage.session())
        for policy, patch_builder in self._patch_builders.items():
            if patch := patch_builder.build_patch(self.stage, changes, session):
                self.clients[policy].apply_message(patch)

    def assert_matches(self, stage):
        """Assert that each client has the cards and the session of `stage`."""
        for policy, client in self.clients.items():
            assert client.cards == stage.cards(policy), _diff_cards(client.cards, stage.cards(policy))
            assert client.session == stage.session()


def _diff_cards(cards, expected_cards):
    return [
        set(card.items()) ^ set(expected.items()) for card, expected in zip_longest(cards, expected_cards, fillvalue={})
    ]
