"""A publisher's latest answers, for repeats that another plugin keeps from being replayed."""

from corepy import Read, Request, unchanged

from .publisher import Answer, Publisher

MAX_ANSWERS = 8192


class RecentAnswers:
    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._kept: dict[tuple[str, str], tuple[Answer, list[Read]]] = {}

    def resolve(self, zone: str, request: Request) -> Answer:
        """What the publisher would answer now. The request depends on all that this rests on."""
        key, reads = (request.name, request.type), request.reads
        if (kept := self._kept.get(key)) and unchanged(kept[1]):
            reads += kept[1]
            return kept[0]
        known = len(reads)
        answer = self._publisher.resolve(zone, request.name, request.type, request.depend_on)
        # Denials are cheap, and often one-offs. COREPY_REPLAY=0 turns this off too.
        if answer.rcode == "NOERROR" and request.may_be_replayed:
            if len(self._kept) >= MAX_ANSWERS:
                self._kept.clear()
            self._kept[key] = answer, reads[known:]
        return answer
