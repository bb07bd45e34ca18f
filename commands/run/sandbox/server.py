"""The corepy that answers a command. It runs in the command's network."""

import asyncio
import json
import logging
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from corepy import (
    ConfigError,
    Configuration,
    Corefile,
    Directive,
    Host,
    ServerBlock,
    build_configuration,
    parse_corefile,
)
from corepy.control import embedded
from corepy.control.machine import HOSTS
from corepy.report.logs import log, log_to_stdout
from corepy.report.output import STDOUT
from corepy.server.lifecycle import Server
from corepy_plugins.hosts import Hosts
from corepy_plugins.shared.interfaces import ClusterZones

from ...errors import CommandError
from ...report.causes import Inputs
from ...report.resolv_conf import ResolvConf
from .helper import Link
from .linux import unnamed_file
from .loopback import stand_ins
from .namespaces import SERVER_ADDRESS
from .resolver_files import use_resolver
from .routing import exempt_this_process

_DEFAULT = ". {\n    forward . /etc/resolv.conf\n}\n"
_KUBERNETES = """. {
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }
}"""
_SOURCES = ("endpoint", "kubeconfig", "manifests", "tls")
_PROBES = ("health", "ready")  # Nobody would ask them, and the command may need their ports.
_OWN = "corepy run"
_MACHINE_HOSTS = ". {\n    machine_hosts {\n        ttl 5\n        fallthrough\n    }\n}\n"


class MachineHosts(Hosts):
    """The command sees no /etc/hosts with these names, so that rules act on them too."""

    name = "machine_hosts"
    after = "hosts"
    replayable = True


def serve(link: Link, inputs: Inputs, machine: ResolvConf, offline: bool) -> None:
    """In a helper. The server's own resolv.conf leads to the machine's name servers."""
    upstreams = list(stand_ins(machine.nameservers))
    use_resolver(str(replace(machine, nameservers=upstreams)))
    log_to_stdout()
    log.setLevel(logging.WARNING)
    client = _client_manifest(inputs.namespace or "default")
    load = partial(_load, inputs=inputs, client=client, unreachable=upstreams if offline else [])
    exempt_this_process()
    try:
        asyncio.run(_serve(load, inputs, link))
    except ConfigError as error:  # A line of the built-in Corefile means nothing to the user.
        raise CommandError(re.sub(rf"^{_OWN}[:\d]* (kubernetes: )?", "", str(error))) from None
    finally:
        STDOUT.flush()


async def _serve(load: Callable[[Host], Configuration], inputs: Inputs, link: Link) -> None:
    server = Server(load)
    server.host.is_temporary = True
    link.when_owner_ends(server.host.request_exit)
    await server.start()
    assert server.host.configuration
    if inputs.files:
        from .rule_objects import check_objects

        await check_objects(server.host.configuration, inputs.files, inputs.namespace or "default")
    domain = _cluster_domain(server.host.configuration)
    link.send(control=embedded.control_address(server.host), domain=domain)
    await embedded.serve_until_exit(server)
    server.pipeline.close()  # Nobody waits for a delayed reply any more.
    await server.stop()


def _load(host: Host, inputs: Inputs, client: Path, unreachable: list[str]) -> Configuration:
    path = Path(inputs.conf or _OWN)
    corefile = parse_corefile(path, None if inputs.conf else _DEFAULT)
    for source in corefile.blocks:
        source.directives = [d for d in source.directives if d.name not in _PROBES]
    if inputs.files and corefile.blocks:
        _serve_manifests(corefile, inputs.files)
    if inputs.files or inputs.namespace:
        if not _kubernetes_directives(corefile):
            raise ConfigError(str(path), 0, "-n needs a cluster", "add -f MANIFESTS")
        _add_client(corefile, client, inputs.namespace)
    if HOSTS.exists() and corefile.blocks:
        _serve_machine_hosts(corefile)
    embedded.put_under_control(corefile, *([Directive("objects")] if inputs.files else []))
    count = len(corefile.blocks)
    if unreachable and count:  # A resolver that knows no name is quicker than a silent one.
        corefile.blocks += parse_corefile(_OWN, embedded.NOTHING_EXISTS).blocks
        corefile.blocks[-1].directives.append(Directive("bind", unreachable))
    configuration = build_configuration(corefile, path, host=host, plugins=[MachineHosts])
    for block in embedded.move_to_port(configuration.blocks[:count], 53):
        block.addresses = [SERVER_ADDRESS, "::"]
    return configuration


def _root_blocks(corefile: Corefile) -> list[ServerBlock]:
    return [b for b in corefile.blocks if any(re.match(r"(dns://)?\.(:|$)", k) for k in b.keys)]


def _serve_machine_hosts(corefile: Corefile) -> None:
    for block in corefile.blocks:
        block.directives += parse_corefile(_OWN, _MACHINE_HOSTS).blocks[0].directives
    if not _root_blocks(corefile):
        corefile.blocks += parse_corefile(_OWN, _MACHINE_HOSTS).blocks


def _serve_manifests(corefile: Corefile, files: list[str]) -> None:
    """They take the place of whatever cluster the Corefile names."""
    if not _kubernetes_directives(corefile):
        added = parse_corefile(_OWN, _KUBERNETES).blocks[0]
        if roots := _root_blocks(corefile):
            roots[0].directives += added.directives
        else:
            corefile.blocks.append(added)
    for directive in _kubernetes_directives(corefile):
        place = directive.file, directive.line
        directive.options[:] = [
            *(option for option in directive.options if option.name not in _SOURCES),
            Directive("manifests", files, (), *place),
        ]


def _add_client(corefile: Corefile, client: Path, namespace: str | None) -> None:
    """Add the manifest of the command's own Pod, so that a namespace's rules act on it."""
    for directive in _kubernetes_directives(corefile):
        if directive.option("manifests"):
            added = {"manifests": str(client), "manifests_namespace": namespace}
            place = directive.file, directive.line
            directive.options.extend(Directive(k, [v], (), *place) for k, v in added.items() if v)


def _client_manifest(namespace: str) -> Path:
    metadata = {"name": "corepy-run", "namespace": namespace}
    spec = {"containers": [{"name": "command"}]}
    addresses = [{"ip": "127.0.0.1"}, {"ip": "::1"}]
    status = {"phase": "Running", "podIP": "127.0.0.1", "podIPs": addresses}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}
    return unnamed_file(json.dumps(pod).encode())


def as_explain_needs(inputs: Inputs) -> Inputs:
    """Without a Corefile that lacks the `kubernetes` directive, which only this server adds."""
    if inputs.conf and not _kubernetes_directives(parse_corefile(inputs.conf)):
        return Inputs(None, inputs.files, inputs.namespace)
    return inputs


def _kubernetes_directives(corefile: Corefile) -> list[Directive]:
    return [d for block in corefile.blocks for d in block.directives if d.name == "kubernetes"]


def _cluster_domain(configuration: Configuration) -> str | None:
    return next((plugin.primary_zone for plugin in configuration.find_all(ClusterZones)), None)
