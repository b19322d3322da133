import sqlite3
from contextlib import closing


def stored_bytes(path, skip):
    """The bytes of every column in every table of a SQLite file, except the table `skip`."""
    with closing(sqlite3.connect(path)) as db:
        tables = [
            name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type='table'")
        ]
        return sum(
            len(value if isinstance(value, bytes) else str(value).encode())
            for table in tables
            if table != skip
            for row in db.execute(f'SELECT * FROM "{table}"')
            for value in row
            if value is not None
        )
