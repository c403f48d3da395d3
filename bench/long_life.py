"""A long-running sidecar: rounds of 20 sessions, with kills, a full disk and clients that never read."""

import random
import resource
import time
import uuid

import psutil

from bench.measure import ResultLines, read_memory
from tests.support.builders import (
    encode_recent_events,
    make_call_usage,
    make_event,
    make_prompt,
    make_reply,
    make_run,
    make_run_completed,
    make_session_start,
    make_shell_call,
)
from tests.support.environment import IsolatedEnvironment, kill_process, wait_until
from tests.support.fake_extension import FakeExtension

ROUND_COUNT = 24
TERMINAL_COUNT = 20
_KILL_ROUNDS = (2, 4)
_DISK_FULL_ROUNDS = (8, 16)


def _generate_turn(rng: random.Random) -> tuple[bytes, int, str]:
    """Return a turn's events, its tokens, and the id of one of its runs."""
    events, tokens = [make_prompt(None, "Go on.")], 0
    for call_id in (uuid.uuid4().hex for _ in range(5)):
        tokens += (added_tokens := rng.randint(200, 9000))
        events += [*make_run(call_id, rng.choice(["aouda", "ned-land", "scout"]), prompt="Work. " * 500)]
        events += [
            event
            for index in range(40)
            for event in make_shell_call(call_id, f"{call_id}-{index}", f"make {index % 7}", index % 2, "out\n" * 100)
        ]
        events += [
            make_event("session.usage_record", call_id, usage=make_call_usage(added_tokens, 1)),
            make_reply(call_id, "Done."),
            make_run_completed(call_id),
        ]
    return encode_recent_events(*events, make_reply(None, "All done.")), tokens, f"instance-{call_id}"


def measure_long_life(environment: IsolatedEnvironment) -> ResultLines:
    """The sidecar's memory, threads and files over 480 sessions, and the completeness of the history."""
    rng, tokens, session_count, sizes = random.Random(1), 0, 0, []
    for round_index in range(ROUND_COUNT):
        home_client = environment.connect_client(home=1)  # like this round's other clients, it soon stops reading
        sidecar = environment.wait_for_sidecar()
        if round_index in _DISK_FULL_ROUNDS:
            sidecar.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        terminals = []
        for pid in range(TERMINAL_COUNT):
            start = encode_recent_events(make_session_start(environment.project, session := uuid.uuid4().hex))
            log = environment.write_log(start, session)
            terminals.append(terminal := FakeExtension(environment, start, session, pid=4_000_000 + pid))
            content, added_tokens, instance_id = _generate_turn(rng)
            # Some sessions leave no log, so that only the sidecar can have stored their usage.
            if pid % 4 or round_index in _KILL_ROUNDS:
                log.write_bytes(start + content)
            else:
                log.unlink()
            terminal.feed(content)
            tokens += added_tokens
            session_count += 1
            if pid % 2:
                terminal.viewer.wait_until(
                    lambda terminal=terminal: terminal.viewer.session["lastReply"] == "All done."
                )
                terminal.viewer.send_request("transcript", instanceId=instance_id)
        if round_index in _KILL_ROUNDS:
            kill_process(sidecar)
        else:
            time.sleep(2)
            for terminal in terminals:
                if terminal.log.exists():
                    terminal.log.write_bytes(
                        terminal.log.read_bytes() + encode_recent_events(make_event("session.shutdown"))
                    )
                terminal.disconnect()
            time.sleep(1)
            sidecar.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        for viewer in (home_client, *(terminal.viewer for terminal in terminals)):
            viewer.__exit__()
        if round_index % 6 == 5:
            time.sleep(6)
            sizes.append(_describe_resources(sidecar))
    yield f"{session_count} sessions; after each quarter: {'; '.join(sizes)}"
    wait_until(
        lambda: environment.run_json("history", "--all")["total"]["tokens"] == tokens, lambda: f"for {tokens} tokens"
    )
    run_count = environment.run_json("history", "--all")["total"]["runs"]
    yield f"the history has {run_count:,} of {5 * session_count:,} runs, and every token"


def _describe_resources(process: psutil.Process) -> str:
    return f"{read_memory(process.pid, 'VmRSS')}, {process.num_threads()} threads, {process.num_fds()} files"


ROWS = [measure_long_life]
