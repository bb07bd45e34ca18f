"""rewrite: change a query on its way in, and its response on the way out."""

from collections.abc import Callable

from corepy import Directive, Handler, Plugin, Request, Response

from .backends import warn_of_other_block, warn_without_backend
from .edns import EdnsRule
from .names import NameRule
from .responses import CnameRule, RcodeRule, TtlRule
from .rules import ClassRule, Exchange, Rule, TypeRule
from .words import Words

_RULES: dict[str, Callable[[Words], Rule]] = {
    "name": NameRule,
    "type": TypeRule,
    "class": ClassRule,
    "ttl": TtlRule,
    "rcode": RcodeRule,
    "cname": CnameRule,
    "edns0": EdnsRule,
}


class Rewrite(Plugin):
    """rewrite [continue|stop] FIELD ..., on one line or spread over a block."""

    name = "rewrite"
    in_diagnosis = "run"
    repeatable = True
    replayable = True
    changes_question = True

    def __init__(self, directive: Directive) -> None:
        self._rules: list[tuple[Rule, bool]] = []
        for use in directive.occurrences:
            words = Words(use, self.block)
            stops = words.optional("continue", "stop") != "continue"
            if words.optional("answer"):
                raise words.error("an answer rewrite must follow a name rule, in the same braces")
            rule = _RULES[words.choice("field", _RULES)](words)
            words.finish()
            if stops and rule.takes_every_query and use is not directive.occurrences[-1]:
                words.warn("this rule takes every query and hides those below; add continue")
            self._rules.append((rule, stops))
        self._endings = tuple({rule.ending for rule, _ in self._rules})

    def link(self) -> None:
        if any(isinstance(rule, NameRule) for rule, _ in self._rules):
            warn_without_backend(self)
        for use, (rule, _) in zip(self.directive.occurrences, self._rules, strict=True):
            if isinstance(rule, NameRule) and rule.new_name:
                warn_of_other_block(self.block, use, rule.new_name)

    async def serve(self, request: Request, next: Handler) -> Response:
        if not request.name.endswith(self._endings):
            return await next(request)
        exchange = Exchange(request)
        try:
            for rule, stops in self._rules:
                if rule.apply(exchange) and stops:
                    break
        except ValueError as error:
            return request.fail(error=f"plugin/rewrite: invalid name after rewrite: {error}")
        response = await next(exchange.request)
        if response.dropped:
            return response
        try:
            await exchange.revise(response, request)
        except ValueError as error:
            return request.fail(error=f"plugin/rewrite: invalid answer after rewrite: {error}")
        return response
