"""`corepy run`: run a command with corepy as the system's resolver."""

import os
import re
import shlex
import signal
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import msgspec

from corepy import ConfigError
from corepy.control.client import CONTROL_VARIABLE, TOKEN_VARIABLE, ControlClient
from corepy.control.endpoint import ControlError
from corepy.control.fault import read_words
from corepy.control.machine import take_proxies

from .. import app, terminal
from ..errors import CommandError
from ..report.causes import INPUTS_VARIABLE, Inputs
from ..report.gate import Gate, gate_options
from ..report.resolv_conf import ResolvConf
from .sandbox import loopback, namespaces, network, process, resolver_files, routing, server
from .sandbox.helper import Helper
from .sandbox.linux import UNNAMED, unnamed_file

OWN_FAILURE = 125
MAX_PIPED = 64 << 20


def _faults(text: str) -> list[dict[str, Any]]:
    """From the words of the `faults` directive."""
    return [spec.body() for _, spec in read_words([shlex.split(text)])]


@app.command(
    "corepy run --override 'api.example.com A 127.0.0.1' -- curl http://api.example.com:8080",
    "corepy run --fault 'name db.* delay 2s' -- go test ./...",
    "corepy run -f k8s/ -o html -- pytest > dns.html",
    "corepy run -f k8s/ -n shop --offline --report -- pytest",
    epilog="The exit status is the command's: or 1 if it succeeds and the gate fails, 125 if "
    "corepy fails, 126 if the command cannot be run, and 127 if it is not found.",
    context_settings={"allow_interspersed_args": False},
)
@click.option(
    "-conf", "--conf", metavar="FILE", help="Default: forward to this machine's resolver."
)
@click.option("-f", "--filename", metavar="PATH", multiple=True, help="Serve these manifests.")
@app.namespace_option("Resolve as a pod of this namespace.")
@click.option("--override", metavar="LINE", multiple=True, help="Such as 'db.test A 127.0.0.1'.")
@click.option(
    "--fault",
    metavar="WORDS",
    multiple=True,
    type=app.parsed_by(_faults),
    help="Such as 'name db.* rcode SERVFAIL'.",
)
@click.option("--offline", is_flag=True, help="No way out, not even to this machine's loopback.")
@click.option("--report", is_flag=True, help="Afterwards, print corepy report to standard error.")
@gate_options
@app.output_option("github", "html")
@click.argument("command", nargs=-1, metavar="-- COMMAND...")
def run(command: Sequence[str], **flags: Any) -> int:
    """Run a command and its children with corepy as the system's resolver.

    It needs Linux but no root, and changes nothing outside. Inside, COREPY_CONTROL is the URL of
    the control API. -f, --override and --fault may be repeated.
    """
    if not command:
        raise click.UsageError("the command is missing; write it after --")
    try:
        if sys.platform != "linux":
            fix = "use a Linux container, or in Python the fixture's patch_resolver()"
            raise CommandError(f"it needs Linux's namespaces; {fix}")
        return _run(list(command), **flags)
    except (CommandError, ConfigError, ControlError, OSError) as error:
        cause = re.sub(rf"^{UNNAMED}\d+", "the piped or rendered manifests", str(error))
        raise CommandError(cause, OWN_FAILURE) from None


def _run(
    command: list[str],
    conf: str | None,
    filename: Sequence[str],
    namespace: str | None,
    override: Sequence[str],
    fault: Sequence[list[dict[str, Any]]],
    offline: bool,
    report: bool,
    gate: Gate,
    output: str,
) -> int:
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass  # A closed standard stream must not lend its number to a socket.
    os.close(spare)
    page = os.dup(1) if output == "html" else None
    if page:
        os.dup2(2, 1)  # The command's own output must not land in the page.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if callable(signal.getsignal(number)):  # The application's must not reach the forks.
            signal.signal(number, signal.SIG_DFL)
    files = [path for name in filename for path in _manifests(name, namespace)]
    inputs = Inputs(conf and str(Path(conf).absolute()), files, namespace)
    control = _enter_sandbox(inputs, offline)
    os.environ.pop(TOKEN_VARIABLE, None)
    if proxies := take_proxies():
        cause = "a proxy would look names up without corepy"
        terminal.warn(f"the command runs without {', '.join(proxies)}, for {cause}")
    for line in override:
        ControlClient({"--override": control}).add_record(line)
    for fields in (fields for faults in fault for fields in faults):
        ControlClient({"--fault": control}).add_fault(fields)
    inputs = server.as_explain_needs(inputs)
    readable = Inputs() if any(name.startswith(UNNAMED) for name in files) else inputs
    variables = {
        CONTROL_VARIABLE: f"http://{control}",
        INPUTS_VARIABLE: msgspec.json.encode(readable).decode(),
    }
    if not (report or gate.is_wanted or gate.since or output != "text"):
        process.become(command, variables)
    status = process.run_as_child(command, variables)
    if page:
        os.dup2(page, 1)
    from ..report.command import make_report, show

    try:
        found = make_report(ControlClient(control), inputs, gate=gate)
        terminal.say(err=True)  # The command's last line may have no end.
        verdict = show(found, output, err=True)
    except (ControlError, OSError) as error:
        terminal.error(f"there is no report: {error}")
        verdict = OWN_FAILURE if gate.is_wanted else 0
    return process.end_like(status) or verdict


def _enter_sandbox(inputs: Inputs, offline: bool) -> str:
    """From here on this process resolves through a corepy of its own. Returns its API's address."""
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
    routing.divert_dns()
    started = Helper(lambda link: server.serve(link, inputs, machine, offline)).result()
    own = replace(machine, nameservers=[namespaces.SERVER_ADDRESS])
    if inputs.files or inputs.namespace:
        own = own.for_pod(inputs.namespace or "default", started["domain"])
    covered = resolver_files.use_resolver(str(own), resolver_files.own_hosts())
    Helper(lambda link: resolver_files.keep_covered(link, covered)).result()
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
