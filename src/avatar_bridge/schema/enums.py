"""The string enumerations that several JSON types share."""

from typing import Literal

# What a working run is doing.
Activity = Literal["reading", "writing", "running", "delegating", "thinking"]

# The status of a run.
Status = Literal["working", "waiting", "done", "failed", "cancelled", "interrupted"]

# The naming rule that gave a run its display name.
NameSource = Literal["own-name", "alias", "leading-words", "label", "placeholder", "instance-id"]

# What concurrent runs conflict over: an edited file, or a git command.
CollisionKind = Literal["file", "git"]

# How runs become cards: `identity` folds an agent's finished runs into one card, and `instance` shows every run.
Policy = Literal["identity", "instance"]

CallOutcome = Literal["open", "ok", "failed", "unfinished"]  # `unfinished`: the run ended before the call did
