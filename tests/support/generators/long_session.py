"""A session of nine hours: 18 members, over a hundred runs, long idle periods, and one failure that is retried."""

import json
import time
import uuid
from datetime import UTC, datetime

from tests.support.builders import (
    COORDINATOR,
    make_call_usage,
    make_event,
    make_file_write,
    make_pause,
    make_permission_request,
    make_reply,
    make_run,
    make_run_completed,
    make_session_start,
    make_team_file,
    make_tool_completed,
    make_tool_started,
)

NAMES = ["Aouda", "Conseil", "Aronnax", "Fix", "Passepartout", "Nemo", "Fogg", "Cyrus", "Pencroft"]
NAMES += ["Herbert", "Spilett", "Ayrton", "Axel", "Hans", "Otto", "Barbicane", "Ardan", "Nicholl"]
ROLES = ["Frontend Dev", "Backend Dev", "Tester", "Lead", "DevOps", "Writer"]
TEAM = make_team_file(*(f"{name} | {ROLES[index % 6]}" for index, name in enumerate(NAMES)))
NESTED_FILE = "packages/navigation/src/instruments/depth/calibration/pressure_table.py"


def _make_finished_run(call_id, name, task, *work_events):
    usage_event = make_event("session.usage_record", call_id, usage=make_call_usage(21_000, 2.5))
    return [
        *make_run(call_id, name, task),
        make_tool_completed(None, call_id),
        make_pause(4),
        *work_events,
        usage_event,
        make_reply(call_id, "Done."),
        make_run_completed(call_id),
    ]


def _generate_turn(turn_number, prompt):
    yield from [make_event("user.message", content=prompt), *COORDINATOR]
    for index in range(37):
        call_id = f"{turn_number}-{index}"
        name = NAMES[index // 2 % 18].lower() if index % 2 else f"survey-{call_id}"
        work_events = [
            *make_file_write(call_id, f"src/part_{call_id}.py"),
            make_tool_started(call_id, "t", "bash", command="make test"),
            make_pause(9),
            make_tool_completed(call_id, "t"),
        ]
        yield from _make_finished_run(call_id, name, f"Check part {call_id}", *work_events)
    yield make_reply(None, f"Turn {turn_number} is done.")


def make_long_session(directory, session="day"):
    """Return the session's events. It ends with four live runs, a file collision and a pending request."""
    failure = make_event("subagent.failed", "failed", toolCallId="failed", error="The model refused")
    long_call = [
        make_tool_started("slow", "build", "bash", command="make everything"),
        make_pause(420),
        make_tool_completed("slow", "build"),
    ]
    small_calls = [
        event
        for index in range(150)
        for event in (
            make_tool_started("slow", f"v{index}", "view", path="x"),
            make_tool_completed("slow", f"v{index}"),
        )
    ]
    return [
        make_session_start(directory, session),
        *_generate_turn(1, "Calibrate the gauge"),
        make_pause(4 * 3600),
        *[
            *make_run("failed", "otto", "Weld the hull"),
            make_tool_completed(None, "failed"),
            make_pause(5),
            failure,
            make_pause(17),
        ],
        *_make_finished_run("retry", "otto", "Weld the hull"),
        *_make_finished_run("slow", "axel", "Build it all", *long_call, *small_calls),
        *_generate_turn(2, "Repaint the bridge"),
        make_pause(4 * 3600),
        *_generate_turn(3, "Stow the cargo"),
        make_event("user.message", content="Prepare the dive"),
        *[
            *make_run("lost", "map-reader", "Read the map"),
            make_event("subagent.failed", "lost", toolCallId="lost", error="No map."),
        ],
        *[
            event
            for call_id, name in {"a": "nicholl", "b": "nicholl", "c": "hans", "d": "ardan"}.items()
            for event in (
                *make_run(call_id, name, f"Task {call_id}"),
                make_tool_completed(None, call_id),
                make_pause(3),
            )
        ],
        *make_file_write("a", NESTED_FILE),
        *make_file_write("b", NESTED_FILE),
        make_tool_started("c", "t", "bash", command="npm test"),
        make_permission_request("d", "r", "rm -r build"),
    ]


def encode_ending_now(events):
    """Encode `events` as JSON Lines, 100 ms apart, so that the last has the current time."""
    seconds, lines = time.time() - sum(event.get("pause", 0.1) for event in events), []
    for event in events:
        seconds += event.get("pause", 0.1)
        if "pause" not in event:
            timestamp = datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
            lines.append(json.dumps(event | {"id": str(uuid.uuid4()), "timestamp": timestamp}, separators=(",", ":")))
    return "".join(f"{line}\n" for line in lines).encode()
