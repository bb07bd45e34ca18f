"""`explain` for other commands: many names against one reading of a cluster or of manifests."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from corepy import TYPES, normalize_name

from .cause import Cause
from .clients import Client
from .explanation import explain
from .inputs import Inputs, open_server


async def explain_names(
    questions: Iterable[tuple[str, str, str]],
    *,
    files: Sequence[str] = (),
    namespace: str | None = None,
    conf: Path | None = None,
    kubeconfig: Path | None = None,
    context: str | None = None,
) -> list[list[Cause]]:
    """The causes for each name, type and asking namespace. Raises ConfigError.

    There are none for a name that resolves or is not valid. These queries did reach the server,
    so no NetworkPolicy is blamed.
    """
    questions = list(questions)
    hints = {x for name, _, home in questions for x in (home, *name.split(".")[1:4])}
    inputs = Inputs(list(files), namespace, conf, kubeconfig, context)
    found: list[list[Cause]] = []
    async with open_server(inputs, sorted(hints)) as server:
        for name, type, home in questions:
            try:
                whole, _ = normalize_name(name), TYPES[type]
            except (KeyError, ValueError):
                found.append([])
                continue
            client = Client(server.facts, home or server.facts.namespace)
            asked = whole if name.endswith(".") or whole == "." else whole[:-1]
            found.append((await explain(server, asked, type, client)).causes)
    return found
