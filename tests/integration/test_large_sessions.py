"""Sessions with very many runs, requests or members."""

import gc
import tracemalloc

import pytest

from avatar_bridge.engine.views import card_index
from avatar_bridge.engine.views.cards import build_card
from tests.support.builders import (
    encode_log,
    encode_recent_events,
    make_file_write,
    make_permission_request,
    make_run,
    make_team_file,
    make_tool_started,
    make_turn_start,
)
from tests.support.engine import PatchChecker, build_stage, decode_events


def test_thousands_of_requests_and_writes_lose_no_need_or_collision():
    requests = [make_permission_request("a", str(index), "ls") for index in range(2100)]
    writes = [event for index in range(2100) for event in make_file_write("a", f"{index}.py")]
    session = build_stage(*make_run("a"), *make_run("b"), *writes, *make_file_write("b", "0.py"), *requests).session()
    assert (len(session["needs"]), [collision["subject"] for collision in session["collisions"]]) == (2100, ["0.py"])


def test_event_of_one_concurrent_run_builds_only_its_card(monkeypatch):
    stage = build_stage(*(event for index in range(50) for event in make_run(str(index), "aouda")))
    checker = PatchChecker(stage)
    built_ids = []

    def build_and_record_card(*arguments):
        card = build_card(*arguments)
        built_ids.append(card["toolCallId"])
        return card

    checker.apply_changes()
    monkeypatch.setattr(card_index, "build_card", build_and_record_card)
    stage.apply(decode_events(encode_log([make_tool_started("7", "t", "view")], first_index=100)))
    checker.apply_changes()
    assert built_ids == ["7", "7"]  # once for each policy
    checker.assert_matches(stage)


def test_session_view_of_a_large_team_is_throttled_but_a_request_is_not(environment):
    environment.team_file.write_text(make_team_file(*(f"Member {index} | Role {index}" for index in range(300))))
    server = environment.start_server("serve")
    server.feed(encode_recent_events(*make_run("a", "member-1")))
    client, has_session_flags = server.connect_client().wait_until_shown(("Member 1", "working")), []
    client.apply_message = lambda text, take=client.apply_message: (
        has_session_flags.append('"session":' in text),
        take(text),
    )
    for number in range(1, 31):
        server.feed(encode_recent_events(make_tool_started("a", str(number), "view")))
        client.wait_until(lambda number=number: client.cards[0]["toolCalls"] == number)
    assert has_session_flags.count(False) > 15
    client.wait_until(lambda: client.session["totals"]["toolCalls"] == 31)
    server.feed(encode_recent_events(make_permission_request("a", "r", "ls")))
    assert client.wait_until_shown(("Member 1", "waiting")).session["needs"]


@pytest.mark.soak
def test_memory_does_not_grow_with_calls_spawns_or_ids():
    def apply_batch(start):
        events = [
            event
            for index in range(start, start + 5000)
            for event in (
                make_tool_started("a", f"t{index}", "edit", path=f"f{index}"),
                make_run(f"s{index}", "x")[0],
                make_permission_request(f"u{index}", f"r{index}", "ls"),
                make_turn_start(f"u{index}"),
            )
        ]
        stage.apply(decode_events(encode_log(events, first_index=4 * start)))
        stage.card_index.drain_changes()

    stage = build_stage(*make_run("a", "aouda"))
    tracemalloc.start()
    try:
        sizes = []
        for number in range(1, 4):
            apply_batch(5000 * number)
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[2] < sizes[1] + 100_000
