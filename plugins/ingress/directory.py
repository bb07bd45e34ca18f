"""Who has a host name: all claims to it are judged, and the best that leads somewhere wins."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from corepy import Block, Request
from corepy.kube import Cluster, Watch

from ..shared.lookups import SearchPaths, wildcard_is_too_wide, written_names
from .claims import Claim, Claims, NotFoundError, UnansweredError, covers, narrowness
from .controllers import service_keys
from .documents import Json, place, text, title
from .finder import Destination, Finder, Settings
from .gateways import Attachment, Gateways, NoGatewayError
from .kinds import KINDS, Kind, kind_of

_MAX_REMARKS = 3


class Target(NamedTuple):
    claim: Claim
    attachment: Attachment
    destination: Destination

    @property
    def namespace(self) -> str:
        return place(self.claim.item)[0]

    @property
    def narrowness(self) -> int:
        return narrowness(self.attachment.key)

    def __str__(self) -> str:
        who = _who(self.claim, self.attachment)
        return f"{who}, so it resolves to {self.destination.description}"


class Refusal(NamedTuple):
    claim: Claim
    attachment: Attachment | None
    error: UnansweredError

    def __str__(self) -> str:
        return f"{_who(self.claim, self.attachment)}, but the query is passed on: {self.error}"


class Verdict(NamedTuple):
    targets: list[Target]
    """Those for the narrowest key, the oldest first. With none, the query is passed on."""
    refusals: list[Refusal]
    """The most telling first."""

    @property
    def depends_on_asker(self) -> bool:
        first = self.targets[0]
        return any(
            other.namespace != first.namespace and other.destination != first.destination
            for other in self.targets
        )

    def target_for(self, namespace: str | None) -> Target:
        return next((x for x in self.targets if x.namespace == namespace), self.targets[0])

    def remarks(self, winner: Target) -> Iterator[str]:
        """On the claims that did not win, for a person who expected one of them to."""
        rivals = [x for x in self.targets if x.destination != winner.destination]
        for rival in rivals[:_MAX_REMARKS]:
            own = rival is self.target_for(rival.namespace)
            fate = f"wins in the namespace {rival.namespace}" if own else "is younger"
            yield f"{title(rival.claim.item)} has it too, and {fate}"
        exact = [x for x in self.refusals if narrowness(x.claim.key) >= winner.narrowness]
        for refusal in exact[:_MAX_REMARKS]:
            yield f"{title(refusal.claim.item)} has it too, but {refusal.error}"


class _LoopError(UnansweredError):
    """The claim's backend has the very name that is claimed."""


class Directory:
    """Make it before the kubernetes plugin starts."""

    def __init__(self, block: Block, kubernetes: Cluster, settings: Settings) -> None:
        self._claims, self._settings = Claims(), settings
        self._paths = SearchPaths(block, kubernetes)
        self._watches: dict[tuple[str, str], Watch] = {
            kind.id: kubernetes.watch(
                kind.api_version,
                kind.name,
                fields=["metadata.creationTimestamp", *kind.fields.split()],
                index=service_keys if kind.name == "Service" else None,
                on_change=partial(self._changed, kind),
                optional=True,
            )
            for kind in KINDS
        }

    def _changed(self, kind: Kind, old: Json | None, new: Json | None) -> None:
        owner = kind.id, place(new or old or {})
        self._claims.replace(owner, list(kind.claims(new)) if new else ())

    def names(self) -> list[str]:
        return self._claims.names()

    def verdict(self, request: Request | None, name: str) -> Verdict | None:
        """None if no object has the name."""
        if self._paths.cluster_zones.covers(name):
            return None
        if not (claims := self._claims.covering(request, name)):
            return None
        for gateway in {place(claim.item) for claim in claims if claim.listener is not None}:
            claims += self._claims.without_hosts(request, gateway)
        finder = Finder(self._watches, request, self._settings, self._paths.cluster_domain)
        targets: list[Target] = []
        refusals: list[Refusal] = []
        for claim in sorted(claims, key=_seniority):
            for outcome in self._judge(request, name, claim, finder):
                if isinstance(outcome, Target):
                    targets.append(outcome)
                elif outcome.attachment or claim.key:
                    refusals.append(outcome)
        for loop in [x for x in refusals if isinstance(x.error, _LoopError)]:
            targets = [target for target in targets if not _joins(target, loop, finder)]
        # A listener serves nothing by itself, so it yields to a route on another Gateway.
        if any(target.claim.gateways for target in targets):
            targets = [target for target in targets if target.claim.listener is None]
        best = max((target.narrowness for target in targets), default=0)
        refusals.sort(key=lambda x: (not isinstance(x.error, _LoopError), -narrowness(x.claim.key)))
        return Verdict([target for target in targets if target.narrowness == best], refusals)

    def _judge(
        self, request: Request | None, name: str, claim: Claim, finder: Finder
    ) -> Iterator[Target | Refusal]:
        try:
            attachments = self._attachments(request, name, claim)
        except UnansweredError as error:
            yield Refusal(claim, None, error)
            return
        for attachment in attachments:
            try:
                self._check_wildcard(request, name, attachment.key)
                for host in (x for backend in claim.backends for x in finder.behind(backend)):
                    if covers(attachment.key, host):
                        cause = f"its backend is {host[:-1]}, so an answer would lead in a circle"
                        raise _LoopError(cause)
                destination = finder.destination(attachment.front)
                if name in destination.hosts:
                    raise UnansweredError("its status gives this very name as its address")
                yield Target(claim, attachment, destination)
            except UnansweredError as error:
                yield Refusal(claim, attachment, error)

    def _attachments(self, request: Request | None, name: str, claim: Claim) -> list[Attachment]:
        if claim.allows and not claim.allows(name):
            raise UnansweredError("its rule matches no request for it")
        try:
            return Gateways(self._watches, request).attachments(claim, name)
        except NoGatewayError:
            if claim.key and "" in self._settings.services:
                return [Attachment(claim.item, claim.key)]
            raise

    def _check_wildcard(self, request: Request | None, name: str, key: str) -> None:
        if not key.startswith("*"):
            return
        parent = key.partition(".")[2]
        if wildcard_is_too_wide(parent):
            raise UnansweredError(f"*.{parent[:-1]} stands directly over a public suffix")
        if request is None or name.partition(".")[2] == parent:
            return
        # A name that is claimed itself is a whole name, whatever it ends in.
        stems = written_names(name, self._paths.node)[:-1]
        claimed = (x for x in stems if "." in x[:-1] and self._claims.covering(request, x))
        if written := next(claimed, None) or self._paths.passing_through(request, parent):
            cause = f"*.{parent[:-1]} does not take a look-up of {written[:-1]}"
            raise UnansweredError(f"{cause}, which only passes it along the search path")


def _who(claim: Claim, attachment: Attachment | None) -> str:
    other = attachment and attachment.front is not claim.item
    through = f" through {title(attachment.front)}" if attachment and other else ""
    return f"{title(claim.item)} has this host{through}"


def _seniority(claim: Claim) -> tuple[object, ...]:
    """As in the Gateway API, the older of two objects wins."""
    made = text(claim.item, "metadata.creationTimestamp")
    return not made, made, KINDS.index(kind_of(claim.item)), place(claim.item)


def _joins(target: Target, loop: Refusal, finder: Finder) -> bool:
    """Whether the target would send the name to the proxy that passes it on to that name."""
    assert loop.attachment
    if target.claim.listener is None and target.narrowness > narrowness(loop.attachment.key):
        return False
    try:
        return target.destination.hosts == finder.destination(loop.attachment.front).hosts
    except NotFoundError:
        return False
