"""A pod proves that it resolves `kubernetes.default` before `ready` lets it have traffic."""

import asyncio
import logging
import os
import random
import socket
from collections.abc import Callable

from corepy import TYPES, Configuration, Response, WireError, make_query

from .interfaces import ClusterZones

VARIABLE = "COREPY_SELF_TEST"
"""Holds the pod's own address. `corepy up` sets it."""
FAILED = "The self-test failed"
"""That command looks for this in a new pod's log."""
_TRIES, _PAUSE, _TIMEOUT = 5, 0.25, 3


class SelfTest:
    """One for the process: once it has passed, neither a reload nor a fault takes the pod out."""

    def __init__(self) -> None:
        self._pod = os.environ.get(VARIABLE, "")
        self.passed = not self._pod

    async def run(
        self, configuration: Configuration, is_ready: Callable[[], bool], log: logging.Logger
    ) -> None:
        failures = 0
        while not self.passed:
            if is_ready() and configuration.host.listening:
                if not (problem := await self.problem(configuration)):
                    self.passed = True
                    return
                failures += 1
                if failures == _TRIES:
                    log.error("%s, so this pod takes no traffic: %s", FAILED, problem)
            await asyncio.sleep(_PAUSE if failures < _TRIES else 5)

    async def problem(self, configuration: Configuration) -> str:
        """What is wrong with one query's reply, if anything."""
        blocks = configuration.blocks
        block = next((block for block in blocks if block.find(ClusterZones)), blocks[0])
        kubernetes = block.find(ClusterZones)
        zone = kubernetes.primary_zone if kubernetes else "cluster.local."
        name = f"kubernetes.default.svc.{zone}"
        # The kubelet gives each pod the cluster IP of that Service.
        expected = os.environ.get("KUBERNETES_PORT_443_TCP_ADDR", "")
        query = make_query(
            name, TYPES["AAAA" if ":" in expected else "A"], id=random.getrandbits(16)
        )
        host, port = next(iter(block.addresses), ""), block.keys[0][1]
        port = configuration.host.listening.get((host, port), port)
        target = self._pod if host in ("", "0.0.0.0", "::") else host
        try:
            response = Response.from_wire(await _exchange(query.data, target, port), query)
            found = [record.address for record in response.records()[0] if record.address]
        except (OSError, WireError) as error:
            return f"a query for {name} got no usable reply ({str(error) or 'timed out'})"
        if found and (not expected or expected in found):
            return ""
        got = " ".join(found) or f"{response.rcode} and no address"
        return f"a query for {name} got {got}" + (f", not {expected}" if expected else "")


async def _exchange(message: bytes, host: str, port: int) -> bytes:
    loop = asyncio.get_running_loop()
    with socket.socket(
        socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM
    ) as udp:
        udp.setblocking(False)
        udp.connect((host, port))
        udp.send(message)
        async with asyncio.timeout(_TIMEOUT):
            return await loop.sock_recv(udp, 65535)
