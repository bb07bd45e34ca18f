"""The settings of an earlier run, read back from the Deployment that it made."""

import base64
from dataclasses import replace

from corepy import mark_secret
from corepy.kube.discovery import DnsDeployment, read_mounts

from ...cluster import Cluster, Object, Ref
from ..delivery.parts import UNPACK
from ..overlay import OVERLAY, OWN_COREFILE, PLUGINS_FOLDER, loading_order, read_overlay
from ..record import Record
from ..variables import GIVEN, read_given, with_keys
from .settings import Settings

KEPT = "kept from an earlier run (--reset drops it)"


async def read_earlier(
    cluster: Cluster, corepy: DnsDeployment, record: Record | None, made: dict[Ref, Object]
) -> Settings:
    files = (await read_mounts(cluster.client, corepy)).files
    values, private = {}, set()
    for entry in corepy.container.get("env", []):
        key = entry.get("valueFrom", {}).get("secretKeyRef", {})
        secret = made.get(Ref("Secret", corepy.namespace, key.get("name", "")), {})
        if (data := secret.get("data", {}).get(key.get("key"))) is not None:
            values[entry["name"]] = mark_secret(base64.b64decode(data).decode(errors="replace"))
            private.add(entry["name"])
        elif "valueFrom" not in entry:
            values[entry["name"]] = entry.get("value", "").replace("$$", "$")

    def text_of(path: str) -> str:
        return with_keys(files.get(path, b"").decode(errors="replace"), values)

    added, ingress = read_overlay(text_of(OVERLAY))
    folder = f"{PLUGINS_FOLDER}/"
    plugins = {p.removeprefix(folder): data for p, data in files.items() if p.startswith(folder)}
    plugins = {
        name: plugins[name] for name in loading_order(text_of(OVERLAY)) if name in plugins
    } | plugins
    notes = corepy.deployment["spec"]["template"]["metadata"].get("annotations", {})
    given = read_given(notes.get(GIVEN))
    origins = {("added", text): f"{text!r}, {KEPT}" for text in added}
    settings = Settings(
        plugins=plugins,
        added=added,
        corefile=text_of(OWN_COREFILE) if OWN_COREFILE in files else None,
        replicas=(record and corepy.replicas != record.replicas and corepy.replicas) or None,
        ingress=ingress,
        env={name: values[name] for name in given.env if name in values},
        secret_env=given.secret_env,
        secret_files=given.secret_files,
        origins=origins | {("corefile", ""): f"the Corefile {KEPT}"},
        private=frozenset(private),
    )
    if any(each["name"] == UNPACK for each in corepy.pod.get("initContainers", [])):
        return replace(settings, base_image=corepy.image)
    built = corepy.image.startswith("localhost/corepy:")  # by an earlier release, and not given
    return replace(settings, image=None if built else corepy.image)
