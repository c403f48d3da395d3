"""The unmasked text of messages that hold a credential. It is kept outside the store, and only until delivery."""

import os
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from avatar_bridge.common.directories import get_runtime_directory
from avatar_bridge.common.files import create_private_directory, write_atomically
from avatar_bridge.common.redaction import mask_secrets


def save_verbatim_text(text: str) -> str | None:
    """Write `text` to a private file and return the file's name; return None if `text` holds no credential.

    The caller must hold the store's write lock until the name is stored. Raises OSError.
    """
    if mask_secrets(text) == text:
        return None
    create_private_directory(get_runtime_directory())
    path = create_private_directory(_get_directory()) / os.urandom(16).hex()
    write_atomically(path, text.encode())
    return path.name


def read_verbatim_text(row: sqlite3.Row) -> str | None:
    """Return the unmasked body of `row` of `signal_queue`, or None if its file can no longer be read."""
    if not row["verbatim_file"]:
        return str(row["body"])
    with suppress(OSError, UnicodeError):
        return (_get_directory() / str(row["verbatim_file"])).read_bytes().decode()
    return None


def delete_unneeded_verbatim_texts(db: sqlite3.Connection) -> None:
    """Delete every file but those of unexpired messages that await delivery or a receipt. Needs the write lock."""
    if not (paths := list(_get_directory().glob("*"))):
        return
    rows = db.execute(
        "SELECT verbatim_file FROM signal_queue"
        " WHERE state IN ('waiting', 'sending', 'sent', 'unknown') AND expires_at > ?",
        [time.time()],
    )
    needed_names = {row[0] for row in rows}
    for path in paths:
        if path.name not in needed_names:
            with suppress(OSError):  # the next call tries again
                path.unlink()


def _get_directory() -> Path:
    return get_runtime_directory() / "messages"
