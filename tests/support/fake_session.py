"""Fakes of the two protocols in `control.interfaces`."""

import inspect
from types import SimpleNamespace

from avatar_bridge import Stage
from avatar_bridge.common.work_trees import find_work_tree
from tests.support.builders import encode_recent_events
from tests.support.engine import decode_events


class FakeChannel:
    """A `CommandChannel` that records its commands, and consumes one of `results` for each.

    A result is returned, raised if it is an exception, or awaited if it is a future. The default is None.
    """

    def __init__(self, *results):
        self.is_responsive = True
        self.commands = []
        self.results = list(results)

    async def send_request(self, command):
        self.commands.append(command)
        result = self.results.pop(0) if self.results else None
        if isinstance(result, Exception):
            raise result
        return await result if inspect.isawaitable(result) else result


class FakeSession:
    """A `ControlledSession` in the project of `team`, with a real stage. `late_answer` is each run's late answer."""

    def __init__(self, team, *events):
        self.log_id = "session"
        self.stage = Stage(team.roster)
        self.source = SimpleNamespace(kind="live")
        self.extension = FakeChannel()
        self.review_service = SimpleNamespace(find_reply=self._find_answer)
        self.is_loading = False
        self.has_log_file = True
        self.late_answer = "Teal it is"
        self.set_team(team)
        self.apply_events(*events)

    def set_team(self, team):
        self.project = SimpleNamespace(team=team, work_tree=find_work_tree(team.project))

    def apply_events(self, *events):
        self.stage.apply(decode_events(encode_recent_events(*events)))

    def get_run(self, spawn_call_id):
        return self.stage.queries.get_run_record(f"instance-{spawn_call_id}")

    async def _find_answer(self, instance_id, prompt_event_id):
        return self.late_answer
