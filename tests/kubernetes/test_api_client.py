"""The API client, against the real API server."""

import asyncio
import socket

import msgspec
import pytest
from aiohttp import web
from kubernetes_asyncio.client import ApiClient, ApiException, CoreV1Api
from kubernetes_asyncio.watch import Watch

from corepy.kube import Source
from corepy.kube.client import ApiError, connect
from corepy.kube.client import requests as client_module
from corepy.testing import Harness
from tests.lab import objects, sandbox
from tests.support.server import eventually, free_port


async def test_writes_and_reads(cluster, namespace):
    service = objects.service(f"{namespace}/web", "None", "http:80")
    async with connect(Source(kubeconfig=cluster.admin_kubeconfig)) as client:
        assert (client.context, client.server, client.namespace) == ("test", cluster.url, "default")
        await client.request("POST", sandbox.collection(service), body=service)
        patched = await client.request(
            "PATCH",
            sandbox.location(service),
            body=[{"op": "add", "path": "/metadata/labels", "value": {"a": "b"}}],
            content_type="application/json-patch+json",
        )
        assert patched["metadata"]["labels"] == {"a": "b"}
        assert await client.request("GET", "/readyz") == "ok"


async def test_pages_are_sized_by_bytes(cluster, api, namespace, monkeypatch):
    monkeypatch.setattr(client_module, "PAGE_BYTES", 1)
    for name in "abcde":
        api.create(objects.service(f"{namespace}/{name}", "None", ""))
    async with connect(Source(kubeconfig=cluster.reader_kubeconfig)) as client:
        pages = client.pages(f"/api/v1/namespaces/{namespace}/services", {"limit": 2})
        names = [
            "".join(msgspec.json.decode(raw)["metadata"]["name"] for raw in page.items)
            async for page in pages
        ]
    assert names == ["ab", "c", "d", "e"]


async def test_refusal_has_the_servers_words(cluster):
    async with connect(Source(kubeconfig=cluster.reader_kubeconfig)) as client:
        with pytest.raises(ApiError, match='cannot list resource "secrets"') as refused:
            await client.request("GET", "/api/v1/secrets")
    assert refused.value.status == 403


async def test_impersonation(cluster):
    other = {"as": "ann", "as-groups": ["x", "y"], "as-user-extra": {"a.test/team": ["red"]}}
    kubeconfig = cluster.kubeconfig({"token": "admin", **other})
    async with connect(Source(kubeconfig=kubeconfig)) as client:
        path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
        user = (await client.request("POST", path, body={}))["status"]["userInfo"]
    assert user["username"] == "ann" and {"x", "y"} <= set(user["groups"])
    assert user["extra"] == {"a.test/team": ["red"]}


@pytest.mark.parametrize(("name", "trusted"), [("kubernetes.default", True), ("a.test", False)])
async def test_tls_server_name(cluster, name, trusted):
    kubeconfig = cluster.kubeconfig({"token": "admin"}, **{"tls-server-name": name})
    async with connect(Source(kubeconfig=kubeconfig)) as client:
        if trusted:
            assert await client.request("GET", "/readyz") == "ok"
        else:
            with pytest.raises(ApiError, match="certificate is not trusted"):
                await client.request("GET", "/readyz")


async def test_host_name_is_resolved_by_the_system(gateway, monkeypatch):
    monkeypatch.delattr("aiodns.DNSResolver.getaddrinfo")
    async with connect(Source(endpoint=f"localhost:{gateway.port}")) as client:
        assert (await client.request("GET", "/api/v1/namespaces"))["items"]


async def test_password_and_proxy_url(cluster, gateway):
    user, proxy = {"username": "ann", "password": "pw"}, {"proxy-url": gateway.url}
    kubeconfig = cluster.kubeconfig(user, server=f"http://127.0.0.1:{free_port()}", **proxy)
    async with connect(Source(kubeconfig=kubeconfig)) as client:
        assert (await client.request("GET", "/api/v1/namespaces"))["items"]
    assert gateway.calls[0].headers["Authorization"] == "Basic YW5uOnB3"


async def test_max_inflight_holds_requests_back(relay):
    relay.target = (mute := socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    source = Source(endpoint=f"127.0.0.1:{relay.port}", max_inflight=2)
    with mute:
        async with connect(source) as client:
            requests = [asyncio.create_task(client.request("GET", "/version")) for _ in range(5)]
            await asyncio.to_thread(eventually, lambda: relay.connections >= 2)
            await asyncio.sleep(0.2)
            assert relay.connections == 2
            relay.cut()
            failures = await asyncio.gather(*requests, return_exceptions=True)
    assert [failure.status for failure in failures] == [0] * 5


async def test_server_that_is_not_there():
    async with connect(Source(endpoint=f"127.0.0.1:{free_port()}")) as client:
        with pytest.raises(ApiError, match=r"cannot reach .* connection refused") as failed:
            await client.request("GET", "/version")
    assert failed.value.status == 0


@pytest.mark.parametrize("body", ["<html>", "{}", '{"metadata": {}}'])
async def test_reply_that_is_no_listing_is_not_an_empty_one(gateway, body):
    gateway.intercept = lambda call: web.Response(text=body)
    async with connect(Source(endpoint=gateway.url)) as client:
        with pytest.raises(ApiError, match="does not answer like an API server"):
            await anext(client.pages("/api/v1/services"))


async def test_a_commands_requests_go_through_the_library(cluster, monkeypatch):
    def recorded(self, method, url, **details):
        urls.append(url)
        return original(self, method, url, **details)

    urls, original = [], ApiClient.request
    monkeypatch.setattr(ApiClient, "request", recorded)
    async with connect(Source(kubeconfig=cluster.reader_kubeconfig)) as client:
        assert (await client.request("GET", "/version"))["major"] == "1"
    assert urls == [f"{cluster.url}/version"]


async def test_a_plugin_gets_a_ready_api_client(cluster, api, namespace):
    api.create(objects.service(f"{namespace}/web", "None", "http:80"))
    corefile = f". {{\nkubernetes cluster.local {{\nkubeconfig {cluster.reader_kubeconfig}\n}}\n}}"
    async with Harness(corefile) as server:
        async with await server.plugin("kubernetes").api_client() as first:
            services = await CoreV1Api(first).list_namespaced_service(namespace)
        assert services.items[0].spec.cluster_ip == "None"
        core = CoreV1Api(await server.plugin("kubernetes").api_client())
        async with Watch().stream(core.list_namespaced_service, namespace) as events:
            assert (await anext(events))["object"].metadata.name == "web"
        with pytest.raises(ApiException, match="Forbidden"):
            await core.list_namespaced_secret(namespace)


async def test_a_socks_proxy(cluster):
    async def copy(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def relay(reader, writer):
        """RFC 1928's CONNECT to an IPv4 address, which leads to the API server."""
        await reader.readexactly((await reader.readexactly(2))[1])
        writer.write(b"\5\0")
        await reader.readexactly(10)
        writer.write(b"\5\0\0\1" + bytes(6))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", cluster.port)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    port = free_port()
    far = {"server": f"https://127.0.0.1:{free_port()}", "proxy-url": f"socks5://127.0.0.1:{port}"}
    async with connect(Source(kubeconfig=cluster.kubeconfig({"token": "admin"}, **far))) as client:
        with pytest.raises(ApiError, match="the proxy failed"):
            await client.request("GET", "/readyz")
        proxy = await asyncio.start_server(relay, "127.0.0.1", port)
        assert await client.request("GET", "/readyz") == "ok"
    proxy.close()
