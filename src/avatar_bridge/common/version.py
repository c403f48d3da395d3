"""The package's version. It is defined here because `importlib.metadata` is too slow to import for `status`."""

import re

VERSION = "0.3.0.dev0"


def parse_version(version: object) -> tuple[float, ...]:
    """Return a sort key for `version`, which is `X.Y.Z` or `X.Y.Z.devN`. Any other value sorts first."""
    if not (match := re.fullmatch(r"([0-9]+)\.([0-9]+)\.([0-9]+)(?:\.dev([0-9]+))?", str(version))):
        return ()
    return tuple(map(float, match.groups("inf")))


def is_older_version(version: object) -> bool:
    """Return whether `version` precedes this package's. None, for an unknown version, does."""
    return version != VERSION and parse_version(version) < parse_version(VERSION)
