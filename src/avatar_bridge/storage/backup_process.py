"""The background process that backs up a large store. Its argument is the store's path."""

import sys
from pathlib import Path

from avatar_bridge.storage.database import Store

if __name__ == "__main__":
    Store(Path(sys.argv[1]), lock_timeout_seconds=60, is_backup_enabled=False).create_backup_if_due()
