"""Scenario helpers that the browser tests share."""

from hashlib import sha256

from tests.support.builders import (
    COORDINATOR,
    encode_recent_events,
    make_call_usage,
    make_event,
    make_reply,
    make_run,
    make_run_completed,
    make_session_start,
)

DAY_SECONDS = 86400


def register_url_code(extension, code):
    """Make `code` a valid unlock code for the page's URL, and wait until the sidecar has processed it."""
    code_event = make_event("bridge.code", digest=sha256(code.encode()).hexdigest(), typed=False)
    # The run's card shows that the sidecar has read the preceding event.
    extension.feed(encode_recent_events(code_event, *make_run(code, code)))
    extension.viewer.wait_until(lambda: f"instance-{code}" in extension.viewer.cards_by_id)


def write_past_sessions(environment):
    """Write the logs of three sessions, 1, 12 and 60 days old, each with one run that used credits."""
    failure = make_event("subagent.failed", "b", toolCallId="b")
    for session_id, age_days, events in (
        ("one", 1, [*_make_billed_run("a", "aouda", "Gauge", 5, "big"), make_run_completed("a")]),
        ("two", 12, [*_make_billed_run("b", "aouda", "Dial", 20, "small"), failure]),
        ("old", 60, [*_make_billed_run("c", "scribe", "Log", 1, "small"), make_run_completed("c")]),
    ):
        start = make_session_start(environment.project, session_id)
        environment.write_log(
            encode_recent_events(start, *COORDINATOR, *events, seconds_ago=age_days * DAY_SECONDS), session_id
        )


def _make_billed_run(call_id, name, task, credits, model):
    usage = make_event("session.usage_record", call_id, usage=make_call_usage(1000, credits) | {"model": model})
    return [*make_run(call_id, name, task), usage, make_reply(call_id, f"{task} is done.")]
