"""`explain` asks the running corepy, and `status` tells of a misspelled kind."""

import json

PLUGIN = """
from corepy import Plugin

class Own(Plugin):
    name = "own"

    def link(self):
        self.block.plugin("kubernetes").watch("example.com/v1", "Wigdet")

    async def serve(self, request, next):
        if request.name == "own.test.":
            return request.reply("own.test. 5 A 192.0.2.9")
        return await next(request)
"""


def test_explain_shows_the_real_way(node, tmp_path):
    (tmp_path / "own.py").write_text(PLUGIN)
    node.up("--plugin", tmp_path / "own.py", "--add", "own")
    namespace, empty = node.namespace(), node.namespace()
    node.pod("client", namespace)

    def explain(name, *flags, home=namespace):
        command = "corepy", "explain", name, "-n", home, *flags
        return json.loads(node.run(*command, "-o", "json", check=False).stdout)

    ran = node.run("corepy", "explain", "own.test", "-n", namespace, "--from", "pod/client")
    print(ran.stdout)
    assert "NOERROR from own" in ran.stdout and "could not check" not in ran.stdout
    assert "Wigdet" in ran.stderr and "Wigdet" in node.run("corepy", "status").stderr
    assert not explain("own.test", "--no-trace")["resolves"]

    outside = explain("example.com")
    assert outside["resolves"] and outside["steps"][-1]["trace"]["hops"][-1]["upstream"]
    assert explain("nowhere.example.org")["causes"][0]["code"] == "upstream-denies"

    for home, who in (namespace, ["--from", "pod/client"]), (empty, []):
        node.run(
            "corepy", "fault", "example.com.", "--rcode", "REFUSED", "--count", "1", "-n", home
        )
        for _ in range(3):
            [cause] = explain("example.com.", *who, home=home)["causes"]
            assert cause["field"] == "control" and "DNSFault" in cause["message"]
    assert explain("example.com.", home="default")["resolves"]
    assert "example.com" not in node.run("corepy", "queries", "-n", namespace).stdout
    assert "status: REFUSED" in node.exec("client", namespace, "dig", "example.com.")
