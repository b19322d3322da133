"""What the peers leave to the application: the records, and a place for a suspended run."""

import asyncio
import sqlite3
import threading

from benchmarks import work
from benchmarks.storage import stored_bytes


def connect(path):
    db = sqlite3.connect(path, check_same_thread=False, timeout=30)
    db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL")
    return db


class Peer:
    def __init__(self, url, folder, closing_reply):
        self.url, self.closing_reply = url, closing_reply
        self.path = folder / "peer.sqlite3"
        self.db, self.lock = connect(self.path), threading.Lock()
        self.sql("CREATE TABLE article (id INTEGER PRIMARY KEY, title, body, description)")
        self.sql("CREATE TABLE suspended (id INTEGER PRIMARY KEY, state)")

    def sql(self, statement, *values):
        with self.lock, self.db:
            return self.db.execute(statement, values).fetchone()

    def add_records(self, keys):
        for key in keys:
            self.sql(
                "INSERT INTO article VALUES (?, ?, ?, '')", key, work.title(key), work.body(key)
            )

    def prompt(self, key):
        return "\n\n".join(self.sql("SELECT title, body FROM article WHERE id = ?", key))

    def write(self, key, description):
        self.sql("UPDATE article SET description = ? WHERE id = ?", description, key)
        return "Saved."

    def keep(self, key, state):
        self.sql("REPLACE INTO suspended VALUES (?, ?)", key, state)

    def kept(self, key):
        return self.sql("SELECT state FROM suspended WHERE id = ?", key)[0]

    def propose_singly(self, keys):
        for key in keys:
            self.propose([key])

    def approve(self, keys):
        for key in keys:
            self.approve_one(key)

    def written(self):
        return self.sql("SELECT count(*) FROM article WHERE description = ?", work.DESCRIPTION)[0]

    def stored(self):
        return stored_bytes(self.path, skip="article")


class AsyncPeer(Peer):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.runner = asyncio.Runner()

    def propose(self, keys):
        async def together():
            await asyncio.gather(*map(self.suspend, keys))

        self.runner.run(together())

    def propose_all(self, keys, at_once):
        """Returns how many have a proposal."""
        places = asyncio.Semaphore(at_once)

        async def in_turn(key):
            async with places:
                await self.suspend(key)

        async def together():
            return await asyncio.gather(*map(in_turn, keys), return_exceptions=True)

        return self.runner.run(together()).count(None)

    def approve_one(self, key):
        self.runner.run(self.resume(key))
