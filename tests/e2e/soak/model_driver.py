"""The model's side of the simulation. A run's model call blocks until a step replies, so no run advances by itself."""

import json
import re
from queue import SimpleQueue
from random import Random

from tests.support.environment import wait_until
from tests.support.lab.model import OUTPUT_TOKENS


class ModelDriver:
    """A model script that the simulation controls step by step. It records the usage that it reports."""

    def __init__(self, seed):
        self._seed = seed
        self._sessions = {}
        self._next_steps = {}
        self._pending_calls = {}

    def __call__(self, request):
        """Return the step for the model request `request`."""
        user_text = json.dumps([message["content"] for message in request["messages"] if message["role"] == "user"])
        name = re.search(r"\[\[([\w-]+)\]\]", user_text)[1]
        if name not in self._sessions:
            self._pending_calls[name] = reply_queue = SimpleQueue()
            return reply_queue.get()
        # Copilot also starts turns of the main agent by itself.
        step = self._next_steps.pop(name, {"say": "Noted."})
        return self._add_usage(self._sessions[name], name, step)

    def _add_usage(self, session, name, step):
        rng = Random(f"{self._seed} {name} {session.usage.get(name)}")
        tokens, credits = rng.randrange(500, 3000), rng.randrange(1, 12) / 4
        # Copilot counts a compaction's credits, but not its tokens.
        session.add_usage(name, 0 if step.get("is_summary") else tokens + OUTPUT_TOKENS, credits)
        return step | {"tokens": tokens, "credits": credits}

    def set_next_step(self, session, step):
        """Set the next reply to the main agent of `session`."""
        self._sessions[session.name] = session
        self._next_steps[session.name] = step

    def has_next_step(self, session):
        """Return whether the main agent of `session` has yet to request the step that was set."""
        return session.name in self._next_steps

    def has_pending_call(self, run):
        """Return whether `run` is blocked in a model call."""
        return run.name in self._pending_calls

    def reply_to_run(self, session, run, step):
        """Wait for the model call of `run`, and reply with `step`."""
        reply_queue = wait_until(
            lambda: self._pending_calls.pop(run.name, None), lambda: f"for {run.name} to call the model"
        )
        reply_queue.put(step if "fail" in step else self._add_usage(session, run.name, step))

    def close(self):
        """Fail all pending calls, so that the model's threads end."""
        for reply_queue in list(self._pending_calls.values()):
            reply_queue.put({"fail": 400})
