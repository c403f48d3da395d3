"""Attribution of usage to agents, hours and models."""

from collections import Counter

import pytest

from tests.support.builders import (
    make_call_usage,
    make_event,
    make_metrics,
    make_pause,
    make_prompt,
    make_reply,
    make_run,
    make_run_completed,
    make_session_start,
    make_shutdown,
)
from tests.support.engine import build_stage

OLD_SESSION_START, ONE_HOUR_PAUSE = [make_session_start(version="1.0.70"), make_prompt(None, "Dive.")], make_pause(3600)


def make_main_reply(model=None):
    return make_event("assistant.message", content="Ok.", model=model)


def make_checkpoint(credits):
    return make_event("session.usage_checkpoint", totalNanoAiu=credits * 1e9)


def get_totals(*events):
    return build_stage(*events).session()["totals"]


def list_entries(*events):
    [record] = build_stage(*events).queries.build_session_records("unnamed")
    return [entry for agent_record in record.agent_records for entry in agent_record.entries]


def sum_credits_by_hour_and_model(*events):
    sums = Counter()
    for entry in list_entries(*events):
        sums[int(entry.timestamp // 3600 % 24) - 9, entry.model] += entry.nano_credits / 1e9
    return +sums


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        (
            [make_main_reply("a"), make_checkpoint(1), ONE_HOUR_PAUSE, make_main_reply("b"), make_checkpoint(10)],
            {(0, "a"): 1, (1, "b"): 9},
        ),
        ([make_main_reply("a"), ONE_HOUR_PAUSE, make_main_reply("a"), make_checkpoint(10)], {(0, "a"): 5, (1, "a"): 5}),
        (
            [make_main_reply(), ONE_HOUR_PAUSE, make_main_reply(), make_shutdown(1000, 10)],
            {(0, "model-a"): 5, (1, "model-a"): 5},
        ),
        (
            [make_main_reply(), make_checkpoint(1), ONE_HOUR_PAUSE, make_main_reply(), make_shutdown(1000, 10)],
            {(0, "model-a"): 1, (1, "model-a"): 9},
        ),
        (
            [
                make_main_reply("a"),
                make_event(
                    "session.compaction_complete", compactionTokensUsed=make_call_usage(500, 2) | {"model": None}
                ),
            ],
            {(0, "a"): 2},
        ),
    ],
    ids=["checkpoints", "one for two replies", "statement names the model", "later statement names it", "compaction"],
)
def test_stated_credits_are_allocated_to_preceding_replies(events, expected):
    assert sum_credits_by_hour_and_model(*OLD_SESSION_START, *events) == expected


def test_premium_requests_come_from_user_calls_of_main_agent_until_statement():
    def make_live_call(run_id, initiator):
        return make_event("assistant.usage", run_id, **make_call_usage(500, 1), cost=1.5, initiator=initiator)

    scenario = [
        make_session_start(),
        *make_run("a", "aouda"),
        make_live_call(None, "user"),
        make_live_call(None, "agent"),
        make_live_call("a", "user"),
    ]
    assert sum(entry.milli_premium for entry in list_entries(*scenario)) == 1500
    assert (
        sum(entry.milli_premium for entry in list_entries(*scenario, make_shutdown(1500, 3, totalPremiumRequests=4)))
        == 4000
    )


@pytest.mark.parametrize(("version", "parent_tokens"), [("1.0.48", 1000), ("1.0.70", 700)])
def test_parent_tokens_include_children_from_1_0_70_on(version, parent_tokens):
    scenario = [
        *make_run("a"),
        *make_run("b", spawned_by="a"),
        make_run_completed("b", totalTokens=300),
        make_run_completed("a", totalTokens=1000),
    ]
    assert [
        card["tokens"] for card in build_stage(make_session_start(version=version), *scenario).cards("instance")
    ] == [
        parent_tokens,
        300,
    ]


def test_tokens_are_unattributed_while_run_usage_is_unknown():
    result = get_totals(*OLD_SESSION_START, *make_run("a"), make_reply("a", "Ok."), make_shutdown(1000))
    assert (result["main"]["tokens"], result["unattributed"]["tokens"]) == (None, 1000)


def test_credits_without_total_are_sum_over_models():
    assert (
        get_totals(
            *OLD_SESSION_START, make_event("session.shutdown", modelMetrics=make_metrics(1000, 3)["modelMetrics"])
        )["credits"]
        == 3
    )


@pytest.mark.parametrize(
    ("message", "total"), [("Forked from another", 1500), ("Forked this session into another", 1200)]
)
def test_only_fork_adds_statement_to_copied_usage(message, total):
    copied = [*make_run("a"), make_reply("a", "Ok."), make_run_completed("a", totalTokens=300)]
    assert (
        get_totals(
            *OLD_SESSION_START,
            *copied,
            make_event("session.info", infoType="fork", message=message),
            make_shutdown(1200),
        )["tokens"]
        == total
    )


def test_sessions_with_identical_start_share_no_turn_key():
    first, second = (
        set(build_stage(make_session_start(session=name)).queries.build_session_records("")[0].start_times_by_turn_key)
        for name in "ab"
    )
    assert first and first.isdisjoint(second)


def get_credits_by_agent(*events):
    """Return the credits of each run, the main agent and unattributed usage, after checking that all views agree."""
    stage = build_stage(*events)
    session_totals, costs = stage.session()["totals"], stage.queries.compute_costs(stage.queries.build_overview())
    credits = [
        row["credits"] or 0
        for row in (*stage.cards("instance"), session_totals["main"], session_totals["unattributed"])
    ]
    [record] = stage.queries.build_session_records("unnamed")
    assert [
        sum(entry.nano_credits for entry in agent_record.entries) / 1e9 for agent_record in record.agent_records
    ] == credits
    assert [amount.credits for amount in (*costs.runs.values(), costs.main, costs.unattributed)] == credits
    assert sum(credits) == session_totals["credits"]
    return credits


def build_metrics(main_credits, run_credits):
    agent_metrics = {"main": make_metrics(1000, main_credits), "instance-a": make_metrics(2000, run_credits)}
    return make_metrics(3000, main_credits + run_credits) | {"agentMetrics": agent_metrics}


def build_shutdown(main_credits, run_credits):
    return make_event("session.shutdown", **build_metrics(main_credits, run_credits))


COMPACTION = make_event("session.compaction_complete", "a", compactionTokensUsed=make_call_usage(9000, 40))
RESUME, REWIND = make_event("session.resume"), make_event("session.info", infoType="rewind")
FORK = make_event("session.info", infoType="fork", message="Forked from x")


@pytest.mark.parametrize(
    "statements",
    [
        pytest.param([], id="none"),
        pytest.param([build_shutdown(41, 2)], id="shutdown"),
        pytest.param([make_event("bridge.check", usage=build_metrics(41, 2))] * 2, id="live checks"),
        pytest.param(
            [make_event("session.usage_checkpoint", accountingSnapshot=build_metrics(41, 2))], id="checkpoint"
        ),
        pytest.param([build_shutdown(41, 2), RESUME, build_shutdown(41, 2)], id="resume"),
        pytest.param([REWIND, build_shutdown(41, 2)], id="rewind"),
        pytest.param([FORK, RESUME, build_shutdown(41, 2)], id="fork"),
        pytest.param([build_shutdown(1, 42)], id="already booked to the run"),
    ],
)
def test_compaction_of_a_run_is_billed_to_that_run(statements):
    calls = [
        make_event("session.usage_record", run_id, usage=make_call_usage(1000 * call_number, call_number))
        for run_id, call_number in ((None, 1), ("a", 2))
    ]
    scenario = [
        make_session_start(),
        make_prompt(None, "Go."),
        *make_run("a"),
        *calls,
        COMPACTION,
        make_run_completed("a"),
    ]
    assert get_credits_by_agent(*scenario, *statements) == [42, 1, 0]


@pytest.mark.parametrize("reset", [RESUME, REWIND, FORK], ids=["crash", "rewind", "fork"])
def test_compaction_that_later_statements_omit_stays_with_its_run(reset):
    scenario = [
        make_session_start(version="1.0.92"),
        make_prompt(None, "Go."),
        *make_run("a"),
        COMPACTION,
        reset,
        build_shutdown(50, 2),
    ]
    assert get_credits_by_agent(*scenario) == [42, 50, 0]


def test_usage_stated_before_the_first_run_belongs_to_the_main_agent():
    scenario = [
        *OLD_SESSION_START,
        make_shutdown(600_000, 150),
        RESUME,
        make_prompt(None, "More."),
        *make_run("a"),
        make_reply("a", "On it."),
    ]
    assert get_totals(*scenario)["main"] == {"tokens": 600_000, "credits": 150}
    assert get_credits_by_agent(*scenario, make_shutdown(700_000, 170)) == [0, 150, 20]


def test_usage_stated_while_no_run_answered_belongs_to_the_main_agent():
    first_turn = [
        *OLD_SESSION_START,
        make_main_reply("a"),
        *make_run("a"),
        make_reply("a", "Ok."),
        make_run_completed("a", totalTokens=300),
        make_checkpoint(20),
    ]
    scenario = [*first_turn, ONE_HOUR_PAUSE, make_prompt(None, "More."), make_main_reply("a"), make_checkpoint(25)]
    assert get_credits_by_agent(*scenario) == [0, 5, 20]
    main_entries = build_stage(*scenario).queries.build_session_records("unnamed")[0].agent_records[1].entries
    assert [entry.timestamp // 3600 % 24 for entry in main_entries if entry.nano_credits] == [10]


def test_main_agent_keeps_tokens_when_usage_of_later_run_is_unknown():
    first_events = [
        *OLD_SESSION_START,
        *make_run("a"),
        make_reply("a", "Ok."),
        make_run_completed("a", totalTokens=300),
        make_shutdown(1000),
    ]
    assert get_totals(*first_events, RESUME, *make_run("b"), make_reply("b", "Ok."))["main"]["tokens"] == 700


@pytest.mark.parametrize(
    ("stated_credits", "expected"), [([300, 120], 300), ([300, 120, 150], 330), ([300, 0, 50, 10, 20], 360)]
)
def test_decreasing_credit_statements_count_on_from_maximum(stated_credits, expected):
    scenario = [
        *OLD_SESSION_START,
        *(event for credits in stated_credits for event in (make_main_reply("a"), make_checkpoint(credits))),
    ]
    assert get_credits_by_agent(*scenario) == [expected, 0]
    assert get_totals(*scenario, make_shutdown(1000, stated_credits[-1]))["partial"]


def test_decreasing_token_and_premium_statements_lose_no_usage():
    statements = [make_shutdown(count * 1000, totalPremiumRequests=count) for count in (5, 1, 3)]
    scenario = [*OLD_SESSION_START, *(event for statement in statements for event in (RESUME, statement))]
    assert (get_totals(*scenario)["tokens"], get_totals(*scenario)["partial"]) == (7000, True)
    assert sum(entry.milli_premium for entry in list_entries(*scenario)) == 7000


def test_each_agent_keeps_credits_when_total_decreases():
    scenario = [
        make_session_start(version="1.0.92"),
        make_prompt(None, "Go."),
        *make_run("a"),
        build_shutdown(30, 20),
        RESUME,
    ]
    assert get_credits_by_agent(*scenario, build_shutdown(3, 2), RESUME, build_shutdown(4, 5)) == [23, 31, 0]
