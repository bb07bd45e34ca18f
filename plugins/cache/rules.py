"""Which replies are kept, and for how long."""

from corepy import TYPES, Body, Response

from .settings import Settings

_CNAME, _NS, _SOA, _ANY = TYPES["CNAME"], TYPES["NS"], TYPES["SOA"], TYPES["ANY"]
_BRIEF = 5
"""The TTL of a reply that is neither an answer nor a plain denial."""


def has_answer(qtype: int, body: Body) -> bool:
    return qtype in body.answer_types or (qtype == _ANY and body.answers > 0)


def is_settled(response: Response, lowest: int, highest: int) -> bool:
    """Whether it is a plain answer or denial that `judge` would leave as it is."""
    body = response.body
    if response.options is not None or not lowest <= body.min_ttl == body.max_ttl <= highest:
        return False
    if response.rcode == "NXDOMAIN":
        return not body.answers
    return response.rcode == "NOERROR" and _NS not in body.authority_types


def judge(settings: Settings, qtype: int, response: Response, body: Body) -> tuple[str | None, int]:
    """The table that a reply belongs on, if any, and the TTL that its records get."""
    rcode = response.rcode
    ttl = body.min_ttl if body.data else _BRIEF
    limits = settings.success
    kind: str | None
    if rcode == "NOERROR":
        types = body.answer_types
        if qtype in types or (types and (_CNAME not in types or qtype == _ANY)):
            kind = "success"
        elif _SOA in body.authority_types:
            kind, limits = "denial", settings.denial
        elif types:  # an alias alone
            kind = None
        else:
            kind = "success"
            if _NS in body.authority_types:  # a referral
                ttl = min(ttl, _BRIEF)
    elif rcode == "NXDOMAIN" and not body.answers:
        kind, limits = "denial" if _SOA in body.authority_types else None, settings.denial
    elif rcode in ("SERVFAIL", "NOTIMP"):
        # A failure of this server's own, such as a time-out, is tried again at once.
        is_own = response.gave_up or response.error is not None
        return None if is_own else "denial", settings.servfail
    else:
        kind, ttl = None, min(ttl, _BRIEF)
    if ttl < limits.min_ttl and not response.firm_ttl:
        ttl = limits.min_ttl
    return kind, ttl if ttl < limits.max_ttl else limits.max_ttl
