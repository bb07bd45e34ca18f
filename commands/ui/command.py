"""The command and its flags."""

import html
import threading
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from .. import app, terminal
from ..cluster.control import Servers, server_options
from ..errors import CANNOT_START, CommandError
from ..report.command import explain_options, inputs_of
from .controls import Controls
from .server import PageServer
from .watch import Watch


@app.command(
    "corepy ui -A",
    "corepy ui -n shop --port 8080 --no-browser",
    "corepy ui --address 127.0.0.1:8153 -f k8s/",
)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@explain_options
@server_options
def ui(
    servers: Servers,
    port: int,
    no_browser: bool,
    filename: Sequence[str],
    conf: str | None,
    output: str,
) -> None:
    """Open a live page that shows who looks up what, and why it fails. From there you can explain,
    break, slow or redirect a name. It is served on loopback until Ctrl-C.

    The address holds a key. Whoever has it can steer DNS with your rights.
    """
    for name in (*filename, *filter(None, [conf])):
        if not (Path(name).is_file() or Path(name).is_dir()):
            cause = f"{name} is no file or folder, and the page reads it again and again"
            raise CommandError(f"{cause}; name one that lasts", CANNOT_START)
    servers.needs_all = False
    inputs = inputs_of(servers, filename, conf)
    watch, controls = Watch(servers, inputs), Controls(servers, inputs)
    watch.check()
    routes = {
        "/state": lambda _: watch.state(controls),
        "/preview": controls.preview,
        "/fault": controls.add_fault,
        "/end": controls.end,
        "/explain": controls.explain,
    }
    try:
        server = PageServer(port, routes)
    except OSError as error:
        cause = f"cannot listen on port {port}: {error.strerror}"
        raise CommandError(f"{cause}; choose another with --port", CANNOT_START) from None
    with server, TemporaryDirectory(prefix="corepy-ui-") as private, suppress(KeyboardInterrupt):
        if output == "json":
            terminal.print_json({"url": server.url}, one_line=True)
        else:
            terminal.say("The page is at ", (server.url, "bold"))
            terminal.say("Ctrl-C ends it. A fault that you add there lasts until its time is up.")
        if not no_browser:
            _open_browser(server.url, Path(private, "corepy.html"))
        server.serve_forever()


def _open_browser(url: str, file: Path) -> None:
    """Through a private file, for every user can read a browser's command line."""
    file.write_text(f'<meta http-equiv="refresh" content="0; url={html.escape(url)}">')

    def open_it() -> None:
        with suppress(webbrowser.Error):
            browser = webbrowser.get()
            if browser.name not in ("www-browser", "links", "elinks", "lynx", "w3m"):
                browser.open(file.as_uri())

    threading.Thread(target=open_it, daemon=True).start()
