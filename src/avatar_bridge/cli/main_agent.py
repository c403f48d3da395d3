"""Sending a prompt to the main agent, for `send`."""

import os
from argparse import Namespace

from avatar_bridge.cli.output import print_json, print_line
from avatar_bridge.common.errors import BridgeError, describe_unknown_outcome
from avatar_bridge.extension.protocol import COMMAND_TIMEOUT_SECONDS
from avatar_bridge.server.client import SidecarNotRunningError, connect_to_sidecar
from avatar_bridge.storage.messages import message_queue

_NO_TERMINAL_ERROR = "no Copilot with the extension is open in this work tree"
_SIDECAR_TIMEOUT_SECONDS = 2 * COMMAND_TIMEOUT_SECONDS + 5  # the sidecar waits for a ping, and then for the prompt


def send_to_main_agent(args: Namespace) -> None:
    """Send `args.text` to the Copilot terminal in `args.project`, and print the result. Raises BridgeError.

    The prompt is never queued, because hours later the main agent would be working on another task.
    """
    text = message_queue.validate_message_text(args.text)
    reply = _call_sidecar({"type": "prompt", "folder": os.path.realpath(args.project), "text": text})
    if "logId" not in reply:
        raise BridgeError(reply.get("error", _NO_TERMINAL_ERROR))
    if args.json:
        print_json({"toName": args.name, "text": text, "state": "sent", **reply})
    else:
        print_line(f"Sent to {args.name} in {reply['terminalName']}. If a turn is running, the prompt is queued.")


def _call_sidecar(hello: dict[str, object]) -> dict[str, str]:
    """Return the sidecar's reply to `hello`. Raises BridgeError, which says so if the prompt may have been sent."""
    try:
        with connect_to_sidecar({"type": "visit"}):  # a failure here is certain to have sent nothing
            pass
    except SidecarNotRunningError:
        raise BridgeError(_NO_TERMINAL_ERROR) from None
    try:
        with connect_to_sidecar(hello, reply_timeout_seconds=_SIDECAR_TIMEOUT_SECONDS) as (_, reply, _):
            return dict(reply)
    except BridgeError as error:
        raise BridgeError(describe_unknown_outcome(str(error))) from None
