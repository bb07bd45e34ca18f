"""A store together with the source that keeps it filled."""

import logging
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from importlib import import_module
from typing import Protocol, cast

from corepy import Block, Directive

from .options import Options
from .store import Store


class SourceModule(Protocol):
    def validate(self, options: Options, block: Block, directive: Directive) -> None: ...

    def feed(
        self, store: Store, options: Options, *, pods: bool, log: logging.Logger
    ) -> AbstractAsyncContextManager[None]: ...


def source_of(options: Options) -> SourceModule:
    """Only the source in use is imported: each brings large libraries."""
    folder = "manifests" if options.source.manifests else "api"
    return cast(SourceModule, import_module(f".{folder}.source", __package__))


@asynccontextmanager
async def fed_store(options: Options, pods: bool, log: logging.Logger) -> AsyncIterator[Store]:
    store = Store(options.labels, options.namespace_labels)
    async with source_of(options).feed(store, options, pods=pods, log=log):
        yield store
