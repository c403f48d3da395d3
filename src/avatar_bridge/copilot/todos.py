"""Reading a session's plan and todos from its session directory."""

import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

from avatar_bridge.common.files import open_shared
from avatar_bridge.common.text import truncate_line, truncate_text
from avatar_bridge.schema.review import Todo

_MAX_PLAN_BYTES = 2**20
_MAX_COPIED_DATABASE_BYTES = 16 * 2**20
_CHECKLIST_ITEM = re.compile(r"^[ \t]{0,40}(?:[-*+]|[0-9]{1,9}[.)]) +\[([ xX~/-])\] +(.+)", re.MULTILINE)
_STATUS_BY_CHECKBOX = frozendict({" ": "pending", "x": "done", "X": "done"})


def read_plan(session_directory: Path) -> str | None:
    """Return the text of the session's `plan.md`, truncated to 1 MiB, or None if it cannot be read."""
    with suppress(OSError), open_shared(session_directory / "plan.md") as file:
        content = file.read(_MAX_PLAN_BYTES)
        return content.decode("utf-8-sig", "replace") + ("\n\n(The rest is cut.)" if file.read(1) else "")
    return None


def read_todos(session_directory: Path) -> list[Todo] | None:
    """Return the todos in the session's `session.db`, or None if it is unreadable, as during a write by Copilot."""
    database_path = session_directory.absolute() / "session.db"
    if not database_path.is_file():
        return []
    # For a corrupt schema, SQLite may quote bytes that are not UTF-8, or report that it is out of memory.
    with (
        suppress(OSError, sqlite3.Error, UnicodeDecodeError, MemoryError),
        closing(_open_database(database_path)) as connection,
    ):
        return _query_todos(connection)
    return None


def parse_checklist(checklist: str | None) -> list[Todo]:
    """Return the items of the Markdown `checklist` that the `update_todo` tool sets."""
    return [
        _build_todo({"title": title, "status": _STATUS_BY_CHECKBOX.get(checkbox, "in_progress")})
        for checkbox, title in _CHECKLIST_ITEM.findall(checklist or "")
    ]


def _open_database(path: Path) -> sqlite3.Connection:
    """Return a connection that takes no lock on `path`: a reader's lock would delay Copilot's next write.

    SQLite opens files without FILE_SHARE_DELETE, so it gets an in-memory copy, unless the file is too large for that.
    Raises OSError or sqlite3.Error.
    """
    if path.stat().st_size > _MAX_COPIED_DATABASE_BYTES:
        # `as_uri` would put the server of a Windows network path in the URI's host, which SQLite rejects.
        return sqlite3.connect(f"file:{quote(bytes(path), safe='')}?immutable=1", uri=True)
    with open_shared(path) as file:
        content = bytearray(file.read())
    connection = sqlite3.connect(":memory:")
    if content:
        content[18:20] = b"\x01\x01"  # the header's journal mode: SQLite cannot deserialize a database in WAL mode
        connection.deserialize(content)
    return connection


def _query_todos(connection: sqlite3.Connection) -> list[Todo]:
    tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    if "todos" not in tables:
        return []
    connection.text_factory = lambda text: text.decode(errors="replace")
    connection.row_factory = sqlite3.Row
    rows = map(dict, connection.execute("SELECT * FROM todos ORDER BY rowid"))
    todos_by_id = {row.get("id", index): _build_todo(row) for index, row in enumerate(rows)}
    if "todo_deps" in tables:
        for todo_id, dependency_id in connection.execute("SELECT todo_id, depends_on FROM todo_deps"):
            dependency = todos_by_id.get(dependency_id)
            if todo_id in todos_by_id and dependency and dependency["status"] != "done":
                todos_by_id[todo_id]["waitsFor"].append(dependency["title"])
    return list(todos_by_id.values())


def _build_todo(row: dict[str, object]) -> Todo:
    return {
        "title": truncate_line(row.get("title")) or truncate_line(row.get("id")) or "Untitled",
        "description": truncate_text(row.get("description")),
        "status": truncate_line(row.get("status")) or "pending",
        "waitsFor": [],
    }
