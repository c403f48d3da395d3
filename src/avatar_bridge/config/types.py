"""The content of `config.toml`. Each class is a table, and each field a key."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Literal

# A `type` alias is evaluated on first use, so Pydantic is imported only if there is a file to validate.
lazy from pydantic import AfterValidator, Field

MAX_LIMIT = 10**15
MAX_DELAY_SECONDS = 86400
DEFAULT_DELAY_SECONDS = 60

BudgetUnit = Literal["credits", "tokens"]
BudgetScope = Literal["run", "session", "day"]

type _Limit = Annotated[float, Field(strict=True, gt=0, le=MAX_LIMIT, allow_inf_nan=False)] | None
type _DelaySeconds = Annotated[float, Field(strict=True, ge=0, le=MAX_DELAY_SECONDS, allow_inf_nan=False)]
type _AgentKey = Annotated[str, AfterValidator(_validate_agent_key)]


def _validate_agent_key(key: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", key):
        raise ValueError("is not a member's UUID; `avatar-bridge budget --agent NAME` adds the right table")
    return key


@dataclass(frozen=True, slots=True)
class AgentLimits:
    """One member's limits, in one unit."""

    run: _Limit = None
    day: _Limit = None


@dataclass(frozen=True, slots=True)
class AgentBudgets(AgentLimits):
    """One member's limits in credits, and those in `tokens`."""

    tokens: AgentLimits = AgentLimits()


@dataclass(frozen=True, slots=True)
class GeneralLimits(AgentLimits):
    """The limits for everyone, in one unit."""

    session: _Limit = None


@dataclass(frozen=True, slots=True)
class Budgets(GeneralLimits):
    """The general limits in credits, those in `tokens`, and those of the `agents`, by UUID."""

    tokens: GeneralLimits = GeneralLimits()
    agents: dict[_AgentKey, AgentBudgets] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Destination:
    """An Apprise `url`, which is notified of an item that has been in the queue for `delay` seconds."""

    url: str = field(repr=False)  # it is a credential
    delay: _DelaySeconds = DEFAULT_DELAY_SECONDS


@dataclass(frozen=True, slots=True)
class Config:
    """The whole file."""

    budgets: Budgets = field(default_factory=Budgets)
    notifications: tuple[Destination, ...] = ()
