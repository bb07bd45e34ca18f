#!/usr/bin/env python3
"""Ask a DNS server each scenario's questions and compare its replies with the recorded ones."""

import argparse
import difflib
import itertools
import re
import socket
import sys
from pathlib import Path

import dns.exception
import dns.flags
import dns.message
import dns.rcode
import sandbox
import yaml

TTL_SLACK = 2  # a cached record may have aged this many seconds more or less than on record
SERIAL = re.compile(r"( SOA ns\S*\.dns\.\S+ \S+) \d+")  # the cluster zone's serial is a clock


def ask(question: str) -> list[str]:
    """Send 'NAME TYPE [option ...]' and describe the reply; README.md lists the options."""
    name, kind, *words = question.split()
    options = {key: value for key, _, value in (word.partition("=") for word in words)}
    query = dns.message.make_query(name, kind, options.get("class", "IN"))
    query.flags = dns.flags.from_text(options.get("flags", "rd").replace(",", " "))
    if "edns" in options:
        do = dns.flags.DO if "do" in options else 0
        query.use_edns(int(options.get("version", 0)), do, int(options["edns"]))
    server = options.get("to", "127.0.0.1"), int(options.get("port", 53))
    tcp = "tcp" in options
    try:
        wire = exchange(query.to_wire(), server, options.get("from", "127.0.0.1"), tcp=tcp)
        reply = dns.message.from_wire(wire, one_rr_per_rrset=True)
    except TimeoutError:
        return ["no reply"]
    except (OSError, dns.exception.DNSException) as error:
        return [f"broken reply: {error!r}"]
    lines = describe(reply)
    if reply.id != query.id or [str(q) for q in reply.question] != [str(query.question[0])]:
        lines.append("the id or the question is not echoed")
    if not tcp and len(wire) > max(512, query.payload):
        lines.append("larger than the client allows")
    return lines


def exchange(wire: bytes, server: tuple[str, int], source: str, *, tcp: bool) -> bytes:
    family = socket.AF_INET6 if ":" in server[0] else socket.AF_INET
    with socket.socket(family, socket.SOCK_STREAM if tcp else socket.SOCK_DGRAM) as sock:
        sock.settimeout(3)
        if family == socket.AF_INET:
            sock.bind((source, 0))
        sock.connect(server)
        if not tcp:
            sock.send(wire)
            return sock.recv(65535)
        sock.sendall(len(wire).to_bytes(2, "big") + wire)
        with sock.makefile("rb") as stream:
            return stream.read(int.from_bytes(stream.read(2), "big"))


def describe(reply: dns.message.Message) -> list[str]:
    """What a client can rely on: order within a set and a truncated reply's rest are left out."""
    if reply.flags & dns.flags.RA:  # CoreDNS adds `aa` to a forwarded reply once it is cached
        reply.flags &= ~dns.flags.AA
    head = [dns.rcode.to_text(reply.rcode()), dns.flags.to_text(reply.flags).lower()]
    if reply.edns >= 0:
        head.append("edns do" if reply.ednsflags & dns.flags.DO else "edns")
    lines = [" ".join(head)]
    if reply.flags & dns.flags.TC:
        return [*lines, *(["some answers"] if reply.answer else [])]
    for _, run in itertools.groupby(reply.answer, lambda rrset: (rrset.name, rrset.rdtype)):
        lines += sorted(f"answer {rrset}" for rrset in run)
    lines += sorted(f"authority {rrset}" for rrset in reply.authority)
    lines += sorted(f"additional {rrset}" for rrset in reply.additional)
    return [SERIAL.sub(r"\1 SERIAL", line) for line in lines]


def agree(expected: list[str], got: list[str]) -> bool:
    return len(expected) == len(got) and all(map(same_line, expected, got))


def same_line(expected: str, got: str) -> bool:
    if not expected.startswith(("answer", "authority", "additional")) or got.count(" ") < 3:
        return expected == got
    want, have = expected.split(" ", 3), got.split(" ", 3)
    slack = TTL_SLACK if int(want[2]) >= 5 else 0
    if not have[2].isdigit() or abs(int(want[2]) - int(have[2])) > slack:
        return False
    del want[2], have[2]
    return " ".join(want).lower() == " ".join(have).lower()


def read_cases(path: Path) -> list[tuple[str, list[str]]]:
    cases: list[tuple[str, list[str]]] = []
    for line in path.read_text().splitlines():
        if line.startswith("  "):
            cases[-1][1].append(line.strip())
        elif line:
            cases.append((line, []))
    return cases


def record(path: Path) -> None:
    lines = []
    for question, _ in read_cases(path):
        reply = [] if question.startswith("#") else ask(question)
        lines += [question, *(f"  {line}" for line in reply)]
    path.write_text("\n".join(lines) + "\n")


def check(path: Path) -> int:
    """Ask everything twice, so that a reply served from memory is checked too."""
    failed = 0
    for question, expected in read_cases(path):
        if question.startswith("#"):
            continue
        for attempt in ("first", "second"):
            got = ask(question)
            if not agree(expected, got):
                failed += 1
                print(f"FAIL {path.parent.name}: {question} ({attempt} time)")
                changes = list(difflib.unified_diff(expected, got, lineterm="", n=0))[2:]
                print(*(f"    {line}" for line in changes[:12] if line[0] != "@"), sep="\n")
                break
    return failed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help="folder names; all by default")
    parser.add_argument("--server", default="corepy", help="command that takes -conf FILE")
    parser.add_argument("--suite", type=Path, default=Path(__file__).parent / "scenarios")
    parser.add_argument("--record", action="store_true", help="overwrite the recorded replies")
    args = parser.parse_args()
    suite = args.suite.resolve()
    names = args.scenarios or sorted(path.parent.name for path in suite.glob("*/Corefile"))
    total = failed = 0
    with sandbox.pod() as work, sandbox.upstream(work), sandbox.cluster(work) as api:
        for item in yaml.safe_load_all((suite / "cluster.yaml").read_text()):
            api.create(item)
        for name in names:
            answers = suite / name / "answers.txt"
            count = sum(not question.startswith("#") for question, _ in read_cases(answers))
            try:
                with sandbox.dns_server(args.server, suite / name / "Corefile", work / "log"):
                    if args.record:
                        record(answers)
                    wrong = 0 if args.record else check(answers)
            except ChildProcessError as error:
                print(f"FAIL {name}: {error}")
                wrong = count
            print(f"{name}: {count - wrong} of {count}", flush=True)
            total, failed = total + count, failed + wrong
    print(f"{total - failed} passed, {failed} failed")
    return 1 if failed or not total else 0


if __name__ == "__main__":
    sys.exit(main())
