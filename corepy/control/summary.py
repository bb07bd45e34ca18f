"""What `GET /summary` gives: the evidence that a server keeps beside its journal."""

from typing import Annotated

from msgspec import Meta, Struct


class Cause(Struct, frozen=True, gc=False):
    """Why a query got its reply, as the server knew it then."""

    code: Annotated[
        str, Meta(description="fault, override, exception, error, or a code of corepy explain.")
    ]
    message: str
    plugin: str

    @classmethod
    def of_denial(cls, denial: str | None) -> "Cause | None":
        code, _, message = (denial or "").partition(": ")
        return cls(code, message, "kubernetes") if denial else None


class Row(Struct):
    """All queries of one workload for one name and type that ended alike."""

    name: Annotated[str, Meta(description="The name that was asked, with its last dot.")]
    written: Annotated[
        list[str], Meta(description="What a program may have written, the shortest first.")
    ]
    public: Annotated[list[str], Meta(description="Those of them under a top-level domain.")]
    type: str
    result: Annotated[str, Meta(description="The rcode, or NODATA, TRUNCATED or DROPPED.")]
    plugin: Annotated[str, Meta(description="The plugin that gave the first reply.")]
    left_as: Annotated[
        str | None, Meta(description="The name that left the cluster, or would have left it.")
    ]
    cause: Cause | None
    denial: Annotated[
        str | None,
        Meta(description="Why the cluster had no such record. Empty if it had; null if unknown."),
    ]
    count: int
    first: Annotated[float, Meta(description="In Unix seconds.")]
    last: Annotated[float, Meta(description="In Unix seconds.")]


class Workload(Struct):
    namespace: Annotated[str | None, Meta(description="Null for a client that is no known pod.")]
    name: Annotated[str, Meta(description="Such as Deployment/web, or else an address.")]
    search: Annotated[list[str], Meta(description="Its search path.")]
    ndots: int
    rows: list[Row]


class Gap(Struct, frozen=True):
    """A reason why queries may be missing from the evidence."""

    code: str
    message: str
    until: Annotated[
        float | None, Meta(description="It concerns no later query. Null if it still holds.")
    ] = None
    nameservers: Annotated[
        tuple[str, ...], Meta(description="It is no gap if all these are the cluster's DNS.")
    ] = ()


class EndedPod(Struct):
    """A pod that may have been a DNS server."""

    namespace: str
    name: str
    labels: dict[str, str]
    time: Annotated[float, Meta(description="When it began to end, in Unix seconds.")]


class Summary(Struct):
    started: Annotated[float, Meta(description="When the server began to keep it.")]
    now: Annotated[float, Meta(description="The server's clock, in Unix seconds.")]
    cluster_domain: str | None
    workloads: list[Workload]
    gaps: list[Gap]
    ended: list[EndedPod]
