"""What has been read already. A row is known by its marks, which are hashes of what it holds, never by its file name.

The marks are looked up in a temporary database on disk, so that memory doesn't grow with the logs.
"""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from assay.core.hashing import digest
from assay.store.log_tables import LEDGER
from assay.store.store import Store

HEAD_ROWS = 100


def mark(*parts: Any) -> int:
    # Without the first sign, which is always a letter.
    return int(digest(*parts, length=18)[2:], 16) - 2**63


@dataclass
class Log:
    """One log through all its names and sizes. It is recognised by its head: the hashes of its first rows."""

    id: str
    path_hash: str
    head: list[int]


class Ledger:
    def __init__(self, store: Store, eval_name: str) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -32000;"
            "CREATE TABLE marks (mark INTEGER PRIMARY KEY); CREATE TABLE counts (content INTEGER PRIMARY KEY, n)"
        )
        self._logs: dict[str, Log] = {}
        self._store, self._files = store, store.files(LEDGER, eval_name)
        self.length = max((int(key.rpartition("/")[2].partition(".")[0]) + 1 for key in self._files), default=0)

    def load(self) -> None:
        """Before the first log is opened. It takes time, which is spared where no file has changed."""
        for rows in self._store.row_groups(self._files):
            for entry in rows.to_pylist():
                self._remember(Log(entry["log_id"], entry["path_hash"], entry["head"]))
                self.add(entry["marks"])

    def _remember(self, log: Log) -> None:
        self._logs.pop(log.id, None)
        self._logs[log.id] = log

    def open_log(self, location: str, head: list[int]) -> Log:
        """The known log that this file is a later state or a copy of, or else a new one."""
        self._database.execute("DELETE FROM counts")
        path_hash = digest(location)
        latest_first = list(self._logs.values())[::-1]
        for known in sorted(latest_first, key=lambda log: log.path_hash != path_hash):
            if _continues(known.head, head, is_same_path=known.path_hash == path_hash):
                log = Log(known.id, path_hash, max(head, known.head, key=len))
                break
        else:
            # The same after a kill, so that its rows are drawn for the judge as they were.
            log = Log(digest(path_hash, self.length, length=12), path_hash, head)
        self._remember(log)
        return log

    def occurrence(self, content: int) -> int:
        """How many times the open log has now had this very row."""
        count = "INSERT INTO counts VALUES (?, 1) ON CONFLICT DO UPDATE SET n = n + 1 RETURNING n"
        return int(self._database.execute(count, [content]).fetchone()[0])

    def has(self, marks: Sequence[int]) -> bool:
        return any(self._database.execute("SELECT 1 FROM marks WHERE mark = ?", [one]).fetchone() for one in marks)

    def add(self, marks: Sequence[int]) -> None:
        self._database.executemany("INSERT OR IGNORE INTO marks VALUES (?)", zip(marks))

    def close(self) -> None:
        self._database.close()


def _continues(known: list[int], head: list[int], *, is_same_path: bool) -> bool:
    if not is_same_path:
        return bool(known and head) and all(one == other for one, other in zip(known, head, strict=False))
    # Rows that were set aside may have been mended since, and then stand among those that were read.
    matcher = SequenceMatcher(a=known, b=head[: len(known) * 3 // 2 + 1], autojunk=False)
    needed = len(known) * (0.9 if len(head) == HEAD_ROWS else 1)
    return sum(block.size for block in matcher.get_matching_blocks()) >= needed and (len(head) >= len(known))
