"""What the tests of dynamic updates share."""

import dns.update

from tests.support.zones import KEY, TSIG, exchange

RECORDS = "www A 10.0.0.1\nwww A 10.0.0.2\nwww TXT hello\nalias CNAME www\na.empty A 10.0.0.3"
FILE = "file db {\nreload 10ms\n}"


def corefile(options="", others=FILE, tsig=TSIG):
    return f"z.test {{\nbind 127.0.0.1\n{tsig}\nupdate {{\n{options}\n}}\ncache 3600\n{others}\n}}"


def message(*lines, zone="z.test.", key=KEY):
    """Each line is a method of dnspython's UpdateMessage with its arguments."""
    update = dns.update.UpdateMessage(zone, keyring=key)
    for line in lines:
        method, *words = line.split(maxsplit=4 if line.startswith(("add", "replace")) else 3)
        getattr(update, method)(*(int(word) if word.isdigit() else word for word in words))
    return update


async def send(server, *lines, client="127.0.0.1", **how):
    return (await exchange(server, message(*lines, **how), client=client)).rcode().name


async def serial(server):
    return int((await server.ask("z.test", "SOA")).values[0].split()[2])


async def values(server, name, type="A"):
    return sorted((await server.ask(f"{name}.z.test", type)).values)
