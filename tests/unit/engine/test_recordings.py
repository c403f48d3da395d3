"""Invariants on the recordings of real Copilot CLI sessions."""

import pytest

from avatar_bridge import Decoder, Stage
from tests.support.engine import SAMPLE_ROSTER, PatchChecker, decode_events
from tests.support.environment import RECORDINGS, get_recording_name, read_recording


@pytest.mark.parametrize(
    "name",
    [
        # The cost is quadratic in the number of lines, and the fleet recordings are by far the longest.
        pytest.param(name, marks=pytest.mark.soak if "fleet" in name else ())
        for name in map(get_recording_name, RECORDINGS)
    ],
)
def test_patches_match_a_replay_and_names_are_stable_at_every_line(name):
    decoder, checker, applied_events, names = Decoder(), PatchChecker(Stage(SAMPLE_ROSTER)), [], {}
    for line in read_recording(name).splitlines(keepends=True):
        if not (events := decoder.feed(line)):
            continue
        checker.stage.apply(events)
        checker.apply_changes()
        replayed_stage = Stage(SAMPLE_ROSTER)
        replayed_stage.apply(applied_events := applied_events + events)
        checker.assert_matches(replayed_stage)
        for card in checker.clients["instance"].cards:
            assert names.setdefault(card["instanceId"], card["displayName"]) == card["displayName"]
    assert names
    assert not decoder.malformed_line_count


@pytest.mark.parametrize("scenario", ["failure", "fanout", "fleet", "followup", "hints", "nested", "twins"])
def test_live_events_and_log_give_the_same_cards(scenario):
    live_stage, log_stage = Stage(SAMPLE_ROSTER), Stage(SAMPLE_ROSTER)
    live_stage.apply(decode_events(read_recording(f"1.0.102/{scenario}.live")))
    log_stage.apply(decode_events(read_recording(f"1.0.102/{scenario}.log")))
    assert live_stage.cards("instance") == log_stage.cards("instance") != []
