"""Versions of Copilot differ in what their totals keep. Most logs have three turns, with one run in each.

Call n has 2**n input tokens and 50 output tokens: 961 in all, of which the runs have 296. The second turn is rewound,
or a fork or a crash follows it.
"""

import pytest

from avatar_bridge.storage.history.history_queries import HistoryFilter
from tests.support.builders import make_event, make_prompt, make_session_start, make_shutdown
from tests.support.environment import read_recording
from tests.support.history import make_logged_call, query_checked_total, save_log


def index_recordings(environment, **recordings_by_session):
    """Write each recording as a session's log. Return the history's total tokens, and whether that is partial."""
    for session, name in recordings_by_session.items():
        environment.write_log(read_recording(name, "versions"), session)
    result = environment.run_json("history", "--all")
    [run_agent] = [agent for agent in result["agents"] if agent["runs"]]
    assert (run_agent["runs"], run_agent["outcomes"]["done"], run_agent["tokens"]) == (3, 3, 296)
    return result["total"]["tokens"], result["total"]["partial"]


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("1.0.48", (961, False)),
        ("1.0.70", (961, False)),
        ("1.0.92", (716, True)),  # its total omits the main agent's 245
    ],
)
def test_rewound_usage_counts_once_or_total_is_partial(environment, version, expected):
    environment.write_log(read_recording(f"{version}-before", "versions"))
    environment.run_command("history")
    assert index_recordings(environment, session=f"{version}-rewound") == expected
    environment.run_command("history", "--import")
    assert index_recordings(environment) == expected


@pytest.mark.parametrize(("version", "is_partial"), [("1.0.48", False), ("1.0.70", False), ("1.0.92", True)])
def test_unseen_rewind_is_partial_unless_the_total_keeps_its_usage(environment, version, is_partial):
    environment.write_log(read_recording(f"{version}-rewound", "versions"))
    total = environment.run_json("history", "--all")["total"]
    assert (total["tokens"] < 961, total["partial"]) == (is_partial, is_partial)


REWIND = make_event("session.info", infoType="rewind")
KEPT_TURN = {0: [make_session_start(), make_prompt(None, "One."), make_logged_call(None, 1000)]}
REWOUND_TURN = {1: [make_prompt(None, "Two."), make_logged_call(None, 200)]}
FORK = [make_event("session.info", infoType="fork", message="Forked from x")]
OLD_TURN = {
    0: [
        make_session_start(version="1.0.70"),
        make_prompt(None, "One."),
        make_shutdown(1000),
        make_event("session.resume"),
    ]
}


@pytest.mark.parametrize(
    ("log_states", "expected"),
    [
        pytest.param([KEPT_TURN | {2: [REWIND]}], (1000, True), id="unseen"),
        pytest.param([KEPT_TURN, KEPT_TURN | {2: [REWIND, make_shutdown(1000)]}], (1000, True), id="read too early"),
        pytest.param([KEPT_TURN | REWOUND_TURN, *[KEPT_TURN | {2: [REWIND]}] * 2], (1200, False), id="seen"),
        pytest.param(
            [KEPT_TURN | REWOUND_TURN, KEPT_TURN | {2: [REWIND], 4: [REWIND]}], (1200, True), id="one of two seen"
        ),
        pytest.param([KEPT_TURN | {2: [REWIND], 3: FORK}], (1000, False), id="copied by a fork"),
        pytest.param([OLD_TURN | {2: [REWIND]}], (1000, True), id="not stated yet"),
        pytest.param([OLD_TURN | {2: [REWIND, make_shutdown(1200)]}], (1200, False), id="stated later"),
    ],
)
def test_rewind_is_partial_unless_its_usage_is_known(db, log_states, expected):
    for events_by_minute in log_states:
        save_log(db, events_by_minute)
    total = query_checked_total(db, HistoryFilter())
    assert (total["tokens"], total["partial"]) == expected


def test_a_fork_that_counts_from_zero_adds_its_own_total(environment):
    assert index_recordings(environment, parent="1.0.92-parent", fork="1.0.92-fork") == (961, False)


def test_total_that_omits_usage_before_crash_is_partial(environment):
    assert index_recordings(environment, session="1.0.70-crash") == (598, True)


def test_a_run_whose_end_is_logged_after_the_last_total_adds_nothing_to_it(environment):
    environment.write_log(read_recording("1.0.81-late-end", "versions"))
    assert environment.run_json("history", "--all")["total"]["tokens"] == 10_500
