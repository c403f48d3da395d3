"""Live, named cards for the sub-agents of GitHub Copilot CLI and Squad."""

# Every command imports this package, and most need only a part of it.
lazy from avatar_bridge.common.errors import BridgeError
lazy from avatar_bridge.copilot.decoder import Decoder
lazy from avatar_bridge.copilot.logs import read_events
lazy from avatar_bridge.engine.stage import Stage
lazy from avatar_bridge.schema.cards import Card
lazy from avatar_bridge.squad.reader import load_roster
lazy from avatar_bridge.squad.roster import Member, Roster

__all__ = ["BridgeError", "Card", "Decoder", "Member", "Roster", "Stage", "load_roster", "read_events"]
