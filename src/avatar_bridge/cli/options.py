"""The options that several commands share, and the parsers of option values."""

import re
import time
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
lazy from datetime import datetime

lazy from avatar_bridge.schema.session import MAX_PLAYBACK_SPEED, MIN_PLAYBACK_SPEED

_MAX_PORT = 65535
_SECONDS_BY_UNIT = frozendict(m=60, h=3600, d=86400, w=7 * 86400)
_MIN_TIMESTAMP = 86400  # Windows cannot convert a local time before 1970


def add_project_option(parser: ArgumentParser, *, default: Path | None = Path()) -> None:
    """Add `--project DIR`. With `default=None`, the command can detect that the option is absent."""
    parser.add_argument(
        "--project", type=parse_path, default=default, metavar="DIR", help="default: the current directory"
    )


def add_project_extension_option(parser: ArgumentParser) -> None:
    """Add `--project [DIR]`, which selects a repository's copy of the extension instead of the user's."""
    help_text = "the copy in a repository's .github/extensions, which a team can commit"
    parser.add_argument("--project", type=parse_path, nargs="?", const=Path(), metavar="DIR", help=help_text)


def add_log_arguments(parser: ArgumentParser, *, default_description: str | None = None) -> None:
    """Add `LOG` and `--project DIR`. `LOG` is optional if `default_description` says what is read without it."""
    help_text = "an events.jsonl, its directory, or a prefix of a session id"
    if default_description:
        help_text += f" (default: {default_description})"
    parser.add_argument(
        "log", type=parse_path, nargs="?" if default_description else None, metavar="LOG", help=help_text
    )
    parser.add_argument(
        "--project", type=parse_path, metavar="DIR", help="read the team from this directory (default: the log's own)"
    )


def add_since_option(parser: ArgumentParser) -> None:
    """Add `--since WHEN`, whose value is in seconds since 1970, or 0 if it is absent."""
    parser.add_argument(
        "--since", type=parse_time, default=0, metavar="WHEN", help="a date, or an age: 90m, 12h, 7d, 2w"
    )


def add_speed_option(parser: ArgumentParser) -> None:
    """Add `--speed`, the playback speed."""
    parser.add_argument(
        "--speed", type=parse_speed, default=1.0, help=f"{MIN_PLAYBACK_SPEED} to {MAX_PLAYBACK_SPEED} (default: 1)"
    )


def add_no_open_option(parser: ArgumentParser) -> None:
    """Add `--no-open`."""
    parser.add_argument("--no-open", action="store_true", help="do not open a browser")


def add_server_options(parser: ArgumentParser) -> None:
    """Add `--cards` and `--port`, for a command that serves the page."""
    add_cards_option(parser)
    parser.add_argument("--port", type=parse_port, default=0, help="listen on this loopback port (default: a free one)")


def add_cards_option(parser: ArgumentParser) -> None:
    """Add `--cards`, the policy by which runs become cards."""
    help_text = "fold an agent's finished runs into one card (default), or show every run"
    parser.add_argument("--cards", choices=("identity", "instance"), default="identity", help=help_text)


def add_json_option(parser: ArgumentParser) -> None:
    """Add `--json`."""
    parser.add_argument("--json", action="store_true", help="print JSON")


def parse_path(text: str) -> Path:
    """Return `text` as a path with a leading `~/` expanded, which cmd.exe does not do."""
    return Path(text).expanduser() if text.startswith(("~/", "~\\")) else Path(text)


def parse_port(text: str) -> int:
    """Return `text` as a TCP port. Raises ArgumentTypeError."""
    if not text.isdecimal() or int(text) > _MAX_PORT:
        raise ArgumentTypeError(f"expected a number up to {_MAX_PORT}, got {text!r}")
    return int(text)


def parse_speed(text: str) -> float:
    """Return `text` as a playback speed. Raises ArgumentTypeError."""
    is_decimal = re.fullmatch(r"[0-9]+(?:\.[0-9]+)?|\.[0-9]+", text)
    if not is_decimal or not MIN_PLAYBACK_SPEED <= float(text) <= MAX_PLAYBACK_SPEED:
        raise ArgumentTypeError(f"expected a number from {MIN_PLAYBACK_SPEED} to {MAX_PLAYBACK_SPEED}, got {text!r}")
    return float(text)


def parse_time(text: str) -> float:
    """Return `text`, an ISO 8601 date or an age such as `7d`, in seconds since 1970. Raises ArgumentTypeError."""
    try:
        if age := re.fullmatch(r"([0-9]{1,6}) ?([mhdw])", text):
            timestamp = time.time() - int(age[1]) * _SECONDS_BY_UNIT[age[2]]
        else:
            timestamp = datetime.fromisoformat(text).timestamp()
    except ValueError, OverflowError, OSError:
        raise ArgumentTypeError(f"expected a date such as 2026-12-01 or an age such as 7d, got {text!r}") from None
    return max(timestamp, _MIN_TIMESTAMP)
