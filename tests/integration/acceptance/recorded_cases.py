"""Cases built from the recordings. A model labelled the expected values, from each recording's scenario."""

import json
from collections.abc import Iterator
from typing import Any

from tests.support.builders import AOUDA, FOGG, NED, NEMO, SCRIBE, Case, make_expected_card
from tests.support.environment import RECORDINGS, get_recording_name, read_recording

# The expected card, by the task at the end of the spawn's description. The default status is "done".
EXPECTED_BY_TASK: dict[str, dict[str, Any]] = {
    "Fix the pressure formula": NED | {"toolCalls": 3},
    "Build the depth gauge": AOUDA | {"toolCalls": 2},
    "Run validation": FOGG,
    "Log the session": SCRIBE,
    "Fix login": NED,
    "Polish the gauge": AOUDA,
    "Check the design": NEMO,
    "Run the tests": FOGG,
    "Find callers": make_expected_card("find-callers", None),
    "Review Ned Land's change": make_expected_card("second-look", None),
    "Fix the API": NED,
    "Fix the store": NED,
    "Tidy up": NED,
    "Build the gauge": AOUDA | {"toolCalls": 2},
    "Style the gauge": AOUDA,
    "Plan the dive": NEMO | {"parentInstanceId": None},
    "Check the plan": FOGG,
    "Find the tests": make_expected_card("scout", None),
    "Migrate the store": NED | {"status": "failed", "error~": "400"},
    "Open the mock-up": AOUDA,
    "Clean the build": NED,
    "Think it over": AOUDA | {"status": "cancelled"},
} | {
    f"Survey area {index}": make_expected_card(f"worker-{index}", None, toolCalls=15, tokens=6300)
    for index in range(12)
}


def build_expected_cards(events: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Return the expected final card of each run that starts in `events`, by tool call id."""
    spawns = {event["data"]["toolCallId"]: event["data"] for event in events if event["type"] == "tool.execution_start"}
    starts = {event["data"]["toolCallId"]: event for event in events if event["type"] == "subagent.started"}
    cards = {}
    for call_id in starts:
        task = spawns[call_id]["arguments"]["description"].split(": ")[-1]
        cards[call_id] = {"status": "done", "taskSummary": task} | EXPECTED_BY_TASK[task]
        if parent := spawns[call_id].get("parentToolCallId"):
            cards[call_id]["parentInstanceId"] = starts[parent].get("agentId", parent)
    return cards


def generate_card_cases() -> Iterator[Case]:
    """Yield a case for the end of each recording, and for some intermediate states."""
    for name in map(get_recording_name, RECORDINGS):
        scenario, lines = name.partition("/")[2], read_recording(name).splitlines(keepends=True)
        events = [json.loads(line) for line in lines]
        cards = build_expected_cards(events)
        if scenario == "crash-resume.log":
            cards = {call_id: card | {"status": "interrupted"} for call_id, card in cards.items()}
        if scenario == "approval.live":  # the extension is stopped before the last run is
            cards = {
                call_id: card | {"status": "working"} if "Aouda" in card.values() else card
                for call_id, card in cards.items()
            }
        if name != "1.0.48/hints.live":  # it lacks the coordinator's selection, which came before the join
            yield Case(name, b"".join(lines), cards)
        if scenario.startswith("followup"):
            reactivated_id = next(iter(cards))
            last_index = next(
                index
                for index, event in enumerate(events)
                if event["data"].get("toolName") == "bash" and event["data"].get("parentToolCallId") == reactivated_id
            )
            live_cards = {call_id: {} for call_id in cards} | {
                reactivated_id: AOUDA | {"status": "working", "activity": "running"}
            }
            yield Case(
                f"{name}, while the reactivated run works",
                b"".join(lines[: last_index + 1]),
                live_cards,
                policy="identity",
            )
        if scenario.startswith("approval"):
            last_index = (
                next(index for index, event in enumerate(events) if event["type"] == "permission.completed") - 1
            )
            waiting_fields = {"status": "waiting", "waitingFor~": "touch built.txt"}
            live_cards = {
                call_id: waiting_fields if "Ned Land" in card.values() else {} for call_id, card in cards.items()
            }
            yield Case(f"{name}, at the prompt", b"".join(lines[: last_index + 1]), live_cards)


def generate_total_cases() -> Iterator[Case]:
    """Yield a case for each log whose shutdown event states the session's total tokens."""
    for name in map(get_recording_name, RECORDINGS):
        events = [json.loads(line) for line in read_recording(name).splitlines()]
        if name.endswith(".log") and events[-1]["type"] == "session.shutdown" and "resume" not in name:
            usages = [model["usage"] for model in events[-1]["data"]["modelMetrics"].values()]
            total = sum(usage["inputTokens"] + usage["outputTokens"] for usage in usages)
            yield Case(name, read_recording(name), build_expected_cards(events), session={"totals.tokens": total})
