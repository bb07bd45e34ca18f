"""Short ways to write DNSRecords, DNSFaults, Ingresses and Gateway API objects."""

import yaml

from tests.lab.objects import meta

GATEWAY_API = "gateway.networking.k8s.io"


def _object(api_version, kind, key, spec, labels=None, annotations=None, status=None):
    metadata = meta(key, labels) | ({"annotations": annotations} if annotations else {})
    item = {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}
    return item | ({"status": status} if status else {})


def dns_record(key, *records, **spec):
    return _object("corepy.test/v1", "DNSRecord", key, {"records": list(records), **spec})


def dns_fault(key, **spec):
    return _object("corepy.test/v1", "DNSFault", key, spec)


def balancer(*addresses):
    """The status of a Service or an Ingress."""
    entries = [{"ip" if address[-1].isdigit() else "hostname": address} for address in addresses]
    return {"loadBalancer": {"ingress": entries}}


def ingress(key, *hosts, class_name=None, at=None, annotations=None):
    spec = {"rules": [{"host": host} for host in hosts]}
    spec |= {"ingressClassName": class_name} if class_name else {}
    status = at and balancer(at)
    return _object("networking.k8s.io/v1", "Ingress", key, spec, None, annotations, status)


def ingress_class(name, controller, labels=None, default=False):
    marks = {"ingressclass.kubernetes.io/is-default-class": "true"} if default else None
    spec = {"controller": controller}
    return _object("networking.k8s.io/v1", "IngressClass", name, spec, labels, marks)


def gateway_class(name, controller):
    return _object(f"{GATEWAY_API}/v1", "GatewayClass", name, {"controllerName": controller})


def gateway(key, class_name, hostname=None, at=None, port=80):
    listener = {"name": "web", "port": port, "protocol": "HTTP"}
    listener |= {"allowedRoutes": {"namespaces": {"from": "All"}}}
    listener |= {"hostname": hostname} if hostname else {}
    spec = {"gatewayClassName": class_name, "listeners": [listener]}
    status = at and {"addresses": [{"value": at}]}
    return _object(f"{GATEWAY_API}/v1", "Gateway", key, spec, status=status)


def route(key, hostname, *parents, kind="HTTPRoute", version="v1"):
    spec = {"hostnames": [hostname], "parentRefs": [meta(parent) for parent in parents]}
    return _object(f"{GATEWAY_API}/{version}", kind, key, spec)


def ingress_route(key, rule, kind="IngressRoute", group="traefik.io", to="web", **spec):
    routes = [{"match": rule, "services": [{"name": to, "port": 80}]}]
    return _object(f"{group}/v1alpha1", kind, key, {"routes": routes, **spec})


def http_proxy(key, fqdn, to="web"):
    spec = {"virtualhost": {"fqdn": fqdn}, "routes": [{"services": [{"name": to, "port": 80}]}]}
    return _object("projectcontour.io/v1", "HTTPProxy", key, spec)


def istio_gateway(key, *hosts, **selector):
    server = {"port": {"number": 80, "name": "http", "protocol": "HTTP"}, "hosts": list(hosts)}
    spec = {"selector": selector, "servers": [server]}
    return _object("networking.istio.io/v1", "Gateway", key, spec)


def virtual_service(key, host, *gateways, to="web", **spec):
    spec |= {"hosts": [host], "http": [{"route": [{"destination": {"host": to}}]}]}
    spec |= {"gateways": list(gateways)} if gateways else {}
    return _object("networking.istio.io/v1", "VirtualService", key, spec)


def write_manifests(folder, *objects):
    """To cluster.yaml, in one step."""
    (folder / ".new").write_text(yaml.safe_dump_all(objects))
    (folder / ".new").replace(folder / "cluster.yaml")
