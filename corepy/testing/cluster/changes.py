"""A test's records and faults as objects. They have a lease, so a killed test leaves none."""

import threading
import warnings
from contextlib import suppress
from http import HTTPStatus
from itertools import count
from secrets import token_hex

from ...control import objects
from ...control.change import Change, UnusedFaultError
from ...control.cluster import ClusterConnection
from ...control.endpoint import ControlError
from ...control.labels import LEASE_SECONDS, MADE_BY, RENEWAL
from ...kube import ApiError
from ...kube.client import Object

LEASE = 20
"""Seconds. It is renewed five times within them."""
WAIT_SECONDS = 90
"""Long enough for a replica that has crashed to count as gone."""
HIT_SECONDS = 10
"""How long a replica may take to report a fault's first hit."""
_INERT: dict[str, Object] = {
    "DNSRecord": {"records": ["ended.invalid. TXT ended"]},
    "DNSFault": {"name": "ended.invalid.", "rcode": "NXDOMAIN"},
}


class ObjectChange(Change):
    """It acts on every replica once it is made, and on none once it is removed."""

    def __init__(
        self, cluster: ClusterConnection, namespace: str, kind: str, spec: Object, must_hit: bool
    ) -> None:
        super().__init__([])
        self.ref, self.spec = objects.make(kind, f"test-{token_hex(5)}", namespace, spec)
        self._cluster, self._must_hit = cluster, must_hit
        self._labels = {MADE_BY: "fixture", LEASE_SECONDS: str(LEASE)}
        self._ended = threading.Event()
        threading.Thread(target=self._keep_renewing, daemon=True).start()
        try:
            objects.put_in_force(cluster, {self.ref: self.spec}, self._labels, WAIT_SECONDS)
            if pods := self._status().get("unreachablePods"):
                warnings.warn(f"{self.ref} cannot reach every pod: {'; '.join(pods)}", stacklevel=4)
        except BaseException:
            self._ended.set()
            raise

    def remove(self) -> None:
        self._end(interrupted=False)

    def _end(self, interrupted: bool) -> None:
        if self._ended.is_set():
            return
        try:
            self._status()
            is_unused = self._must_hit and not interrupted and not self._has_hit()
            if not interrupted:
                # A deletion has no status to wait for, but a spec that does nothing has.
                inert = {self.ref: _INERT[self.ref.kind]}
                objects.put_in_force(self._cluster, inert, self._labels, WAIT_SECONDS)
        finally:
            self._ended.set()
            objects.delete(self._cluster, self.ref)
        if is_unused:
            raise UnusedFaultError(
                f"the fault on {self.spec['name']} hit no query, so the test ran with working DNS; "
                f"check the name, and that a pod of {self.ref.namespace} looks it up afresh. If "
                "the fault need not hit, pass must_hit=False"
            )

    def _status(self) -> Object:
        if not (item := self._cluster.run(self._cluster.api.get(self.ref))):
            cause = f"{self.ref} was deleted, so the test ran on with unchanged DNS"
            raise ControlError(cause, HTTPStatus.NOT_FOUND)
        return dict(item.get("status", {}))

    def _has_hit(self) -> bool:
        def has_hit() -> object:
            status = self._status()
            return status.get("firstHitAt") or status.get("usage", {}).get("hits")

        try:
            objects.wait(has_hit, "", HIT_SECONDS)
        except ControlError as error:
            if error.status != HTTPStatus.GATEWAY_TIMEOUT:
                raise
            return False
        return True

    def _keep_renewing(self) -> None:
        api, merge = self._cluster.api, "application/merge-patch+json"
        for renewal in count():
            if self._ended.wait(LEASE / 5):
                return
            body = {"metadata": {"labels": {RENEWAL: str(renewal)}}}
            # If the lease runs out, the end of the change finds the object gone, and says so.
            with suppress(ApiError):
                self._cluster.run(
                    api.request("PATCH", self.ref.path, body=body, content_type=merge)
                )
