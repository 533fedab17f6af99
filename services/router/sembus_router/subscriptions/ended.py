"""The subscriptions that have ended. Traces still name them, but they take no memory."""

import sqlite3
import weakref
from datetime import datetime
from typing import NamedTuple

_CACHE_KIBIBYTES = 256


class Ended(NamedTuple):
    agent: str
    name: str
    group: str | None
    time: datetime
    since: datetime | None


class EndedSubscriptions:
    """By id, in a temporary file that SQLite makes once its cache is full, and deletes at the end."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._db.executescript(
            f"""PRAGMA cache_size = -{_CACHE_KIBIBYTES}; PRAGMA journal_mode = OFF;
            CREATE TABLE ended (id INTEGER PRIMARY KEY, agent, name, group_name, time, since);"""
        )
        weakref.finalize(self, self._db.close)

    def __setitem__(self, id: int, ended: Ended) -> None:
        since = ended.since and ended.since.isoformat()
        row = id, ended.agent, ended.name, ended.group, ended.time.isoformat(), since
        self._db.execute("INSERT OR REPLACE INTO ended VALUES (?, ?, ?, ?, ?, ?)", row)

    def get(self, id: int) -> Ended | None:
        query = "SELECT agent, name, group_name, time, since FROM ended WHERE id = ?"
        found = self._db.execute(query, (id,)).fetchone()
        if found is None:
            return None
        agent, name, group, time, since = found
        return Ended(
            agent, name, group, datetime.fromisoformat(time), since and datetime.fromisoformat(since)
        )

    def __getitem__(self, id: int) -> Ended:
        ended = self.get(id)
        if ended is None:
            raise KeyError(id)
        return ended

    def __contains__(self, id: int) -> bool:
        return self.get(id) is not None
