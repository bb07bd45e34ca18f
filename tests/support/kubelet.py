"""The kubelet's port-forward, for an API server that has no node. tests/node has the real one."""

import asyncio
import ssl
import threading
from contextlib import contextmanager, suppress

import trustme
from aiohttp import web

from tests.lab import objects


class Kubelet:
    def __init__(self, api, name):
        self._api, self.name = api, name
        self._addresses, self.forwards = {}, []

    def run_pod(self, place, labels, control_address):
        """A running pod NAMESPACE/NAME, whose forwarded ports all lead to this address."""
        pod = objects.pod(place, "10.244.9.1", labels)
        pod["spec"]["nodeName"] = self.name
        self._addresses[place] = control_address.split(":")
        self._api.create(pod)

    async def forward(self, request):
        socket = web.WebSocketResponse(protocols=["v4.channel.k8s.io"])
        await socket.prepare(request)
        self.forwards.append(place := request.match_info["pod"])
        for channel in (b"\0", b"\1"):
            await socket.send_bytes(channel + int(request.query["port"]).to_bytes(2, "little"))
        try:
            reader, writer = await asyncio.open_connection(*self._addresses[place])
        except OSError:
            await socket.send_bytes(b"\1error forwarding port: connect: connection refused")
            return socket

        async def send_back():
            with suppress(OSError):
                while data := await reader.read(32768):
                    await socket.send_bytes(b"\0" + data)
            await socket.close()

        sending = asyncio.create_task(send_back())
        async for message in socket:
            writer.write(message.data[1:])
        sending.cancel()
        writer.close()
        return socket


@contextmanager
def running_kubelet(api, name):
    kubelet, loop, app = Kubelet(api, name), asyncio.new_event_loop(), web.Application()
    app.router.add_get("/portForward/{pod:.*}", kubelet.forward)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    loop.run_until_complete((runner := web.AppRunner(app, shutdown_timeout=0.1)).setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start())
    status = {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": runner.addresses[0][1]}},
    }
    api.create(
        node := {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status}
    )
    (thread := threading.Thread(target=loop.run_forever)).start()
    try:
        yield kubelet
    finally:
        api.delete(node)
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
