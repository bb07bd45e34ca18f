"""header: set and clear flags in queries and responses."""

from dataclasses import dataclass

from corepy import AA, RA, RD, ConfigError, Directive, Handler, Plugin, Request, Response, suggest

from ..shared.repeats import first_use

_FLAGS = {"aa": AA, "ra": RA, "rd": RD}
_USAGE = "set|clear FLAGS..."


@dataclass
class _Edit:
    """What a list of rules comes to. The last rule for a flag wins."""

    touched: int = 0
    wanted: int = 0

    def add(self, rule: Directive) -> None:
        action, *flags = (word.lower() for word in rule.expect(2, None, _USAGE))
        if action not in ("set", "clear"):
            raise rule.error(f"unknown action {action!r}", suggest(action, ("set", "clear")))
        for flag in flags:
            if flag not in _FLAGS:
                raise rule.error(f"unknown flag {flag!r}", suggest(flag, _FLAGS))
            bit = _FLAGS[flag]
            self.touched |= bit
            self.wanted = self.wanted | bit if action == "set" else self.wanted & ~bit

    def apply(self, flags: int) -> int:
        return flags & ~self.touched | self.wanted


class Header(Plugin):
    name = "header"
    in_diagnosis = "skip"
    repeatable = True
    replayable = True

    def __init__(self, directive: Directive) -> None:
        directive = first_use(self)
        directive.expect(0)
        self._query, self._response = _Edit(), _Edit()
        edits = {"query": self._query, "response": self._response}
        if not directive.options:
            raise directive.error("it has no rule", f"add query|response {_USAGE} in braces")
        for rule in directive.options:
            selector = rule.name.lower()
            if selector in ("set", "clear"):
                fix = f"write: response {' '.join([selector, *rule.args])}"
                raise rule.error("CoreDNS has retired rules without query or response", fix)
            if selector not in edits:
                cause = f"header has no option {rule.name!r}"
                raise ConfigError(rule.file, rule.line, cause, suggest(selector, edits))
            edits[selector].add(rule)

    async def serve(self, request: Request, next: Handler) -> Response:
        if (flags := self._query.apply(request.query.flags)) != request.query.flags:
            request = request.replace(flags=flags)
        response = await next(request)
        if not response.gave_up:
            response.flags = self._response.apply(response.flags)
        return response
