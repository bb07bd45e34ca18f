"""`corepy run`: run a command with corepy as the system's resolver."""

import argparse
import os
import re
import shlex
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from corepy import ConfigError
from corepy.control.client import CONTROL_VARIABLE, TOKEN_VARIABLE, ControlClient
from corepy.control.endpoint import ControlError

from .errors import CommandError, complain
from .fault_words import read_faults
from .inputs import UNNAMED, VARIABLE, Inputs, namespace_name, unnamed_file
from .resolv_conf import ResolvConf

OWN_FAILURE = 125
MAX_PIPED = 64 << 20
_USAGE = """corepy run [-conf F] [-f MANIFESTS]... [-n NAMESPACE] [--override LINE]...
                  [--fault WORDS]... [--offline] [--report] -- COMMAND..."""
_DESCRIPTION = """\
Run a command and its children with corepy as the system's resolver. It needs Linux but no root,
and changes nothing outside. Inside, COREPY_CONTROL is the URL of the control API."""
_EPILOG = """\
examples:
  corepy run --override 'api.example.com A 127.0.0.1' -- curl http://api.example.com:8080
  corepy run --fault 'name db.* delay 2s' -- go test ./...
  corepy run -f k8s/ -n shop --offline --report -- pytest

exit status: the command's; 125 if corepy fails, 126 if it cannot be run, 127 if it is not found"""


def main(arguments: list[str]) -> int:
    flags = _parse(arguments)
    try:
        if sys.platform != "linux":
            fix = "use a Linux container, or in Python the fixture's patch_resolver()"
            raise CommandError(f"it needs Linux's namespaces; {fix}")
        return _run(flags)
    except (CommandError, ConfigError, ControlError, OSError) as error:
        complain("run", error)
        return OWN_FAILURE


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "corepy run",
        _USAGE,
        _DESCRIPTION,
        _EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    many = partial(add, action="append", default=[])
    add("-conf", "--conf", metavar="F", help="default: forward to this machine's resolver")
    many("-f", "--filename", dest="files", metavar="MANIFESTS", help="serve them as a cluster")
    add("-n", "--namespace", type=namespace_name, help="resolve as a pod of this namespace")
    many("--override", metavar="LINE", help="a zone-file line, such as 'db.test A 127.0.0.1'")
    many("--fault", metavar="WORDS", type=_faults, help="such as 'name db.* rcode SERVFAIL'")
    add("--offline", action="store_true", help="no way out, not even to this machine's loopback")
    add("--report", action="store_true", help="afterwards, print corepy report to standard error")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    flags = parser.parse_args(arguments)
    if flags.command[:1] == ["--"]:
        del flags.command[0]
    if not flags.command:
        parser.error("the command is missing; write it after --")
    return flags


def _faults(text: str) -> list[dict[str, Any]]:
    try:
        return read_faults(shlex.split(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _run(flags: argparse.Namespace) -> int:
    from .sandbox import command, server

    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass  # A closed standard stream must not lend its number to a socket.
    os.close(spare)
    conf = flags.conf and str(Path(flags.conf).absolute())
    inputs = Inputs(
        conf,
        [path for name in flags.files for path in _manifests(name, flags.namespace)],
        flags.namespace,
    )
    try:
        control = _enter_sandbox(inputs, flags.offline)
    except CommandError as error:
        raise CommandError(
            re.sub(rf"^{UNNAMED}\d+", "the piped or rendered manifests", str(error))
        ) from None
    os.environ.pop(TOKEN_VARIABLE, None)
    client = ControlClient({"--override": control})
    for line in flags.override:
        client.add_record(line)
    client = ControlClient({"--fault": control})
    for faults in flags.fault:
        for fault in faults:
            client.add_fault(fault)
    inputs = server.as_explain_needs(inputs)
    variables = {CONTROL_VARIABLE: f"http://{control}", VARIABLE: inputs.encode()}
    if not flags.report:
        command.become(flags.command, variables)
    status = command.run_as_child(flags.command, variables)
    from .report import report_after_run

    try:
        report_after_run(ControlClient(control), inputs)
    except (ControlError, OSError) as error:
        complain("run", f"there is no report: {error}")
    return command.end_like(status)


def _enter_sandbox(inputs: Inputs, offline: bool) -> str:
    """From here on this process resolves through a corepy of its own. Returns its API's address."""
    from .sandbox import loopback, namespaces, network, resolver_files, server
    from .sandbox.helper import Helper

    machine, outside = ResolvConf.read(), None
    if not offline:
        programs, resolvers = network.find_programs(), loopback.stand_ins(machine.nameservers)
        pid = os.getpid()
        outside = Helper(lambda link: network.connect(link, pid, programs, resolvers))
    namespaces.enter_network()
    if outside:
        outside.go()
        import aiohttp.web  # noqa: F401 - the server's slowest import, while the network comes up

        outside.result()
    started = Helper(lambda link: server.serve(link, inputs, machine, offline)).result()
    own = replace(machine, nameservers=[namespaces.SERVER_ADDRESS])
    if inputs.files or inputs.namespace:
        own = own.for_pod(inputs.namespace or "default", started["domain"])
    resolver_files.use_resolver(str(own))
    return str(started["control"])


def _manifests(name: str, namespace: str | None) -> list[str]:
    """The server follows files, so what is rendered or piped is copied to one."""
    if name != "-" and not Path(name).is_fifo():
        from corepy.kube.manifests.render import rendered_parts

        texts, paths = rendered_parts(name, namespace or "default")
        return [str(x.absolute()) for x in (*(unnamed_file(t.encode()) for t in texts), *paths)]
    with open(0 if name == "-" else name, "rb", closefd=name != "-") as pipe:
        data = pipe.read(MAX_PIPED + 1)
    if not data.strip():
        raise CommandError(f"-f {name}: it is empty; check the command that writes it")
    return [str(unnamed_file(data))]
