"""Setting a damaged MLflow database aside, so that it can be rebuilt from the ledgers."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from filelock import FileLock

from adtune.tracking.mlflow.internals import STORE_TABLES


def set_aside_if_damaged(database: Path) -> Path | None:
    """Returns where the file is now."""
    if not database.is_file():
        return None
    with FileLock(f"{database}.lock"):  # The one under which a database is made
        if not database.is_file() or _is_sound(database):
            return None
        handle, aside = tempfile.mkstemp(prefix="damaged-", suffix=".db", dir=database.parent)
        os.close(handle)
        # A journal that stayed would be played back into the new database.
        if (journal := Path(f"{database}-journal")).exists():
            journal.replace(f"{aside}-journal")
        return database.replace(aside)


def _is_sound(database: Path) -> bool:
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        try:
            tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
            verdict = connection.execute("PRAGMA integrity_check(1)").fetchall()
        except UnicodeDecodeError:  # SQLite's message quotes the garbled schema.
            return False
        except sqlite3.DatabaseError as error:
            cause = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
            if cause in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                return False
            raise  # It is busy or out of reach, which is no damage.
    return verdict == [("ok",)] and tables >= STORE_TABLES
