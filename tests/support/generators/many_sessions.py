"""Months of varied sessions: the recorded `fanout` turn, with new ids, dates and models, and long tool results."""

import json
import os
import random
import re
import time
import uuid
from datetime import UTC, datetime

from tests.support.environment import read_recording

_EVENTS = [json.loads(line) for line in read_recording("1.0.102/fanout.log").splitlines()]
_TURN_TEMPLATE = "".join(json.dumps(event, separators=(",", ":"), ensure_ascii=False) + "\n" for event in _EVENTS[1:-1])
_ID_PATTERN = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|call_[0-9a-f]{20}")
_TIMESTAMP_PATTERN = re.compile(r'(?<="timestamp":")[^"]+')
_RESULT_PREFIX = '"result":{"content":"'
_RECORDING_START = datetime.fromisoformat(_EVENTS[0]["timestamp"]).timestamp()
_RESULT_TEXT = json.dumps("".join(f'    value_{n} = depth("{n}") * pressure  # naïve\n' for n in range(2000)))[1:-1]
_RESULT_LINES = _RESULT_TEXT.split("\\n")
MODELS = ("claude-sonnet-4.5", "claude-haiku-4.5", "gpt-5.4")


def write_sessions(environment, count, *, days=180, result_lines=250, projects=None, seed=1):
    """Write `count` logs, spread over `days`, and return their total tokens and runs.

    With the defaults, a log has about 0.8 MB.
    """
    rng, tokens, run_count = random.Random(seed), 0, 0
    for _ in range(count):
        session, project = _generate_uuid(rng), rng.choice(projects or [environment.project]).as_posix()
        timestamp, model = time.time() - rng.uniform(0.1, days) * 86400, rng.choice(MODELS)
        start = _EVENTS[0] | {"id": _generate_uuid(rng), "timestamp": _format_timestamp(timestamp)}
        start["data"] = start["data"] | {"sessionId": session, "context": {"cwd": project, "gitRoot": project}}
        parts, session_tokens, nano_credits = [json.dumps(start, separators=(",", ":")) + "\n"], 0, 0
        for _ in range(rng.randint(1, 5)):
            input_tokens, time_scale = rng.randint(2000, 90_000), rng.uniform(5, 60)
            turn = _generate_turn(rng, timestamp, time_scale, result_lines).replace("/home/dev/nautilus", project)
            usage_fields = f'"inputTokens":{input_tokens},"copilotUsage":{{"totalNanoAiu":{input_tokens * 10_000}}},'
            parts.append(turn.replace("gpt-4.1", model).replace('"inputTokens":1000,', usage_fields))
            call_count = turn.count('"type":"session.usage_record"')
            session_tokens, nano_credits, run_count, timestamp = (
                session_tokens + call_count * (input_tokens + 50),
                nano_credits + call_count * input_tokens * 10_000,
                run_count + 4,
                timestamp + 10 * time_scale,
            )
        metrics = {
            model: {"usage": {"inputTokens": session_tokens - 50, "outputTokens": 50}, "totalNanoAiu": nano_credits}
        }
        end = {"type": "session.shutdown", "data": {"totalNanoAiu": nano_credits, "modelMetrics": metrics}}
        parts.append(
            json.dumps(
                end | {"id": _generate_uuid(rng), "timestamp": _format_timestamp(timestamp)}, separators=(",", ":")
            )
            + "\n"
        )
        os.utime(environment.write_log("".join(parts).encode(), session), (timestamp, timestamp))
        tokens += session_tokens
    return tokens, run_count


def _generate_turn(rng, timestamp, time_scale, result_lines):
    new_ids = {}
    turn = _ID_PATTERN.sub(
        lambda match: new_ids.get(match[0]) or new_ids.setdefault(match[0], _generate_uuid(rng)), _TURN_TEMPLATE
    )
    turn = _TIMESTAMP_PATTERN.sub(
        lambda match: _format_timestamp(
            timestamp + (datetime.fromisoformat(match[0]).timestamp() - _RECORDING_START) * time_scale
        ),
        turn,
    )
    first, *others = turn.split(_RESULT_PREFIX)
    line_counts = (min(int(rng.expovariate(1 / result_lines)), len(_RESULT_LINES)) for _ in others)
    return first + "".join(
        _RESULT_PREFIX + "\\n".join(_RESULT_LINES[:line_count]) + rest
        for line_count, rest in zip(line_counts, others, strict=True)
    )


def _generate_uuid(rng):
    return str(uuid.UUID(int=rng.getrandbits(128)))


def _format_timestamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"
