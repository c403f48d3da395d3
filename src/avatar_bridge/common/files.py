"""Access to files that other processes also use: change detection, shared reading and atomic writing."""

import io
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
lazy import tempfile  # slow to import, and `status` writes nothing

FileSignature = tuple[int, int, int] | None

_REPLACE_TIMEOUT_SECONDS = 1


def get_file_signature(path: Path | str) -> FileSignature:
    """Return the modification time in nanoseconds, the size and the inode of `path`, or None if `stat` fails."""
    try:
        stat_result = os.stat(path)  # noqa: PTH116
    except OSError, ValueError:
        return None
    return stat_result.st_mtime_ns, stat_result.st_size, stat_result.st_ino


def open_shared(path: Path) -> io.BufferedReader:
    """Open `path` for binary reading, and let other processes write, rename and delete it meanwhile.

    Close the file promptly. On Windows, a rename over it succeeds only with POSIX semantics, as in Rust's
    `fs::rename`. `MoveFileEx`, which Node and Python call, fails while any handle to the target is open.

    Raises OSError.
    """
    return open(path, "rb", opener=_open_descriptor)


if sys.platform == "win32":
    import _winapi
    import msvcrt

    _FILE_SHARE_READ_WRITE_DELETE = 0x1 | 0x2 | 0x4

    def _open_descriptor(path: str, flags: int) -> int:
        # os.open cannot set FILE_SHARE_DELETE.
        handle = _winapi.CreateFile(
            path, _winapi.GENERIC_READ, _FILE_SHARE_READ_WRITE_DELETE, 0, _winapi.OPEN_EXISTING, 0, 0
        )
        return msvcrt.open_osfhandle(handle, flags)

else:
    _open_descriptor = os.open


def create_private_directory(directory: Path) -> Path:
    """Return `directory`, after creating it with access only for the user if it is missing. Raises OSError."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory


def write_atomically(path: Path, content: bytes, *, mode: int = 0o600) -> None:
    """Write `content` to `path`, so that a reader sees either all the old content or all the new. Raises OSError."""
    descriptor, temporary_name = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".tmp")
    temporary_path = Path(temporary_name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
        temporary_path.chmod(mode)
        _replace_file(path, temporary_path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _replace_file(path: Path, temporary_path: Path) -> None:
    if sys.platform == "win32":
        # Windows denies the rename while a reader or a virus scanner has either file open.
        deadline = time.monotonic() + _REPLACE_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            with suppress(PermissionError):
                temporary_path.replace(path)
                return
            time.sleep(0.005)
    temporary_path.replace(path)
