"""Reading and editing `config.toml`.

A copy of the last valid content is kept, so that a mistake in the file lifts no budget, even after a restart.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
lazy import tomllib

lazy import tomlkit
lazy from filelock import FileLock, Timeout
lazy from pydantic import TypeAdapter, ValidationError
lazy from pydantic_core import ErrorDetails

from avatar_bridge.common.directories import get_config_path, get_runtime_directory
from avatar_bridge.common.errors import FileError
from avatar_bridge.common.files import create_private_directory, open_shared, write_atomically
from avatar_bridge.common.text import replace_control_characters, truncate_line
from avatar_bridge.config.types import Config

_MAX_FILE_BYTES = 2**20
_LOCK_TIMEOUT_SECONDS = 5
_MAX_QUOTED_LENGTH = 60
# By Pydantic's error type. Its own messages name Python's types and our classes.
_ERROR_TEMPLATES = frozendict(
    unexpected_keyword_argument="is not a known key",
    missing="is missing",
    dataclass_type="must be a table",
    dict_type="must be a table",
    tuple_type="must be an array of tables, each under a header in double brackets",
    string_type="must be a string",
    bool_type="must be true or false",
    float_type="must be a number",
    finite_number="must be a finite number",
    greater_than="must be greater than {gt:g}",
    greater_than_equal="must be at least {ge:g}",
    less_than_equal="must be at most {le:,.0f}",
    value_error="{error}",
)


class LoadedConfig(NamedTuple):
    """The configuration in force. If the file is invalid, `problem` says why, and `config` is the last valid one."""

    config: Config
    problem: str | None = None


def load_config() -> LoadedConfig:
    """Return the configuration in force, and remember it if the file is valid. A missing file is an empty one."""
    path = get_config_path()
    try:
        text = _read_text(path)
        config = _parse_config(text, path)
    except FileError as error:
        return LoadedConfig(_load_last_valid_config(), replace_control_characters(str(error)))
    with suppress(OSError, FileError):
        _save_last_valid_text(text)
    return LoadedConfig(config)


@contextmanager
def edit_config() -> Iterator[tomlkit.TOMLDocument]:
    """Yield the file as a document, and save it on a normal exit. Comments and formatting are kept.

    Raises FileError, and changes nothing, if the file is invalid before or after the edit, or cannot be written.
    """
    path = get_config_path()
    try:
        lock_path = create_private_directory(get_runtime_directory()) / "config.lock"
        with FileLock(lock_path, timeout=_LOCK_TIMEOUT_SECONDS):
            original_text = _read_text(path)
            _parse_config(original_text, path)
            document = tomlkit.parse(original_text.replace("\r\n", "\n"))
            yield document
            text = document.as_string().replace("\n", "\r\n" if "\r\n" in original_text else "\n")
            _parse_config(text, path)
            if text != original_text:
                create_private_directory(path.parent)
                write_atomically(Path(os.path.realpath(path)), text.encode())  # a symbolic link stays one
            _save_last_valid_text(text)
    except Timeout:
        raise FileError(path, "another process is editing it; try again") from None
    except OSError as error:
        raise FileError(path, error) from None


def _read_text(path: Path) -> str:
    """Return the text of `path`, or "" if it is missing. Raises FileError."""
    try:
        if path.exists() and not path.is_file():
            raise FileError(path, "is not a regular file")
        with open_shared(path) as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except FileNotFoundError, NotADirectoryError:
        return ""
    except OSError as error:
        raise FileError(path, error) from None
    if len(content) > _MAX_FILE_BYTES:
        raise FileError(path, f"is larger than {_MAX_FILE_BYTES >> 20} MiB")
    try:
        return content.decode(json.detect_encoding(content))  # Windows PowerShell writes UTF-16, or a byte order mark
    except UnicodeDecodeError as error:
        line_number = content[: error.start].count(b"\n") + 1
        raise FileError(path, f"line {line_number} is not valid {error.encoding}; save the file as UTF-8") from None


def _parse_config(text: str, path: Path) -> Config:
    """Return the configuration in `text`, which is the content of `path`. Raises FileError."""
    if not text:
        return Config()
    try:
        return _create_adapter().validate_python(tomllib.loads(text), extra="forbid")
    except ValidationError as error:
        raise FileError(path, _describe_error(error.errors()[0])) from None
    except (ValueError, RecursionError) as error:
        raise FileError(path, f"is not valid TOML: {truncate_line(str(error))}") from None


@cache
def _create_adapter() -> TypeAdapter[Config]:
    return TypeAdapter(Config)


def _describe_error(error: ErrorDetails) -> str:
    """Return the key and the cause of `error`, with the value unless that may be a credential."""
    parts = [f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in error["loc"] if part != "[key]"]
    key = truncate_line("".join(parts).removeprefix("."))
    template = _ERROR_TEMPLATES.get(error["type"])
    cause = template.format(**error.get("ctx", {})) if template else f"is invalid: {error['msg']}"
    value = error["input"]
    is_quotable = isinstance(value, int | float) or (isinstance(value, str) and error["loc"][0] == "budgets")
    if is_quotable and cause.startswith("must"):
        cause += f", got {truncate_line(json.dumps(value, ensure_ascii=False), _MAX_QUOTED_LENGTH)}"
    return f"{key} {cause}"


def _get_last_valid_path() -> Path:
    return get_runtime_directory() / "last-valid-config.toml"


def _save_last_valid_text(text: str) -> None:
    path = _get_last_valid_path()
    if text != _read_text(path):
        create_private_directory(path.parent)
        write_atomically(path, text.encode())


def _load_last_valid_config() -> Config:
    path = _get_last_valid_path()
    try:
        return _parse_config(_read_text(path), path)
    except FileError:
        return Config()
