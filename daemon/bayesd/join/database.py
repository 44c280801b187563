"""A temporary SQLite database, which the system deletes at exit. It reads and writes many rows in each statement."""

import sqlite3
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any

from bayesd.errors import UserError

PARAMETERS_AT_ONCE = 900  # older SQLite takes 999
SETTINGS = """
PRAGMA journal_mode = MEMORY;
PRAGMA synchronous = OFF;
PRAGMA secure_delete = ON;
"""


class Database:
    def __init__(self, cache_bytes: int) -> None:
        self._connection = sqlite3.connect("", check_same_thread=False)
        self.create(f"PRAGMA cache_size = -{cache_bytes // 1024}; {SETTINGS}")

    @property
    def has_changes(self) -> bool:
        return self._connection.in_transaction

    def create(self, schema: str) -> None:
        self._connection.executescript(schema)

    def commit(self) -> None:
        if self.has_changes:
            self.run("COMMIT")

    def rollback(self) -> None:
        self._connection.rollback()

    def close(self) -> None:
        self._connection.close()

    def run(self, statement: str, *parameters: object) -> list[Any]:
        try:
            return self._connection.execute(statement, parameters).fetchall()
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN")):
                raise
            raise UserError(
                f"the temporary folder can't hold the events that wait for labels ({error}). Make room in it, "
                "set SQLITE_TMPDIR to a larger one, or lower labels.max_pending."
            ) from None

    def change(self, statement: str, *parameters: object) -> int:
        """Returns how many rows the statement changed."""
        before = self._connection.total_changes
        self.run(statement, *parameters)
        return self._connection.total_changes - before

    def write(self, command: str, rows: Iterable[Sequence[Any]], row_form: str = "", ending: str = "") -> int:
        """Twice as fast as executemany. `row_form` is as "(?, ?)". Returns how many rows went in."""
        left = iter(rows)
        written = 0
        for first in left:
            some = [first, *islice(left, PARAMETERS_AT_ONCE // len(first) - 1)]
            forms = [row_form or f"({','.join('?' * len(first))})"] * len(some)
            written += self.change(f"{command} VALUES {','.join(forms)} {ending}", *chain.from_iterable(some))
        return written

    def among(self, statement: str, values: Sequence[Any]) -> list[Any]:
        """Runs a statement that ends with a column's name, on the rows where that column is among the values."""
        found = []
        for start in range(0, len(values), PARAMETERS_AT_ONCE):
            some = values[start : start + PARAMETERS_AT_ONCE]
            found += self.run(f"{statement} IN ({','.join('?' * len(some))})", *some)
        return found
