"""The application: its commands, the flags that they share, and how they end.

A command is a function, or a coroutine function, that returns its exit code or None:

    @app.command("corepy status -o json")
    @app.cluster_options
    @app.output_option()
    async def status(source: Source, output: str) -> int | None:
        '''The text of its help.'''
"""

import asyncio
import inspect
import re
import signal
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Any, TypeVar

import click
from click.shell_completion import CompletionItem, get_completion_class

from corepy import ConfigError, printable, suggest
from corepy.cli import COMPLETE_VARIABLE, server_flags
from corepy.kube import ApiError, DiscoveryError, Source
from corepy.plugin.registry import origin_of, registered

from . import terminal
from .errors import CANNOT_START, FAILED, OK, CommandError

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

COMMANDS = {
    "Use corepy as a cluster's DNS": {
        "up": ("deploy.up:main", "Put corepy in the place of a test cluster's CoreDNS."),
        "status": ("deploy.status:main", "Show which server answers, and what is set on it."),
        "down": ("deploy.down:main", "Bring CoreDNS back, and remove what up made."),
    },
    "Find out why a name fails": {
        "explain": ("explain.command:explain", "Say why a name does or does not resolve."),
        "lint": ("lint.command:lint", "Find DNS mistakes in manifests or in a cluster."),
        "records": ("records:records", "List the records that a cluster publishes."),
        "queries": ("steer.queries:queries", "Show the queries that the server has answered."),
        "report": ("report.command:report", "Sum up who looked up what, and what failed."),
        "ui": ("ui.command:ui", "Open a live page with the failures and a map of look-ups."),
    },
    "Change answers in a test": {
        "run": ("run.command:run", "Run a program with corepy as its resolver."),
        "override": ("steer.override:override", "Give a name the records that you choose."),
        "fault": ("steer.fault:fault", "Make look-ups of a name fail or slow down."),
        "reset": ("steer.reset:reset", "Remove overrides and faults."),
    },
    "Set up": {
        "check": ("check:check", "Validate a Corefile, and print each block's chain."),
        "completion": ("app:completion", "Print the script that completes commands in a shell."),
    },
}
"""By job, each command's place in this package and its summary. It is imported when it is run."""

_REMOVED = {
    "install": "run corepy up, which takes the same --image, --plugin and --corefile",
    "uninstall": "run corepy down, which also undoes an earlier corepy install",
}
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


def main(arguments: list[str]) -> int:
    with _unwinding() as received:
        try:
            status = _corepy.main(arguments, "corepy", COMPLETE_VARIABLE, standalone_mode=False)
            return int(status or OK)
        except click.Abort:
            return 128 + received[0]
        except click.ClickException as error:
            terminal.error(error.format_message())
            if context := getattr(error, "ctx", None):
                terminal.say(f"See {context.command_path} --help.", err=True)
            return CANNOT_START
        except CommandError as error:
            terminal.error(str(error))
            return error.status
        except (ConfigError, ApiError, DiscoveryError) as error:
            terminal.error(printable(str(error)))
            return FAILED if isinstance(error, DiscoveryError) else CANNOT_START
        except Exception:  # Python would print it with its secrets, and exit as if for a "no".
            terminal.say_lines(traceback.format_exc().rstrip(), err=True)
            return CANNOT_START


@contextmanager
def _unwinding() -> Iterator[list[int]]:
    """Treat SIGTERM and SIGHUP as Ctrl-C, so that a command undoes what it has begun."""
    received: list[int] = [signal.SIGINT]

    def interrupt(number: int, frame: Any) -> None:
        received[0] = number
        handler = signal.getsignal(signal.SIGINT)  # asyncio's cancels the command's task
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    handled = [x for x in _ENDING_SIGNALS if signal.getsignal(x) is signal.SIG_DFL]
    for number in handled:
        signal.signal(number, interrupt)
    try:
        yield received
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)


class Command(click.Command):
    examples: tuple[str, ...] = ()

    def invoke(self, ctx: click.Context) -> Any:
        flags = ctx.params
        if "kubeconfig" in flags:
            flags["source"] = Source(
                kubeconfig=flags.pop("kubeconfig"), context=flags.pop("context")
            )
        try:
            result = super().invoke(ctx)
            return asyncio.run(result) if inspect.iscoroutine(result) else result
        except KeyboardInterrupt:
            raise click.Abort from None
        except BrokenPipeError:  # click would exit with 1, which says "no"
            return 128 + signal.SIGPIPE

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            formatter.write("".join(f"  {example}\n" for example in self.examples))
        super().format_epilog(ctx, formatter)


def command(*examples: str, **settings: Any) -> Callable[[Callable[..., Any]], Command]:
    """`settings` are click's, such as `epilog` and `context_settings`."""

    def make(function: Callable[..., Any]) -> Command:
        made = click.command(cls=Command, **settings)(function)
        made.examples = examples
        return made

    return make


def parsed_by(parse: Callable[[str], T]) -> Callable[[Any], T]:
    """The type of a flag or an argument, from a function that raises ValueError with the cause."""

    def text(value: Any) -> T:
        try:
            return parse(value) if isinstance(value, str) else value
        except ValueError as error:
            raise click.BadParameter(printable(str(error))) from None

    return text


def cluster_options(function: F) -> F:
    """--kubeconfig and --context, which the command gets as one `source`."""
    context = click.option(
        "--context", metavar="NAME", help="The kubeconfig's context. Default: the current one."
    )
    kubeconfig = click.option(
        "--kubeconfig",
        type=click.Path(path_type=Path, readable=False),
        help="Default: the files in $KUBECONFIG, or ~/.kube/config.",
    )
    return kubeconfig(context(function))


def namespace_option(help: str) -> Callable[[F], F]:
    """-n, which the command gets as `namespace`: None means the context's."""
    return click.option("-n", "--namespace", metavar="NAME", type=parsed_by(_namespace), help=help)


def output_option(*more_formats: str) -> Callable[[F], F]:
    formats = click.Choice(("text", "json", *more_formats))
    return click.option("-o", "--output", type=formats, default="text", help="Default: text.")


def _namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?", text):
        raise ValueError(f"{text!r:.80} is not the name of a namespace")
    return text


def _all_commands() -> dict[str, dict[str, tuple[str, str]]]:
    """Ours, and those that other packages register. One of theirs cannot replace one of ours."""
    ours = {
        job: {name: (f"{__package__}.{place}", summary) for name, (place, summary) in of.items()}
        for job, of in COMMANDS.items()
    }
    others = {
        name: (point.value, f"From {origin_of(point)}.")
        for name, point in registered("corepy.commands").items()
        if not any(name in commands for commands in COMMANDS.values())
    }
    return ours | ({"From other packages": others} if others else {})


class _Application(click.Group):
    """It imports a command only to run it, or to show its own help."""

    def _known(self) -> dict[str, tuple[str, str]]:
        return {name: x for commands in _all_commands().values() for name, x in commands.items()}

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """As in kubectl, the shared flags may stand before the command."""
        end = 0
        while end < len(args) and re.match("-n|--(namespace|context|kubeconfig)", args[end]):
            end += 1 if re.match("-n.|.*=", args[end]) else 2
        if end and end >= len(args) and not ctx.resilient_parsing:
            ctx.fail("name a command")
        return super().parse_args(ctx, [*args[end : end + 1], *args[:end], *args[end + 1 :]])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in (known := self._known()):
            if ctx.resilient_parsing:
                return None
            if cmd_name in _REMOVED:
                ctx.fail(f"corepy {cmd_name} has been removed; {_REMOVED[cmd_name]}")
            fix = f"write -conf {cmd_name}" if Path(cmd_name).is_file() else ""
            ctx.fail(f"unknown command {cmd_name!r}; {fix or suggest(cmd_name, sorted(known))}")
        found = EntryPoint(cmd_name, known[cmd_name][0], "corepy.commands").load()
        return found if isinstance(found, click.Command) else _Registered(cmd_name, found)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        known = self._known().items()
        return [
            CompletionItem(x, help=about) for x, (_, about) in known if x.startswith(incomplete)
        ]

    def format_usage(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write_usage("corepy", "[SERVER FLAGS]")
        formatter.write_usage("corepy", "COMMAND [ARGUMENTS]", prefix=" " * len("Usage: "))

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for job, commands in _all_commands().items():
            with formatter.section(job):
                formatter.write_dl([(f"{name:10}", about) for name, (_, about) in commands.items()])
        with formatter.section("Server flags, as in CoreDNS"):
            formatter.write_dl(server_flags())


class _Registered(click.Command):
    """Another package's `main(arguments) -> int`, which parses its own flags."""

    def __init__(self, name: str, main: Callable[[list[str]], int]) -> None:
        super().__init__(name, add_help_option=False)
        self._main = main

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.args = args
        return []

    def invoke(self, ctx: click.Context) -> int:
        try:
            return self._main(ctx.args)
        except ConfigError as error:
            raise CommandError(printable(str(error))) from None


_corepy = _Application(
    "corepy",
    help="A DNS server that reads a CoreDNS Corefile. With no command, it runs the server.",
    epilog="corepy COMMAND --help shows a command's flags, with examples.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


@command(
    "source <(corepy completion bash)    # in ~/.bashrc",
    "source <(corepy completion zsh)     # in ~/.zshrc, after compinit",
    "corepy completion fish | source     # in ~/.config/fish/config.fish",
)
@click.argument("shell", type=click.Choice(("bash", "zsh", "fish")))
def completion(shell: str) -> None:
    """Print the script that makes a shell complete corepy's commands and flags."""
    script = get_completion_class(shell)
    assert script
    click.echo(script(_corepy, {}, "corepy", COMPLETE_VARIABLE).source())
