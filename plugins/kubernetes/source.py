"""Checking and opening the source that the options name.

Only the one in use is imported: each brings large libraries.
"""

import logging
from contextlib import AbstractAsyncContextManager

from corepy import Block, ConfigError, Directive, run_at_once
from corepy.kube import Source
from corepy.kube.errors import MissingFile
from corepy.kube.watch.table import Feed

_ELSEWHERE = "does not exist here; it must where the server runs"


def open_feed(source: Source, log: logging.Logger) -> AbstractAsyncContextManager[Feed]:
    if source.manifests:
        from corepy.kube.watch import from_manifests

        return from_manifests.open_feed(source, log)
    from corepy.kube.watch import from_api

    return from_api.open_feed(source, log)


def check_source(source: Source, block: Block, directive: Directive) -> None:
    """Raise ConfigError if its files are of no use. A check only warns of one that is missing."""
    if source.manifests:
        _check_manifests(source, block, directive)
    elif source.kubeconfig or source.endpoint or not block.checking:
        from corepy.kube.client.credentials import Credentials

        try:
            Credentials(source, in_cluster=True)
        except ConfigError as error:
            if not (block.checking and isinstance(error, MissingFile)):
                raise directive.error(str(error)) from None
            block.warn(directive, f"{error.file} {_ELSEWHERE}")


def _check_manifests(source: Source, block: Block, directive: Directive) -> None:
    from corepy.kube.watch.from_manifests import ManifestFiles

    present = []
    for path in source.manifests:
        try:
            path.stat()
            present.append(path)
        except OSError as error:
            if not (block.checking and isinstance(error, FileNotFoundError)):
                cause = f"cannot read {path}: {error.strerror}"
                raise directive.error(cause, "name a manifest file or a folder") from None
            block.warn(directive, f"{path} {_ELSEWHERE}")
    run_at_once(ManifestFiles(present, source.namespace).load())
