"""`make demo`: a server, an application that asks it, and `corepy ui`, which gets the arguments."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import application

COREPY = [sys.executable, "-m", "corepy"]
COREFILE = "examples/demo/Corefile"


def free_ports(*names: str) -> dict[str, int]:
    with ExitStack() as stack:
        held = {x: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for x in names}
        return {name: each.getsockname()[1] for name, each in held.items()}


def start(stack: ExitStack, *arguments: str, **how) -> subprocess.Popen:
    """In a group of its own, so that Ctrl-C ends the processes in order."""
    command = [*COREPY, *arguments]
    process = stack.enter_context(subprocess.Popen(command, process_group=0, **how))
    stack.callback(process.terminate)
    return process


def wait_for(server: subprocess.Popen, port: int) -> None:
    while server.poll() is None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    sys.exit("The demo's server did not start.")


def main(stack: ExitStack) -> int:
    try:
        socket.create_server((application.PODS[0][1], 0)).close()
    except OSError:
        aliases = " ".join(address for _, address, _ in application.PODS)
        sys.exit(f"The demo asks from {aliases}. On macOS: sudo ifconfig lo0 alias ADDRESS")
    os.chdir(Path(__file__).parents[2])
    token = Path(stack.enter_context(TemporaryDirectory()), "token")
    token.write_text(secrets.token_hex())
    ports = free_ports("DEMO_DNS", "DEMO_CONTROL", "DEMO_INTERNET")
    os.environ |= {name: str(port) for name, port in ports.items()}
    os.environ |= {"DEMO_TOKEN_FILE": str(token), "COREPY_TOKEN": token.read_text()}
    internet = start(stack, "-conf", f"{COREFILE}.internet", stdout=subprocess.DEVNULL)
    server = start(stack, "-conf", COREFILE, stdout=subprocess.DEVNULL)
    wait_for(internet, ports["DEMO_INTERNET"])
    wait_for(server, ports["DEMO_CONTROL"])
    application.start(ports["DEMO_DNS"])
    address = f"127.0.0.1:{ports['DEMO_CONTROL']}"
    return start(stack, "ui", "--address", address, "-conf", COREFILE, *sys.argv[1:]).wait()


if __name__ == "__main__":
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        sys.exit(main(stack))
