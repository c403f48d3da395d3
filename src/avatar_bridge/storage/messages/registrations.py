"""Registrations: the live runs and connected programs that can receive each agent's messages."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from avatar_bridge.common.ids import AgentId
from avatar_bridge.common.redaction import mask_secrets
from avatar_bridge.schema.messages import Aim
from avatar_bridge.storage.database import Connection


class Receiver(NamedTuple):
    """A live run, or a connected program, that acts for the agent `agent_id`."""

    receiver_id: str  # a run's key, or a connection's id
    kind: Literal["run", "program"]
    agent_id: AgentId
    activated_at: float  # when it became active
    accepts_queued_messages: bool
    work_tree: str | None = None  # None for a program, which serves all work trees
    task: str | None = None


class MessageTarget(NamedTuple):
    """The addressee of a message. `aim` selects the run `run_key`, any run of the agent, or only a later run."""

    agent_id: AgentId
    aim: Aim = "agent"
    work_tree: str | None = None  # None matches any work tree
    run_key: str | None = None
    task: str | None = None


def replace_registrations(db: Connection, receivers: Collection[Receiver]) -> None:
    """Replace all registrations with `controllers`. Nothing is written if they are unchanged."""
    receivers = [
        controller._replace(task=controller.task and mask_secrets(controller.task)) for controller in receivers
    ]
    if set(list_registrations(db)) == set(receivers):
        return
    db.execute("DELETE FROM controller_registrations")
    # The SELECT skips unknown agents: after the store was replaced, they are unknown until their team is read again.
    db.executemany(
        """INSERT OR REPLACE INTO controller_registrations (
            controller, kind, agent_id, since, takes_waiting, work_tree, task
        ) SELECT :controller, :kind, agent_id, :since, :takes_waiting, :work_tree, :task
        FROM agents WHERE agent_id = :agent_id""",
        (
            {
                "controller": controller.receiver_id,
                "kind": controller.kind,
                "agent_id": controller.agent_id,
                "since": controller.activated_at,
                "takes_waiting": controller.accepts_queued_messages,
                "work_tree": controller.work_tree,
                "task": controller.task,
            }
            for controller in receivers
        ),
    )


def list_registrations(db: Connection) -> list[Receiver]:
    """Return the controllers that the shared sidecar has registered."""
    return [
        Receiver(
            receiver_id=row["controller"],
            kind=row["kind"],
            agent_id=row["agent_id"],
            activated_at=row["since"],
            accepts_queued_messages=bool(row["takes_waiting"]),
            work_tree=row["work_tree"],
            task=row["task"],
        )
        for row in db.execute("SELECT * FROM controller_registrations")
    ]


def select_receiver(controllers: Collection[Receiver], target: MessageTarget, created_at: float) -> Receiver | None:
    """Return the controller that receives a message for `target` that was created at `created_at`, or None.

    That is the targeted run, or else the agent's latest controller. A program counts only if the agent has no run.
    """
    if target.aim == "run":
        return next((controller for controller in controllers if controller.receiver_id == target.run_key), None)
    candidates = [
        controller
        for controller in controllers
        if controller.agent_id == target.agent_id
        and (controller.kind == "program" or target.work_tree in (None, controller.work_tree))
    ]
    candidates = [controller for controller in candidates if controller.kind == "run"] or candidates
    earliest_start = created_at if target.aim == "nextRun" else 0
    receivers = [
        controller
        for controller in candidates
        if controller.accepts_queued_messages
        and (controller.kind == "program" or controller.activated_at >= earliest_start)
    ]
    return max(reversed(receivers), key=lambda controller: controller.activated_at, default=None)
