"""How grave each of lint's findings is, and which of them are silenced."""

import re
from collections.abc import Collection

from corepy import suggest
from corepy.kube.model import Object

from ..causes.cause import Cause
from ..sources.facts import Facts

ANNOTATION = "corepy.test/ignore"
ERROR, WARNING = "error", "warning"
CODES = {
    "aaaa-fails": "AAAA queries get an error, so musl resolves nothing.",
    "blocked-by-policy": "A NetworkPolicy keeps a pod from a Service that it names.",
    "dns-egress-blocked": "A NetworkPolicy keeps pods from the DNS pods.",
    "external-name-dangles": "An ExternalName points at nothing.",
    "external-name-is-ip": "An ExternalName holds an address.",
    "forwarding-loop": "The Corefile forwards to its own server.",
    "hidden-by-labels": "The Corefile's labels option hides a Service.",
    "hidden-by-namespaces": "The Corefile hides a namespace.",
    "host-network-dns-policy": "A pod uses a cluster name but not the cluster's DNS.",
    "hostname-missing": "A StatefulSet's pod has no hostname or subdomain.",
    "hostname-shadows-name": "Pods share one hostname.",
    "ndots-skips-search": "With this ndots, musl does not complete a short name.",
    "no-ready-endpoints": "A headless Service has no ready endpoint, or never will.",
    "no-such-backend": "A route's backend is no Service.",
    "no-such-port": "No pod has the port that a Service names.",
    "no-such-service": "A StatefulSet's serviceName names no Service.",
    "resolved-by-node": "A cluster name stands where the node looks it up.",
    "selector-matches-nothing": "A selector matches no pod.",
    "selects-other-pods": "A Service selects pods that it was not made for.",
    "subdomain-mismatch": "A pod's subdomain is not its headless Service.",
    "unknown-reference": "A setting holds a cluster name that does not resolve.",
    "wrong-address-family": "A Service's pods have no address of its family.",
    "wrong-port": "A setting or a route has a port that the Service lacks.",
    "wrong-probe-port": "A readiness probe goes to a port that the container does not mention.",
    "wrong-target-port": "A Service's target port is not one that its pods declare.",
}


def severity(cause: Cause) -> str:
    return WARNING if cause.mild else ERROR


def parse_codes(text: str) -> list[str]:
    """Codes with commas or spaces between them. Raises ValueError."""
    codes = re.findall(r"[^\s,]+", text)
    for code in codes:
        if code not in CODES:
            raise ValueError(f"{code!r:.60} is no code of a finding; {suggest(code, CODES)}")
    return codes


def ignored_on(facts: Facts, item: Object | None) -> Collection[str]:
    """The codes that the object's annotation silences."""
    text = facts.read(item, ("metadata", "annotations", ANNOTATION), str) if item else None
    if text and text.strip() == "all":
        return CODES
    codes: list[str] = []
    for word in (text or "").split(","):
        try:
            codes += parse_codes(word)
        except ValueError as error:
            facts.warnings.append(f"{item}: {ANNOTATION}: {error}")
    return codes
