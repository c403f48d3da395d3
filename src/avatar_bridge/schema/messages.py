"""The JSON types of a message to an agent."""

from typing import Literal, TypedDict

Aim = Literal["run", "agent", "nextRun"]
MessageState = Literal["waiting", "sending", "sent", "delivered", "unknown", "withdrawn", "expired"]


class SignalView(TypedDict):
    """A message to an agent. `fromName` and `toName` are the agents' current names.

    `aim` selects the recipient run: `run` is one specific run; `agent` is the agent's latest live run, or else its
    next; `nextRun` is only a run that starts later. `task` is the task of the run that the message is for, or was sent
    to. `note` tells the user more about its delivery.
    """

    id: int
    fromAgentUuid: str
    fromName: str
    toAgentUuid: str
    toName: str
    text: str
    state: MessageState
    createdAt: str
    expiresAt: str
    aim: Aim
    workTree: str | None
    task: str | None
    note: str | None
