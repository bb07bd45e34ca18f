"""Say NXDOMAIN for the domains in a file, and for all names under them.

python blocklist.py
blocklist blocked.txt
"""

from corepy import (
    ConfigError,
    Counter,
    Directive,
    Handler,
    Plugin,
    Request,
    Response,
    normalize_name,
)

BLOCKED = Counter("blocklist_blocked_total", "Queries for blocked names.").labels()


class Blocklist(Plugin):
    name = "blocklist"
    replayable = True  # the answer depends on the name alone, and a new list means a reload

    def __init__(self, directive: Directive) -> None:
        [file] = directive.expect(1, usage="FILE")
        path = self.block.path(file)
        self.domains: set[str] = set()
        for number, line in enumerate((self.block.read_file(directive, path) or "").split("\n"), 1):
            try:
                self.domains.update(map(normalize_name, line.partition("#")[0].split()))
            except ValueError as error:
                raise ConfigError(str(path), number, str(error)) from None

    async def serve(self, request: Request, next: Handler) -> Response:
        name = request.name
        while name:
            if name in self.domains:
                request.count(BLOCKED)
                return request.deny()
            name = name.partition(".")[2]
        return await next(request)
