"""The history is complete, and counts all usage exactly once."""

import csv
import gzip
import io
import itertools
import json
import os
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.builders import (
    encode_log,
    encode_recent_events,
    make_call_usage,
    make_event,
    make_file_write,
    make_metrics,
    make_pause,
    make_prompt,
    make_reply,
    make_run,
    make_run_completed,
    make_session_start,
    make_shutdown,
)
from tests.support.engine import build_stage, decode_events
from tests.support.environment import FIXTURES, RECORDINGS, get_recording_name, read_recording
from tests.support.history import make_logged_call, serve_events

DAY_SECONDS = 86400


def make_statement(premium=0, **by_model):
    metrics = {
        model: {"usage": {"inputTokens": tokens}, "totalNanoAiu": tokens * 1e6} for model, tokens in by_model.items()
    }
    return make_event("session.shutdown", modelMetrics=metrics, totalPremiumRequests=premium)


def make_model_reply(run_id, model):
    return make_event("assistant.message", run_id, content="Ok.", model=model)


def list_entries(stage):
    return [
        entry
        for record in stage.queries.build_session_records("x")
        for agent_record in record.agent_records
        for entry in agent_record.entries
    ]


@pytest.mark.parametrize("path", [*RECORDINGS, *sorted(FIXTURES.glob("resumes/*"))], ids=get_recording_name)
def test_entries_of_each_recording_add_up_to_session_totals(path):
    stage = build_stage()
    stage.apply(decode_events(gzip.decompress(path.read_bytes())))
    entries, totals = list_entries(stage), stage.session()["totals"]
    assert sum(entry.tokens for entry in entries) == (totals["tokens"] or 0)
    assert sum(entry.run_count for entry in entries) == totals["runs"]


RUN_IDS = st.sampled_from(["a", "b"])
RUN_IDS_OR_MAIN, MODELS, TOKEN_COUNTS = st.none() | RUN_IDS, st.sampled_from(["m", "n"]), st.integers(100, 9999)
STEPS = st.one_of(
    st.builds(make_run, RUN_IDS),
    st.builds(lambda run_id, model: [make_model_reply(run_id, model)], RUN_IDS_OR_MAIN, MODELS),
    st.builds(lambda run_id, tokens: [make_logged_call(run_id, tokens, tokens / 7)], RUN_IDS_OR_MAIN, TOKEN_COUNTS),
    st.builds(lambda run_id, tokens: [make_run_completed(run_id, totalTokens=tokens)], RUN_IDS, TOKEN_COUNTS),
    st.builds(lambda by_model: [make_statement(**by_model)], st.dictionaries(MODELS, TOKEN_COUNTS)),
    st.builds(lambda credits: [make_event("session.usage_checkpoint", totalNanoAiu=credits * 1e6)], TOKEN_COUNTS),
    st.sampled_from(
        [
            [make_prompt(None, "Go.")],
            [make_pause(DAY_SECONDS / 2)],
            [make_event("session.resume")],
            [make_session_start(session="next")],
        ]
    ),
    st.just([make_event("session.info", infoType="fork", message="Forked from x")]),
)


@given(st.sampled_from(["1.0.10", "1.0.78", "1.0.102"]), st.lists(STEPS, max_size=25))
def test_usage_of_any_event_sequence_is_fully_allocated_and_never_negative(version, steps):
    stage = build_stage(make_session_start(version=version), *itertools.chain(*steps))
    entries, totals = list_entries(stage), stage.session()["totals"]
    assert all(min(entry.run_count, entry.tokens, entry.nano_credits, entry.milli_premium) >= 0 for entry in entries)
    assert sum(entry.tokens for entry in entries) == (totals["tokens"] or 0)
    assert sum(entry.nano_credits for entry in entries) / 1e9 == pytest.approx(totals["credits"] or 0, abs=1e-6)


def test_history_includes_main_agent_and_every_grouping_adds_up(environment, query_groups):
    log = environment.write_recording("1.0.102/fanout.log")
    assert query_groups("agent") == {
        "Squad": 4200,
        "Aouda": 3150,
        "Ned Land": 3150,
        "Phileas Fogg": 2100,
        "Scribe": 2100,
    }
    assert query_groups("model") == {"gpt-4.1": environment.run_json("cards", log)["session"]["totals"]["tokens"]}
    assert query_groups("project") == {str(environment.project): 14_700}
    assert (
        "Squad (main agent)" in (table := environment.run_command("history").stdout)
        and "14,700" in table.splitlines()[-1]
    )


def test_each_call_is_grouped_by_its_model_and_local_day(environment, query_groups):
    first = make_logged_call(None, 1000, 1, cost=3, initiator="user")
    later = [
        make_pause(16 * 3600),
        make_logged_call("a", 400, 2, model="small", cost=1, initiator="sub-agent"),
        make_logged_call(None, 100, cost=3),
    ]
    environment.write_log(
        encode_log(
            [
                make_session_start(environment.project),
                first,
                *make_run("a", "aouda"),
                make_logged_call("a", 200, 4, model="small"),
                *later,
            ]
        )
    )
    assert query_groups("model", measure="credits") == {"small": 6, "model-a": 1}
    assert query_groups("model", measure="premiumRequests") == {"small": None, "model-a": 3}
    if os.name != "nt":
        environment.env["TZ"] = "UTC"
        assert query_groups("day") == {"2026-12-01": 1200, "2026-12-02": 500}
        environment.env["TZ"] = "WEST+05:45"
        assert query_groups("day") == {"2026-12-01": 1700}


@pytest.mark.parametrize(
    ("version", "last_statement"), [("1.0.10", {"big": 500}), ("1.0.78", {"big": 1100, "small": 400})]
)
def test_old_log_allocates_each_delta_to_day_of_its_replies(environment, query_groups, version, last_statement):
    first_day = [
        make_model_reply(None, "big"),
        *make_run("a", "aouda"),
        make_model_reply("a", "small"),
        make_run_completed("a", totalTokens=400),
    ]
    resumed = [
        make_pause(DAY_SECONDS),
        make_event("session.resume"),
        make_prompt(None, "More."),
        make_model_reply(None, "big"),
    ]
    events = [
        make_session_start(environment.project, version=version),
        *first_day,
        make_pause(DAY_SECONDS),
        make_statement(1, big=600, small=400),
        *resumed,
    ]
    environment.write_log(encode_log([*events, make_pause(DAY_SECONDS), make_statement(2, **last_statement)]))
    assert query_groups("model") == {"big": 1100, "small": 400}
    assert list(query_groups("day").values()) == [1000, 500] and list(query_groups("day"))[1] in (
        "2026-12-03",
        "2026-12-02",
    )
    assert query_groups("agent") == {"Copilot": 1100, "Aouda": 400, "Not attributed": None}
    assert query_groups("model", measure="credits") == {"big": 1.1, "small": 0.4}


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0), (2, 0, 3, 1)])
@pytest.mark.parametrize(("version", "credits"), [("1.0.75", 524.287), ("1.0.102", 1048.575)])
def test_forks_count_each_call_once_in_session_that_made_it(environment, query_groups, version, credits, order):
    # Call n of these sessions has 2**n input tokens and 50 output tokens. The last session of 1.0.102 also compacts.
    logs = {number: read_recording(f"{version}-{number}", "forks") for number in order}
    for number, content in logs.items():
        log = environment.write_log(content, str(number))
        os.utime(log, (modified_at := 1e9 + order.index(number), modified_at))
    assert list(query_groups("session", "--all").values()) == [8579, 262, 57_494, 458_902]
    assert list(query_groups("session", "--all", measure="runs").values()) == [4, 1, 1, 1]
    assert environment.run_json("history", "--all", "--import")["total"]["credits"] == pytest.approx(credits)
    lines = {line for content in logs.values() for line in content.splitlines()}
    calls = {event["data"]["toolCallId"] for event in map(json.loads, lines) if event["type"] == "tool.execution_start"}
    assert sum(agent["toolCalls"] for agent in environment.run_json("history", "--all")["agents"]) == len(calls)


def test_copy_with_new_session_id_counts_only_its_additional_usage(environment, query_groups):
    shared = [
        make_prompt(None, "Go."),
        make_logged_call(None, 1000),
        *make_run("a", "aouda"),
        make_logged_call("a", 500),
        make_run_completed("a"),
    ]
    environment.write_log(encode_log([make_session_start(environment.project, "parent"), *shared]), "parent")
    environment.write_log(
        encode_log(
            [
                make_session_start(environment.project, "fork"),
                *shared,
                make_prompt(None, "More."),
                make_logged_call(None, 200),
            ]
        ),
        "fork",
    )
    assert query_groups("agent") == {"Copilot": 1200, "Aouda": 500}


def test_rewound_usage_is_kept_and_marked(environment, query_groups):
    kept = encode_recent_events(
        make_session_start(environment.project), make_prompt(None, "One."), make_logged_call(None, 1000), seconds_ago=90
    )
    environment.write_log(
        kept
        + encode_recent_events(
            make_prompt(None, "Two."),
            make_logged_call(None, 200),
            *make_run("a", "aouda"),
            make_logged_call("a", 500),
            seconds_ago=60,
        )
    )
    assert query_groups("agent") == {"Copilot": 1200, "Aouda": 500}
    environment.write_log(kept)
    assert [(run["rewound"], run["status"]) for run in environment.run_json("history", "Aouda")["runs"]] == [
        (True, "interrupted")
    ]
    environment.write_log(
        kept + encode_recent_events(make_prompt(None, "Three."), make_logged_call(None, 300), make_shutdown(1300))
    )
    assert query_groups("agent") == {"Copilot": 1500, "Aouda": 500}
    assert "interrupted, rewound" in environment.run_command("history", "Aouda").stdout


def test_only_logs_with_changed_signature_are_read(environment, query_groups):
    log = environment.write_log(
        encode_recent_events(make_session_start(environment.project), make_logged_call(None, 1000))
    )
    assert query_groups("agent") == {"Copilot": 1000}
    before, status = log.read_bytes(), log.stat()
    log.write_bytes(before.replace(b"900", b"800"))
    os.utime(log, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert query_groups("agent") == {"Copilot": 1000}
    log.write_bytes(before + encode_recent_events(make_logged_call(None, 200)))
    assert query_groups("agent") == {"Copilot": 1200}


def test_usage_from_live_events_is_kept_when_log_lacks_it(environment, query_groups):
    start = encode_recent_events(
        make_session_start(environment.project, version="1.0.78"),
        make_prompt(None, "Go."),
        *make_run("a", "aouda"),
        seconds_ago=9,
    )
    end = encode_recent_events(
        make_reply("a", "Ok."),
        make_run_completed("a", totalTokens=500),
        make_reply(None, "Ok."),
        make_shutdown(1500, 5),
    )
    live_call = encode_recent_events(make_event("assistant.usage", "a", **make_call_usage(500, 2)), seconds_ago=8)
    serve_events(environment, start + live_call + end)
    environment.write_log(start + end)
    assert query_groups("agent", measure="credits") == {"Copilot": 3, "Aouda": 2}


@pytest.fixture
def shop_log(environment):
    events = [
        make_prompt(None, "Ship the café"),
        *make_run("a", "aouda", "=Add the Coupon; @field"),
        *make_run("b", "ned-land", "Tax"),
    ]
    edits = [
        *make_file_write("a", f"{environment.project}/src/cart.js"),
        *make_file_write("b", "src/big-cart.js"),
        *make_file_write(None, "README.md"),
    ]
    return environment.write_log(
        encode_recent_events(
            make_session_start(environment.project, "shop"),
            *events,
            *edits,
            make_logged_call("a", 500, 1),
            make_logged_call(None, 100),
        ),
        "shop",
    )


@pytest.mark.parametrize(
    ("options", "expected_names"),
    [
        (["--file", "src/cart.js"], ["Aouda"]),
        (["--file", "cart.js"], ["Aouda"]),
        (["--file", "./src"], ["Aouda", "Ned Land"]),
        (["--file", "README.md"], ["Copilot"]),
        (["--file", "art.js"], []),
        (["--search", "COUPON add"], ["Aouda"]),
        (["--search", "coupon cart.js"], ["Aouda"]),
        (["--file", "."], ["Aouda", "Copilot", "Ned Land"]),
        (["--search", "CAFÉ"], ["Copilot"]),
        (["--search", "%"], []),
        (["copilot"], ["Copilot"]),
    ],
)
def test_file_and_search_filters_return_agent_and_session(environment, shop_log, options, expected_names):
    runs = environment.run_json("history", *options, "--by", "day")["runs"]
    assert sorted((run["displayName"], run["sessionId"]) for run in runs) == [(name, "shop") for name in expected_names]


def test_deleting_log_erases_its_text_and_keeps_its_usage(environment, shop_log, query_groups):
    before = query_groups("agent")
    assert b"Coupon" in environment.store_path.read_bytes()
    shop_log.unlink()
    assert query_groups("agent") == before
    assert not [
        text for text in ("Coupon", "cart.js", "Ship the") if text.encode() in environment.store_path.read_bytes()
    ]


def test_csv_has_plain_numbers_and_no_formula(environment, shop_log):
    def export_rows(*options):
        text = environment.run_command("history", "--csv", *options).stdout
        assert text.startswith("\ufeff")
        return list(csv.DictReader(io.StringIO(text[1:])))

    assert export_rows("--search", "coupon")[0]["task"] == "'=Add the Coupon;' @field"
    assert Counter(row["tokens"] for row in export_rows()) == {"500": 1, "": 1, "100": 1}
    assert [(row["session"], row["credits"], row["title"]) for row in export_rows("--by", "session")] == [
        ("shop", "1", "Ship the café")
    ]


def test_a_stopped_run_is_stopped_in_the_table_and_cancelled_in_json(environment):
    environment.write_log(
        encode_recent_events(
            make_session_start(environment.project),
            *make_run("a", "aouda"),
            make_run_completed("a", cancelled=True, durationMs=1),
        )
    )
    assert "1 stopped" in environment.run_command("history").stdout
    assert environment.run_json("history")["agents"][0]["outcomes"]["cancelled"] == 1


def test_live_fork_does_not_count_parents_usage_again(environment, query_groups):
    work = [
        make_prompt(None, "Go."),
        *make_run("a", "aouda"),
        make_reply("a", "Ok."),
        make_run_completed("a", totalTokens=500),
        make_reply(None, "Ok."),
    ]
    copied = encode_recent_events(*work, seconds_ago=60)
    calls = encode_recent_events(make_logged_call("a", 500), make_logged_call(None, 1000), seconds_ago=60)
    environment.write_log(
        encode_recent_events(make_session_start(environment.project, "parent"), seconds_ago=90) + copied + calls,
        "parent",
    )
    assert query_groups("session") == {"parent": 1500}
    marker = encode_recent_events(
        make_event("session.info", infoType="fork", message="Forked from x"),
        make_event("bridge.check", usage=make_metrics(1500)),
    )
    serve_events(
        environment,
        encode_recent_events(make_session_start(environment.project, "fork"), seconds_ago=1) + copied + marker,
    )
    assert query_groups("session") == {"parent": 1500}


@pytest.mark.parametrize("version", ["1.0.78", "1.0.92"])
def test_rewind_loses_no_usage_when_version_then_counts_from_zero(environment, query_groups, version):
    def encode_turn(number, ago):
        live_call = make_event("assistant.usage", **make_call_usage(1000 * number, number))
        return [
            encode_recent_events(event, seconds_ago=ago)
            for event in (make_prompt(None, f"Turn {number}"), live_call, make_reply(None, "Ok."))
        ]

    start = encode_recent_events(make_session_start(environment.project, version=version), seconds_ago=99)
    one, two, three = (encode_turn(number, 50 - number) for number in (1, 2, 3))
    serve_events(environment, b"".join([start, *one, *two]))
    rewound = encode_recent_events(make_event("session.info", infoType="rewind"), seconds_ago=47.5)
    environment.write_log(
        b"".join([start, one[0], one[2], rewound, three[0], three[2], encode_recent_events(make_shutdown(3000, 3))])
    )
    assert (query_groups("agent"), query_groups("agent", measure="credits")) == ({"Copilot": 6000}, {"Copilot": 6})


def test_deleting_a_copy_of_a_log_erases_nothing(environment, shop_log):
    environment.run_command("history")
    copy = environment.write_log(shop_log.read_bytes(), "backup")
    environment.run_command("history")
    copy.unlink()
    assert len(environment.run_json("history", "--search", "coupon")["runs"]) == 1


def test_existing_file_does_not_match_same_name_in_other_directory(environment):
    edits = [
        *make_file_write("a", "src/depth.py"),
        *make_file_write("b", "old/src/depth.py"),
        *make_file_write("c", "/trees/topic/src/depth.py"),
    ]
    environment.write_log(
        encode_recent_events(
            make_session_start(environment.project),
            *make_run("a", "aouda"),
            *make_run("b", "scribe"),
            *make_run("c", "ned-land"),
            *edits,
        )
    )
    assert {run["displayName"] for run in environment.run_json("history", "--file", "src/depth.py")["runs"]} == {
        "Aouda",
        "Ned Land",
    }
