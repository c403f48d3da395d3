"""The result of one check of `doctor`."""

from typing import NamedTuple


class CheckResult(NamedTuple):
    """What a check found. It has failed if it has a `fix`, which tells the user what to do."""

    text: str
    fix: str | None = None
