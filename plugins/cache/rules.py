"""Which replies are kept, and for how long."""

from corepy import TYPES, Body, Response

from .settings import Settings

_CNAME, _SOA, _ANY = TYPES["CNAME"], TYPES["SOA"], TYPES["ANY"]
_WITHOUT_RECORDS = 5


def has_answer(qtype: int, body: Body) -> bool:
    return qtype in body.answer_types or (qtype == _ANY and body.answers > 0)


def judge(settings: Settings, qtype: int, response: Response, body: Body) -> tuple[str | None, int]:
    """The shelf that a reply belongs on, if any, and the TTL that its records get."""
    rcode = response.rcode
    has_soa = _SOA in body.authority_types
    kind: str | None
    if rcode == "NOERROR":
        types = body.answer_types
        if not types:
            kind = "denial" if has_soa else "success"
        elif _CNAME in types and qtype not in (*types, _ANY):
            kind = "denial" if has_soa else None
        else:
            kind = "success"
    elif rcode == "NXDOMAIN" and not body.answers:
        kind = "denial" if has_soa else None
    elif rcode in ("SERVFAIL", "NOTIMP"):
        # A failure of this server's own, such as a time-out, is tried again at once.
        return "denial" if response.error is None else None, settings.servfail
    else:
        kind = None
    limits = settings.success if rcode == "NOERROR" and kind != "denial" else settings.denial
    ttl = body.min_ttl if body.data else _WITHOUT_RECORDS
    if ttl < limits.min_ttl and not response.firm_ttl:
        ttl = limits.min_ttl
    return kind, ttl if ttl < limits.max_ttl else limits.max_ttl
