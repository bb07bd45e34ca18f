"""Serve zones from the table records(name, ttl, type, data) of a SQLite database.

python sqlite_records.py
sqlite records.db corp.example {
    fallthrough
}
"""

import sqlite3
from contextlib import closing

from corepy import Backend

NAME = "lower(rtrim(name, '.')) || '.'"
LINES = f"SELECT {NAME} || ' ' || ttl || ' ' || type || ' ' || data FROM records WHERE "


class Sqlite(Backend):
    name, arguments = "sqlite", "FILE"

    def find(self, name):
        return self.select(f"{NAME} = ?", name)

    def has_children(self, name):
        return self.select(f"substr({NAME}, -length(?1)) = ?1 LIMIT 1", f".{name}")

    def load(self, zone):  # for transfers
        return self.select(f"'.' || {NAME} LIKE ?", f"%.{zone.lstrip('.')}")

    def select(self, where, value):
        path = self.block.path(self.directive.args[0]).absolute()
        try:
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
                return [line for (line,) in database.execute(LINES + where, [value])]
        except sqlite3.Error as error:
            raise self.directive.error(f"cannot use {path}: {error}") from None
