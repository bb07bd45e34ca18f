"""What all rules share, and the two simplest."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from corepy import CLASS_NAMES, CLASSES, TYPE_NAMES, TYPES, Record, Request, Response

from .words import Words


class Draft:
    """A response that is being revised. Its records are unpacked once, if a rule asks for them."""

    def __init__(self, exchange: "Exchange", response: Response) -> None:
        self.exchange, self.response = exchange, response
        self._sections: list[list[Record]] | None = None

    @property
    def sections(self) -> list[list[Record]]:
        if self._sections is None:
            self._sections = list(self.response.records())
        return self._sections

    def change_records(self, change: Callable[[Record], Record]) -> None:
        for section in self.sections:
            section[:] = map(change, section)

    def pack_for(self, qname: bytes) -> None:
        if self._sections is not None or self.response.qname != qname:
            sections = self.sections
            self.response.qname = qname
            self.response.set_records(*sections)


class Revision(ABC):
    """What a rule that took a query does to its response."""

    @abstractmethod
    async def revise(self, draft: Draft) -> None: ...


class Exchange:
    """One query on its way through the rules."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.revisions: list[Revision] = []

    async def revise(self, response: Response, original: Request) -> None:
        """The last rule that took the query is the first to see the response."""
        draft = Draft(self, response)
        for revision in reversed(self.revisions):
            await revision.revise(draft)
        if self.revisions or self.request is not original:
            draft.pack_for(original.query.qname)


class Rule(ABC):
    ending = ""
    """What the name of every query that the rule takes ends with."""
    takes_every_query = False

    @abstractmethod
    def apply(self, exchange: Exchange) -> bool:
        """Whether the rule took the query."""


class TypeRule(Rule):
    """type FROM TO"""

    def __init__(self, words: Words) -> None:
        self._old = words.value("type to match", TYPES.__getitem__)
        self._new = TYPE_NAMES[words.value("new type", TYPES.__getitem__)]

    def apply(self, exchange: Exchange) -> bool:
        if exchange.request.query.qtype != self._old:
            return False
        exchange.request = exchange.request.replace(type=self._new)
        return True


class ClassRule(Rule):
    """class FROM TO"""

    def __init__(self, words: Words) -> None:
        self._old = words.value("class to match", CLASSES.__getitem__)
        self._new = CLASS_NAMES[words.value("new class", CLASSES.__getitem__)]
        words.block.any_class |= self._old != CLASSES["IN"]

    def apply(self, exchange: Exchange) -> bool:
        if exchange.request.query.qclass != self._old:
            return False
        exchange.request = exchange.request.replace(klass=self._new)
        return True
