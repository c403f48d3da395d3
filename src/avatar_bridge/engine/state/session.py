"""The state of one Copilot session, as a set of parts."""

from avatar_bridge.engine.state.changes import ChangeSet
from avatar_bridge.engine.state.clock import EventClock
from avatar_bridge.engine.state.collisions import CollisionDetector
from avatar_bridge.engine.state.metadata import SessionMetadata
from avatar_bridge.engine.state.requests import PendingRequests
from avatar_bridge.engine.state.run_registry import RunRegistry
from avatar_bridge.engine.state.selection import AgentSelection
from avatar_bridge.engine.state.shells import BackgroundShells
from avatar_bridge.engine.state.turns import TurnTracker
from avatar_bridge.engine.usage.totals import UsageTotals
from avatar_bridge.squad.roster import Roster


class SessionState:
    """Holds the parts of a session's state. Read their attributes directly, and change them through their methods."""

    def __init__(self, roster: Roster) -> None:
        self.roster = roster
        self.clock = EventClock()
        self.changes = ChangeSet()
        self.metadata = SessionMetadata()
        self.usage = UsageTotals()
        self.runs = RunRegistry(self.usage.main_account, self.changes)
        self.main_agent = self.runs.main_agent
        self.requests = PendingRequests(self.main_agent)
        self.turns = TurnTracker(self.usage.ledger, roster.project)
        self.shells = BackgroundShells()
        self.selection = AgentSelection()
        self.collisions = CollisionDetector(self.main_agent)
