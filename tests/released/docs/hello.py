from ipaddress import IPv4Address

from corepy import Counter, Directive, Handler, Plugin, Request, Response, normalize_name

QUERIES = Counter("hello_queries_total", "Queries that hello saw.", ["outcome"])


class Hello(Plugin):
    """hello NAME ADDRESS { ttl SECONDS }"""

    name = "hello"

    def __init__(self, directive: Directive) -> None:
        directive.expect(2, usage="NAME ADDRESS")
        self.owner = directive.value(0, normalize_name)
        self.address = directive.value(1, IPv4Address)
        self.ttl = 30
        for option in directive.known_options("ttl"):
            option.expect(1, usage="SECONDS")
            self.ttl = option.integer(high=3600)

    async def serve(self, request: Request, next: Handler) -> Response:
        if request.name != self.owner:
            request.count(QUERIES.labels("passed"))
            return await next(request)
        request.count(QUERIES.labels("answered"))
        if request.type != "A":
            return request.reply()  # the name exists, but has no record of this type
        return request.reply(f"{self.owner} {self.ttl} IN A {self.address}")
