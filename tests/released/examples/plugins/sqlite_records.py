"""Serve zones from the table records(name, ttl, type, data) of a SQLite database.

python sqlite_records.py
sqlite records.db corp.example {
    fallthrough
}
"""

import asyncio
import sqlite3
from contextlib import closing

from corepy import Directive, Handler, Plugin, Request, Response

SELECT = "SELECT ttl, upper(type), data FROM records WHERE lower(name) IN (?, ?)"


class Sqlite(Plugin):
    name = "sqlite"
    backend = True  # behind cache, which spares the database

    def __init__(self, directive: Directive) -> None:
        directive.expect(1, None, "FILE [ZONES...]")
        directive.known_options("fallthrough")
        self.path = self.block.path(directive.text(0)).absolute()
        self.zones = directive.zones(1, self.block.zones)
        self.fallthrough = directive.fallthrough()

    async def start(self) -> None:
        try:
            await asyncio.to_thread(self.select, ".")
        except sqlite3.Error as error:
            raise self.directive.error(f"cannot use {self.path}: {error}") from None

    def select(self, name: str) -> list[tuple[int, str, str]]:
        with closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True)) as database:
            return database.execute(SELECT, (name, name.removesuffix("."))).fetchall()

    async def serve(self, request: Request, next: Handler) -> Response:
        rows = await asyncio.to_thread(self.select, request.name)  # sqlite3 blocks
        if not rows:
            return await next(request) if self.fallthrough.covers(request.name) else request.deny()
        response = request.reply(
            f"{request.name} {ttl} IN {kind} {data}"
            for ttl, kind, data in rows
            if kind in (request.type, "CNAME")
        )
        if request.type != "CNAME" and rows[0][1] == "CNAME":
            target = await request.lookup(rows[0][2], request.type)
            response.answer += target.answer
        return response
