"""view: give a server block only the queries for which some expressions are true."""

from corepy import Directive, Plugin, RateLimit, Request, now

from ..shared.expression import EvaluationError, Scope, read_condition


class View(Plugin):
    """view NAME { expr EXPRESSION }"""

    name = "view"
    in_diagnosis = "run"
    replayable = True

    def __init__(self, directive: Directive) -> None:
        (self.block.view,) = directive.expect(1, usage="NAME { expr EXPRESSION }")
        self._conditions = [
            (option, read_condition(option, self.block))
            for option in directive.known_options("expr")
        ]
        self._log_limit = RateLimit(burst=5, per_second=0.1)
        self.block.filter = self._admits

    def provide_metadata(self, request: Request) -> None:
        request.set_metadata("view/name", self.block.view)

    def _admits(self, request: Request) -> bool:
        scope = Scope(request)
        for option, condition in self._conditions:
            try:
                if condition.evaluate(scope) is not True:
                    return False
            except EvaluationError as error:
                if self._log_limit.allows(now()):
                    failure = option.error(f"counted as false for {request.name}: {error}")
                    self.log.warning("%s%s", failure, self._log_limit.take_note())
                return False
        return True
