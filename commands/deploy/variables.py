"""The pods' variables and Secrets. No key or password goes into a ConfigMap or the Deployment."""

import base64
import re
from dataclasses import dataclass, field
from secrets import token_hex

import msgspec

from corepy import mark_secret
from corepy.kube.discovery import DnsDeployment
from corepy.redaction import find_secrets

from ..cluster import Cluster, Object, Ref
from ..errors import CommandError
from .settings.settings import Settings

GIVEN = "corepy/given"
"""An annotation of the pods, which says what of their variables and volumes the user gave."""
SECRETS_FOLDER = "/etc/corepy/secrets"
_KEY = "COREPY_KEY_"
_SECRET_NAME = re.compile(r"pass|pwd|secret|token|key|credential|auth", re.IGNORECASE)


class Given(msgspec.Struct, rename="camel"):
    version: int = 1
    env: tuple[str, ...] = ()
    secret_env: tuple[str, ...] = ()
    secret_files: tuple[str, ...] = ()
    revisions: tuple[str, ...] = ()
    """Of the user's Secrets, so that a new password starts new pods."""


def read_given(text: str | None) -> Given:
    try:
        return msgspec.json.decode(text or "{}", type=Given)
    except msgspec.DecodeError:
        raise CommandError(
            f"the annotation {GIVEN} of corepy's pods is damaged; remove it"
        ) from None


def without_keys(text: str, keys: dict[str, str]) -> str:
    """A Corefile's text with a variable in place of each secret. `keys` gains their values."""
    pieces, position = [], 0
    for start, end in find_secrets(text):
        if "{$" in text[start:end] or "{%" in text[start:end]:
            continue  # A variable's value is not searched for more of them.
        keys[name := f"{_KEY}{len(keys) + 1}"] = mark_secret(text[start:end])
        pieces += [text[position:start], f"{{${name}}}"]
        position = end
    return "".join(pieces) + text[position:]


def with_keys(text: str, values: dict[str, str]) -> str:
    return re.sub(rf"\{{\$({_KEY}\d+)\}}", lambda match: values.get(match[1], match[0]), text)


@dataclass
class Provided:
    """What the pods will find, for the check on this machine."""

    plain: dict[str, str] = field(default_factory=dict)
    secret: dict[str, str] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    objects: dict[Ref, Object] = field(default_factory=dict)


async def provide(
    cluster: Cluster,
    corepy: DnsDeployment,
    settings: Settings,
    keys: dict[str, str],
    made: dict[Ref, Object],
) -> Provided:
    """Give the pods their variables and Secrets."""
    provided, revisions = Provided(), []
    entries: dict[str, Object] = {}
    for name in dict.fromkeys([*settings.secret_env, *settings.secret_files]):
        contents, revision = await _read_secret(cluster, Ref("Secret", corepy.namespace, name))
        revisions.append(revision)
        if name in settings.secret_env:
            entries |= {key: _from_secret(name, key) for key in contents}
            provided.secret |= {key: _as_text(data) for key, data in contents.items()}
        if name in settings.secret_files:
            folder, volume = f"{SECRETS_FOLDER}/{name}", f"corepy-secret-{len(revisions)}"
            corepy.pod["volumes"].append({"name": volume, "secret": {"secretName": name}})
            mount = {"name": volume, "mountPath": folder, "readOnly": True}
            corepy.container["volumeMounts"].append(mount)
            provided.files |= {f"{folder}/{key}": data for key, data in contents.items()}

    own = dict(keys)
    for name, value in settings.env.items():
        if name in settings.private or _SECRET_NAME.search(name) or find_secrets(value):
            own[name] = mark_secret(value)
        else:
            provided.plain[name] = value
            provided.secret.pop(name, None)
            entries[name] = {"value": value.replace("$", "$$")}  # Kubernetes expands $(NAME)
    if own:
        data = {name: base64.b64encode(value.encode()).decode() for name, value in own.items()}
        # A name made from the content would let anyone test guesses of a password.
        same = (ref for ref, item in made.items() if ref.kind == "Secret" and item["data"] == data)
        ref = next(same, Ref("Secret", corepy.namespace, f"corepy-{token_hex(5)}"))
        provided.objects[ref] = {"immutable": True, "data": data}
        provided.secret |= own
        entries |= {name: _from_secret(ref.name, name) for name in own}

    inherited = [entry for entry in corepy.container["env"] if entry["name"] not in entries]
    corepy.container["env"] = inherited + [
        {"name": name} | x for name, x in sorted(entries.items())
    ]
    names = tuple(sorted(settings.env)), settings.secret_env, settings.secret_files
    if any(names):
        notes = corepy.deployment["spec"]["template"]["metadata"]["annotations"]
        notes[GIVEN] = msgspec.json.encode(Given(1, *names, tuple(revisions))).decode()
    return provided


async def _read_secret(cluster: Cluster, ref: Ref) -> tuple[dict[str, bytes], str]:
    if (stored := await cluster.get(ref)) is None:
        raise CommandError(
            f"there is no {ref}, and a pod reads only those of its own namespace; make it with: "
            f"kubectl -n {ref.namespace} create secret generic {ref.name} --from-literal KEY=VALUE"
        )
    contents = {key: base64.b64decode(data) for key, data in stored.get("data", {}).items()}
    for data in contents.values():
        mark_secret(_as_text(data).strip()[:4096])
    return contents, stored["metadata"]["resourceVersion"]


def _as_text(data: bytes) -> str:
    return data.replace(b"\0", b"").decode(errors="replace")


def _from_secret(name: str, key: str) -> Object:
    return {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}
