"""How grave each of lint's findings is, and which of them are silenced."""

import re
from collections.abc import Collection

from corepy import suggest
from corepy.kube.model import Object

from ..causes.cause import Cause
from ..sources.facts import Facts

ANNOTATION = "corepy.test/ignore"
ERROR, WARNING = "error", "warning"
# An error keeps a name from resolving. A warning does harm only if some client needs what it lacks.
CODES = {
    "dns-egress-blocked": (ERROR, "A NetworkPolicy keeps pods from the DNS pods."),
    "external-name-dangles": (ERROR, "An ExternalName points at nothing."),
    "external-name-is-ip": (ERROR, "An ExternalName holds an address."),
    "hidden-by-labels": (ERROR, "The Corefile's labels option hides a Service."),
    "hidden-by-namespaces": (ERROR, "The Corefile hides a namespace."),
    "host-network-dns-policy": (ERROR, "A pod uses a cluster name but not the cluster's DNS."),
    "hostname-missing": (ERROR, "A StatefulSet's pod has no hostname or subdomain."),
    "hostname-shadows-name": (WARNING, "Pods share one hostname."),
    "no-ready-endpoints": (ERROR, "A headless Service has no ready endpoint, or never will."),
    "no-such-port": (WARNING, "No pod has the port that a Service names."),
    "no-such-service": (WARNING, "A StatefulSet's serviceName names no Service."),
    "selector-matches-nothing": (ERROR, "A Service selects no pod."),
    "subdomain-mismatch": (ERROR, "A pod's subdomain is not its headless Service."),
    "unknown-reference": (ERROR, "A setting holds a cluster name that does not resolve."),
    "wrong-address-family": (ERROR, "A Service's pods have no address of its family."),
}


def severity(cause: Cause) -> str:
    return WARNING if cause.mild else CODES[cause.code][0]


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
