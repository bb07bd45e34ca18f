"""`corepy lint`: find the faults that keep cluster names from resolving."""

import sys

from corepy import ConfigError, printable

from . import inputs, output
from .cause import Cause
from .checks import findings
from .server import Server

_DESCRIPTION = """\
Run the checks of `corepy explain` over all objects in manifests, or in the cluster of your
kubeconfig, and print each finding with its file and line. Correct manifests print nothing.
On a cluster, -n reports only that namespace."""
_EPILOG = """\
examples:
  corepy lint -f examples/app
  helm template shop ./chart | corepy lint -f - -n shop

exit status: 0 with no finding, 1 with any, 2 on bad use or input"""


def main(arguments: list[str]) -> int:
    flags = inputs.parse(inputs.make_parser("lint", _DESCRIPTION, _EPILOG), arguments)

    async def work(server: Server) -> int:
        if not server.scenes:
            raise ConfigError(server.setup.title, 0, "it does not use the kubernetes plugin")
        found = findings(server.scenes[0])
        if server.facts.live and flags.namespace:
            found = [cause for cause in found if f" {flags.namespace}/" in cause.object]
        if flags.output == "json":
            causes = [output.cause_json(cause) for cause in found]
            output.print_json({"findings": causes, "unchecked": output.unchecked(server.facts)})
        else:
            for cause in found:
                print(
                    printable(_line(cause)) + "\n" + output.wrapped("  fix: ", cause.fix, " " * 7)
                )
            if server.facts.live:  # From manifests, silence means that all is well.
                output.print_unchecked(server.facts, sys.stderr)
        return 1 if found else 0

    return inputs.run(flags, work)


def _line(cause: Cause) -> str:
    return ": ".join(str(x) for x in (cause.place, cause.code, cause.object, cause.message) if x)
