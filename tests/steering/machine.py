"""A developer's machine, in namespaces with no way out. It lasts until its input closes.

Its resolver, and the web server of example.com, are on a second host. It has a web server on
loopback too. An ordinary user can read this checkout and its Python, and open /dev/net/tun.
"""

import os
import socket
import stat
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT))

from tests.lab import sandbox  # noqa: E402

WEB_PORT = 8080
EXAMPLE = "192.0.2.1"


class SaysItsAddress(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.connection.getsockname()[0].encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class WebServer(ThreadingHTTPServer):
    def server_bind(self):  # without the look-up of its own name
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()


def serve_web(host, port):
    server = WebServer((host, port), SaysItsAddress)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    return server


def open_to_all(folders):
    """Put an open folder over each closed one above these, with only these in it."""
    handles = {folder: os.open(folder, os.O_PATH) for folder in sorted(folders)}
    for folder, handle in handles.items():
        for above in reversed([folder, *folder.parents]):
            if above.exists() and not above.stat().st_mode & stat.S_IXOTH:
                sandbox.shell(f"mount -t tmpfs -o mode=755 tmpfs {above}")
        if not folder.exists():
            folder.mkdir(parents=True)
            sandbox.shell(f"mount -c --bind /proc/{os.getpid()}/fd/{handle} {folder}")


def main():
    with sandbox.pod() as work, sandbox.upstream(work):
        with (work / "resolv.conf").open("a") as resolv_conf:
            resolv_conf.write("options timeout:2 attempts:1\n")
        sandbox.shell(f"ip route add default via {sandbox.UPSTREAM}")
        sandbox.shell(f"{sandbox.ON_UPSTREAM} ip addr add {EXAMPLE}/32 dev eth0")
        sandbox.shell("mount -t tmpfs -o mode=755 tmpfs /dev/net")
        sandbox.shell("mknod -m 666 /dev/net/tun c 10 200")
        serve_web("0.0.0.0", WEB_PORT)
        far = [*sandbox.ON_UPSTREAM.split(), sys.executable, __file__, "far"]
        with sandbox.running(far, work / "web.log"):
            sandbox.wait_for(lambda: socket.create_connection((EXAMPLE, 80)).close() or 1, "web")
            open_to_all({Path(x).resolve() for x in (sys.base_prefix, sys.prefix, ROOT)})
            print("ready", flush=True)
            sys.stdin.read()


if __name__ == "__main__":
    if sys.argv[1:] == ["far"]:
        WebServer((EXAMPLE, 80), SaysItsAddress).serve_forever()
    main()
