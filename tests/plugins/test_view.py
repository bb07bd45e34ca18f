import pytest

from corepy.testing import Harness
from tests.support.rules import refusal_of, serving, warnings_of


def view(expression):
    return f'view v {{\nexpr "{expression}"\n}}'


@pytest.mark.parametrize(
    "expression",
    [
        "name() == 'web.shop.test.' && type() == 'A' and class() == 'IN'",
        "client_ip() == '10.1.2.3' && port() == '40212' && proto() == 'udp'",
        "server_ip() == '127.0.0.1' && server_port() == '53'",
        "bufsize() == 1400 && do() && id() == 4660 && opcode() == 0 && size() == 42",
        "incidr(client_ip(), '10.0.0.0/8') && !incidr(client_ip(), '::/0')",
        "incidr('2001:db8::1', '2001:0DB8::/32') && incidr('::ffff:10.0.0.1', '10.0.0.9/24')",
        "metadata('view/name') == 'v' && metadata('no/label') == ''",
        "type() in ['A', 'AAAA'] && type() not in ['MX'] && 'a' in {a: 1} && 2 in 1..3",
        r"name() matches '^web\\..*\\.test\\.$' && name() not matches `^\d`",
        "name() startsWith 'web' && name() endsWith '.test.' && name() not contains 'x'",
        "1 + 2 * 3 == 7 && 7 / 2 == 3.5 && -7 % 3 == -1 && 2 ** 3 ** 2 == 512 && 0x10 == 16",
        "9223372036854775807 + 1 < 0 && 1 / 0 > 1e308 && 1_000 == 1e3",
        "1 < 2 <= 2 && not (3 > 2 > 2) && 'a' < 'b' && nil != name()",
        "true || false && false",
        "true or [][0]",
        "(do() ? 'a' : 'b') == 'a' && (nil ?? 1) == 1 && (if false { 1 } else { 2 }) == 2",
        "let labels = split(name(), '.'); labels[1] == 'shop' && labels[-1] == ''",
        "name()[:3] == 'web' && [1, 2, 3][1:] == [2, 3] && {a: {b: 1}}.a.b == 1",
        "{a: 1}.b?.c == nil && get([1], 5) == nil && [true][0] != 1",
        "all([1, 2], # > 0) && any(1..3, {# == 2}) && one(1..3, # == 2) && none([], #)",
        "(1..6 | filter(# % 2 == 0) | map(# * 10)) == [20, 40, 60] && count(1..6, # > 4) == 2",
        "find(1..6, # > 2) == 3 && findLast(1..6, # < 3) == 2 && any([[1]], any(#, # == 1))",
        "upper(trimSuffix(name(), '.test.')) == 'WEB.SHOP' && lower(trim(' A ')) == 'a'",
        "replace('a-b', '-', '.') + repeat('x', 2) == 'a.bxx' && indexOf('abc', 'c') == 2",
        "join(reverse(take(split(name(), '.'), 2)), '-') == 'shop-web' && len(name()) == 14",
        "int(port()) > 1024 && string(1.0) == '1' && float('1.5') == 1.5 && round(-2.5) == -3",
        "max(1, 2) == 2 && min([3, 1]) == 1 && sort(uniq([2, 1, 2])) == [1, 2] /* a comment */",
        " || ".join(f"name() == '{n}.'" for n in range(1000)) + " || true",
    ],
    ids=lambda text: text[:40],
)
@pytest.mark.replay("either")
async def test_expression_is_true_and_its_negation_is_not(expression):
    for text, rcode in [(expression, "NOERROR"), (f"!({expression})", "REFUSED")]:
        async with serving(f"metadata\n{view(text)}") as server:
            how = {"client": "10.1.2.3", "udp_size": 1400, "dnssec_ok": True, "id": 4660}
            assert (await server.ask("Web.shop.test", **how)).rcode == rcode


@pytest.mark.parametrize(
    ("expression", "logged"),
    [
        ("incidr(name(), '10.0.0.0/8')", "is not an IP address"),
        ("split(name(), '.')[9] == ''", "out of range"),
        ("[1][0] contains 'a'", "does not take (int, string)"),
        ("1 % 0 == 0", "by zero"),
        ("len(1..1000000000000) > 0", "larger than the limit"),
        ("len(repeat(name(), 1000000000000)) > 0", "larger than the limit"),
        ("all(1..999, all(1..999, all(1..999, true)))", "limit of 100000 steps"),
    ],
)
def test_an_expression_that_fails_counts_as_false_and_is_logged(serve, expression, logged):
    server = serve(f". {{\n{view(expression)}\nwhoami\n}}")
    assert server.rcode("a.test") == "REFUSED"
    server.wait_for_log(logged)


async def test_each_client_gets_the_first_block_that_admits_it():
    def block(directives, address):
        return f'. {{\n{directives}\ntemplate IN A {{\nanswer "a. 5 A {address}"\n}}\ncache\n}}\n'

    both = "view pods {\nexpr incidr(client_ip(), '10.0.0.0/8')\nexpr proto() == 'udp'\n}"
    corefile = block(both, "192.0.2.1") + block(view("client_ip() == '::1'"), "192.0.2.2")
    async with Harness(corefile + block("", "192.0.2.3")) as server:
        for client, tcp, last in [("10.0.0.1", 0, 1), ("10.0.0.1", 1, 3), ("10.0.0.1", 0, 1)] * 2:
            assert (await server.ask("a", client=client, tcp=tcp)).values == [f"192.0.2.{last}"]
        assert (await server.ask("a", client="11.0.0.1")).values == ["192.0.2.3"]
        assert (await server.ask("a", client="::1")).values == ["192.0.2.2"]


@pytest.mark.parametrize(
    ("expression", "said"),
    [
        ("port() == 53", "character 8 ('== 53'): == takes"),
        ("type() == A", "unknown name 'A'; a string needs 'single quotes'"),
        ("clientip() == ''", "did you mean 'client_ip'"),
        ("now() > 0", "'now' is unknown or not supported"),
        ("group(1) == ''", "'group' is unknown"),
        ("__import__('os')", "is unknown or not supported"),
        ("name().__class__", "not (string, string)"),
        ("incidr(client_ip())", "incidr takes (string, string), not (string)"),
        ("incidr(client_ip(), '10.0.0.1')", "add a prefix length"),
        ("name() matches '('", "not an RE2"),
        (r"name() matches 'a\.b'", "write a backslash as"),
        ("name() && true", "takes (bool), not (string)"),
        ("name() = 'a'", "expected an operator"),
        ("name() == 'a", "never closed"),
        ("any([1],", 'must stand in "double quotes"'),
        ("(" * 999, "nested deeper than the limit of 50"),
        ("1" + " + 1" * 999, "more than 150 operators"),
        (" " * 40000, "longer than the limit"),
    ],
    ids=lambda text: text[:40],
)
def test_mistakes_are_refused_with_their_position(expression, said):
    refusal = refusal_of(view(expression))
    assert refusal.startswith("Corefile:3: expr: character ") and said in refusal


def test_an_expression_that_is_never_true_gets_a_warning():
    assert warnings_of(view("name()")) == [
        "Corefile:3: expr: this gives (string), so it is never true"
    ]
