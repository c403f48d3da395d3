"""The link protocol: JSON Lines from an extension or a command to the sidecar's link port.

The client sends a nonce. The sidecar replies with a proof of the link key and its own nonce, and the client then sends
a `Hello` with its proof. An extension continues with Copilot's events, interleaved with `CONTROL_EVENT_TYPES`.

An open terminal keeps its old relay after an upgrade, so the JSON keys and the tags must not change.
"""

from pathlib import PurePath
from typing import Any, Literal

from msgspec import field

from avatar_bridge.copilot.events import Event, EventObject, Payload

COMMAND_TIMEOUT_SECONDS = 10  # for a command to an extension, and for the ping that precedes it


class Hello(EventObject, frozen=True):
    """A client's first message after the nonces. Its `type` is one of:

    - `terminal`: an extension, which then sends its session's events and executes commands
    - `approvals`: the approvals extension, which then executes answers
    - `hold`: keeps the sidecar running until the client disconnects
    - `visit`, `status`, `ticket`, `prompt`: gets one reply
    """

    type: Literal["terminal", "hold", "visit", "status", "ticket", "approvals", "prompt"]
    proof: str = ""
    pid: int = 0  # of Copilot, or of the command
    copilot_home: str | None = None
    session_id: str = ""
    directory: str = field(default="", name="folder")  # the working directory
    log_path: str = field(default="", name="log")  # the path of the session's events.jsonl
    focused_at: float = field(default=0, name="shownAt")  # when the session last came to the foreground
    is_interactive: bool = field(default=True, name="hasPerson")  # false under `copilot -p`
    is_over_ssh: bool = field(default=False, name="overSsh")
    text: str = ""  # for the type `prompt`

    def __post_init__(self) -> None:
        if self.type == "terminal" and not PurePath(self.log_path).name:
            raise ValueError(f"`log` must be the path of a file, got {self.log_path!r}")
        if "\0" in f"{self.log_path}{self.directory}{self.copilot_home}":
            raise ValueError("`log`, `folder` and `copilotHome` must not contain a NUL character")


class StreamReset(Event, frozen=True, tag="bridge.reset"):
    """The events start again from the beginning."""


class HistoryOffset(Event, frozen=True, tag="bridge.history"):
    """The events before this one are to be read from the log."""

    class Data(Payload, frozen=True):
        """The event's payload."""

        first_event_id: str = ""

    data: Data = Data()


class CaughtUp(Event, frozen=True, tag="bridge.caught_up"):
    """All past events have been sent. The following ones are live."""


class SessionFocused(Event, frozen=True, tag="bridge.shown"):
    """The user has brought this session to the foreground, or has prompted it."""


class CommandReply(Event, frozen=True, tag="bridge.reply"):
    """The outcome of a command. `ok` is None if it is unknown whether the command took effect."""

    class Data(Payload, frozen=True):
        """The event's payload."""

        request_id: str = ""
        ok: bool | None = None
        error: str | None = None
        result: dict[str, Any] | None = field(default=None, name="found")

    data: Data = Data()


class CodeShown(Event, frozen=True, tag="bridge.code"):
    """The terminal displays a code that unlocks a page. The sidecar gets only its digest."""

    class Data(Payload, frozen=True):
        """The event's payload."""

        digest: str = ""
        is_typed: bool = field(default=False, name="typed")  # a short code to type, as opposed to one in a link

    data: Data = Data()


CONTROL_EVENT_TYPES = (StreamReset, HistoryOffset, CaughtUp, SessionFocused, CommandReply, CodeShown)
