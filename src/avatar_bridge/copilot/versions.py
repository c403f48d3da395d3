"""The differences between versions of Copilot CLI in what their usage events mean."""

import re
from typing import NamedTuple


class VersionTraits(NamedTuple):
    """How one version reports usage. The defaults are those of the latest version."""

    totals_include_children: bool = True  # `totalTokens` at the end of a run includes the runs that it spawned
    shutdown_counts_from_start: bool = True  # if False, the totals in a shutdown count from the last resume
    total_includes_rewound_turns: bool = False  # the session's total still includes the turns that a rewind has removed
    # If False, a crash, a fork or a rewind resets the total to the last one in the log.
    logs_usage_per_call: bool = True


def parse_copilot_version(version: str) -> tuple[int, ...]:
    """Return the first three numbers in `version`, or fewer if it has fewer."""
    return tuple(int(part) for part in re.findall(r"[0-9]{1,9}", version)[:3])


def get_version_traits(version: str | None) -> VersionTraits:
    """Return the traits of `version`. An unknown version is treated as the latest."""
    if not (numbers := parse_copilot_version(version or "")):
        return VersionTraits()
    return VersionTraits(
        totals_include_children=numbers >= (1, 0, 70),
        shutdown_counts_from_start=numbers >= (1, 0, 66),
        total_includes_rewound_turns=numbers < (1, 0, 75),
        logs_usage_per_call=numbers >= (1, 0, 102),
    )
