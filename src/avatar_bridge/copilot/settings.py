"""Reading Copilot's settings files, which are JSON with comments and trailing commas. They are never written."""

import json
import re
from contextlib import suppress

from avatar_bridge.common.files import open_shared
from avatar_bridge.copilot.home import get_copilot_home

# Matches a string (group 1, which is kept), a comment or a trailing comma. An unterminated string or comment matches
# to the end of the text, which keeps the search linear.
_STRING_OR_NON_JSON = re.compile(r'("(?:[^"\\]|\\.)*"?)|//[^\n]*|/\*.*?(?:\*/|\Z)|,(?=\s*[}\]])', re.DOTALL)
EXPERIMENTAL_MODE_HINT = "start it once as `copilot --experimental`; it remembers that"


def is_experimental_mode_enabled() -> bool:
    """Return whether Copilot's `experimental` setting is on, without which it loads no extensions."""
    for name in ("settings.json", "config.json"):  # older versions use the second
        with suppress(OSError, ValueError, RecursionError):
            with open_shared(get_copilot_home() / name) as file:
                content = file.read()
            settings = json.loads(_STRING_OR_NON_JSON.sub(r"\1", content.decode(json.detect_encoding(content))))
            if isinstance(settings, dict) and "experimental" in settings:
                return settings["experimental"] is True
    return False
