"""The hidden `index`, which the sidecar runs as a subprocess to update the history."""

import os
import sys
from argparse import Namespace

from avatar_bridge.cli.indexing import index_logs
from avatar_bridge.indexing.changes import find_changed_logs
from avatar_bridge.storage.database import Store
from avatar_bridge.storage.history.logs import load_index_states


def run_index(args: Namespace) -> int:
    """Index the changed logs at low priority, and print each percentage reached. Return 1 if a log failed, else 0.

    If the sidecar exits, the next print fails with a broken pipe, which ends this process too.
    """
    if sys.platform != "win32":
        os.nice(10)
    printed_percentages: set[int] = set()

    def print_percentage(fraction: float) -> None:
        if (percentage := int(fraction * 100)) not in printed_percentages:
            printed_percentages.add(percentage)
            print(percentage, flush=True)

    store = Store()
    with store.read_transaction() as db:
        index_states = load_index_states(db)
    changes = find_changed_logs(args.sessions_directories, index_states)
    included_changes = [change for change in changes if change.log not in args.excluded_logs]
    return 1 if index_logs(store, included_changes, print_percentage).failure_count else 0
