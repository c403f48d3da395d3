"""The session's unanswered requests to the user."""

from avatar_bridge.engine.state.run import PendingRequest, Run

_MAX_REQUESTS = 2048


class PendingRequests:
    """Every request without an answer, including those for which no run waits any more.

    `Run.pending_requests` holds the ones that block a run.
    """

    def __init__(self, main_agent: Run) -> None:
        self.by_key: dict[str, PendingRequest] = {}
        self._main_agent = main_agent

    def add(self, request: PendingRequest) -> None:
        """Add `request`. Above the limit, evict the oldest one, unless a started run or the main agent waits for it."""
        self.by_key[request.key] = request
        if len(self.by_key) > _MAX_REQUESTS:
            oldest = self.by_key.pop(next(iter(self.by_key)))
            blocks_run = oldest.requester.is_started_subagent and oldest.key in oldest.requester.pending_requests
            if blocks_run or oldest.key in self._main_agent.pending_requests:
                self.by_key[oldest.key] = oldest

    def pop(self, key: str) -> PendingRequest | None:
        """Remove and return the request `key`, or return None if there is none."""
        return self.by_key.pop(key, None)

    def list_waiting_runs(self, request: PendingRequest) -> list[Run]:
        """Return who waits for `request`: its requester, the main agent in its stead, both, or neither."""
        candidates = dict.fromkeys((request.requester, self._main_agent))
        return [run for run in candidates if request.key in run.pending_requests]
