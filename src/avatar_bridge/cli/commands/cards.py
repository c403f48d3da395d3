"""`cards`: the snapshot after a log's last event."""

import gc
from argparse import Namespace

from avatar_bridge.cli.log_reader import StageLoader
from avatar_bridge.cli.output import print_json, print_line, print_table
from avatar_bridge.common.formatting import format_outcome
from avatar_bridge.copilot.home import find_log
from avatar_bridge.schema.cards import Card
from avatar_bridge.schema.session import create_source_state
from avatar_bridge.storage.database import Store

_COLUMN_TITLES = ("NAME", "ROLE", "STATUS", "TASK", "TOOLS", "TOKENS", "RUNS", "NAMED BY")


def run_cards(args: Namespace) -> None:
    """Print the main agent's state and the cards of `args.log`. Raises BridgeError or OSError."""
    gc.disable()  # this command creates no reference cycles, and each collection would traverse every run
    stage = StageLoader(Store()).load_stage(find_log(args.log), args.project)
    _prevent_deallocation(stage)
    cards = stage.cards(args.cards)
    session = stage.session()
    if args.json:
        session_message = {**session, **create_source_state("log")}
        print_json({"type": "snapshot", "seq": 0, "policy": args.cards, "session": session_message, "cards": cards})
        return
    state_text = ", ".join(filter(None, (session["state"], session["waitingFor"], session["trouble"])))
    print_line(f"{session['agentName']}: {state_text}")
    if cards:
        print_table(_COLUMN_TITLES, map(_build_row, cards))
    else:
        print_line("No sub-agent has run in this session.")


def _prevent_deallocation(value: object) -> None:
    """Keep `value` in a frozen reference cycle, which is never freed. Freeing it would add 5% to the run time."""
    cycle = [value]
    cycle.append(cycle)
    gc.freeze()


def _build_row(card: Card) -> tuple[object, ...]:
    status_detail = card["waitingFor"] or card["error"] or card["trouble"] or card["activityLabel"]
    return (
        card["displayName"],
        card["role"],
        ": ".join(filter(None, (format_outcome(card["status"]), status_detail))),
        card["taskSummary"],
        card["toolCalls"],
        card["tokens"],
        card["runCount"],
        card["nameReason"],
    )
