"""The recordings that `avatar-bridge demo` plays, and their team."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parent
_BUNDLED_TEAM_DIRECTORY = _PACKAGE_DIRECTORY / "squad"

RECORDINGS = [_PACKAGE_DIRECTORY / f"{name}.jsonl" for name in ("gauge", "sonar", "logbook")]
# The wheel bundles a copy of the sample team. A checkout has it in `squad/` at the repository root.
TEAM_DIRECTORY = (
    _BUNDLED_TEAM_DIRECTORY if _BUNDLED_TEAM_DIRECTORY.is_dir() else _PACKAGE_DIRECTORY.parents[2] / "squad"
)
