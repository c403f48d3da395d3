"""`send` and `messages`: queue, list and withdraw messages to agents."""

import time
from argparse import Namespace
from pathlib import Path

from avatar_bridge.cli.authorization import is_copilot_shell
from avatar_bridge.cli.main_agent import send_to_main_agent
from avatar_bridge.cli.output import print_json, print_line, print_table
from avatar_bridge.common.errors import BridgeError
from avatar_bridge.common.formatting import format_local_time
from avatar_bridge.common.ids import get_project_key
from avatar_bridge.common.processes import is_running
from avatar_bridge.common.text import normalize_name
from avatar_bridge.common.work_trees import find_work_tree
from avatar_bridge.schema.messages import SignalView
from avatar_bridge.server.client import load_address
from avatar_bridge.storage.agents import agent_store
from avatar_bridge.storage.database import NO_LIMIT, Store
from avatar_bridge.storage.messages import message_queue, registrations
from avatar_bridge.storage.messages.delivery import mark_in_flight_unknown
from avatar_bridge.storage.messages.registrations import MessageTarget
from avatar_bridge.storage.verbatim_messages import delete_unneeded_verbatim_texts

_MAX_LISTED_SETTLED_MESSAGES = 20
_DELIVERY_TIMEOUT_SECONDS = 1.5
_POLL_INTERVAL_SECONDS = 0.02
_COLUMN_TITLES = ("ID", "WHEN", "FROM", "TO", "WHERE", "STATE", "TEXT")
_TEMPLATES_BY_STATE = frozendict(
    waiting="is queued until a run of {name} in this work tree can receive it, for a day at most."
    " Undo: avatar-bridge messages --withdraw {id}",
    sending="is on its way to {name}.",
    sent="is with Copilot. {name} reads it when the current step ends.",
    delivered="has reached {name}.",
)


def run_send(args: Namespace) -> None:
    """Send `args.text` to the agent `args.name`, and print the message's state. Raises BridgeError."""
    store = _open_and_recover_store()
    team = agent_store.load_team(args.project, store)
    main_agent_names = {normalize_name(name) for name in ("Squad", "Copilot", team.roster.coordinator) if name}
    if normalize_name(args.name) in main_agent_names and not team.roster.find_by_name(args.name):
        send_to_main_agent(args)
        return
    with store.write_transaction() as db:
        recipient = agent_store.resolve_recipient(db, team, args.name)
        target = MessageTarget(recipient, work_tree=get_project_key(find_work_tree(args.project)))
        sender = (
            agent_store.get_or_create_copilot_shell_sender(db)
            if is_copilot_shell()
            else agent_store.get_or_create_user_sender(db, team.project)
        )
        message_id = message_queue.enqueue_message(db, sender, target, args.text)
    message = _wait_for_delivery(store, team.project, message_id, target)
    message = message_queue.add_delivery_note(message, team.roster)
    if args.json:
        print_json(message)
        return
    template = _TEMPLATES_BY_STATE.get(message["state"], "is {state}.")
    print_line(
        f"Message {message_id} " + template.format(name=message["toName"], id=message_id, state=message["state"])
    )
    if message["note"]:
        print_line(message["note"])


def run_messages(args: Namespace) -> None:
    """List the project's messages, or withdraw the one with the id `args.withdraw`. Raises BridgeError."""
    store = _open_and_recover_store()
    team = agent_store.load_team(args.project, store)
    if args.withdraw is not None:
        with store.write_transaction() as db:
            message_queue.withdraw_message(db, [team.project], args.withdraw)
    limit = NO_LIMIT if args.all or args.json else _MAX_LISTED_SETTLED_MESSAGES
    with store.read_transaction() as db:
        messages = message_queue.list_messages(db, team.project, settled_limit=limit)
    messages = [message_queue.add_delivery_note(message, team.roster) for message in messages]
    if args.json:
        print_json({"messages": messages})
    elif args.withdraw is not None:
        print_line(f"Message {args.withdraw} is withdrawn.")
    elif messages:
        print_table(_COLUMN_TITLES, map(_build_row, messages))
        for message in messages:
            if message["note"]:
                print_line(f"Message {message['id']}: {message['note']}")
    else:
        print_line("There are no messages in this project.")


def _wait_for_delivery(store: Store, project: Path, message_id: int, target: MessageTarget) -> SignalView:
    """Return the message once it is sent, `target` has no live receiver, or the timeout expires. Raises BridgeError."""
    deadline = time.monotonic() + _DELIVERY_TIMEOUT_SECONDS
    while True:
        with store.read_transaction() as db:
            message = message_queue.find_message(db, project, message_id)
            receiver = registrations.select_receiver(registrations.list_registrations(db), target, time.time())
        if not message:
            raise BridgeError(f"message {message_id} is missing from the store")
        if not receiver or message["state"] not in ("waiting", "sending") or time.monotonic() > deadline:
            return message
        time.sleep(_POLL_INTERVAL_SECONDS)


def _build_row(message: SignalView) -> tuple[object, ...]:
    destination = ": ".join(filter(None, (Path(message["workTree"] or "").name, message["task"])))
    return (
        str(message["id"]),  # an int would get thousands separators
        format_local_time(message["createdAt"]),
        message["fromName"],
        message["toName"],
        destination,
        message["state"],
        message["text"],
    )


def _open_and_recover_store() -> Store:
    """Open the store. If no sidecar runs, mark in-flight messages as unknown: a killed sidecar records no result."""
    store = Store()
    with store.write_transaction() as db:
        address = load_address()
        if not address or not is_running(address.process):
            mark_in_flight_unknown(db)
        delete_unneeded_verbatim_texts(db)
    return store
