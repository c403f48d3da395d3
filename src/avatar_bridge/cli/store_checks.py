"""The checks of SQLite and of the store in `doctor`."""

import sqlite3
from pathlib import Path

from avatar_bridge.cli.check_result import CheckResult
from avatar_bridge.storage.backups import (
    check_integrity,
    is_backup_intact,
    list_backups,
    list_backups_of_earlier_stores,
)
from avatar_bridge.storage.database import DamagedStoreError, Store, StoreError, find_sqlite_problem, get_store_id


def check_sqlite() -> CheckResult:
    """Check that Python's SQLite can run our SQL."""
    if problem := find_sqlite_problem():
        return CheckResult(problem, "reinstall avatar-bridge under a Python that has a newer SQLite")
    return CheckResult(sqlite3.sqlite_version)


def check_store() -> CheckResult:
    """Check every page of the store, make the daily backup if it is due, and name the backup to restore."""
    store = Store(is_backup_enabled=False)
    try:
        with store.read_transaction() as db:
            check_integrity(db)
        with store.write_transaction() as db:
            earlier_backups = list_backups_of_earlier_stores(db)
            store_id = get_store_id(db)
    except DamagedStoreError:
        return CheckResult(f"{store.path} is damaged, or not an avatar-bridge store", _describe_restore(store.path))
    except StoreError as error:
        return CheckResult(
            str(error), "resolve the error above; until then cards work, but history and messages do not"
        )
    try:
        store.create_backup_if_due()
    except StoreError as error:
        return CheckResult(str(error), "resolve the error above; until then the store has no new backup")
    sentences = [str(store.path)]
    if backups := list_backups(store.path, store_id) or list_backups(store.path, "format*"):
        sentences.append(f"Its last backup is {backups[0]}")
    if earlier_backups:
        sentences.append(f"It was recreated; to restore the earlier store, copy {earlier_backups[0]} over it")
    return CheckResult(". ".join(sentences))


def _describe_restore(store_path: Path) -> str:
    removal = (
        f"close Copilot and the page, and wait a minute for the sidecar to exit. Move {store_path} away,"
        f" with {store_path.name}-journal if there is one"
    )
    if not (backup := next(filter(is_backup_intact, list_backups(store_path)), None)):
        return f"{removal}. There is no intact backup: history is read again from the logs; UUIDs and messages are lost"
    return f"{removal}. Then copy {backup} to {store_path} and run `avatar-bridge doctor` again"
