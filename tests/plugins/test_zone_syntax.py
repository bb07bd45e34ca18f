"""The corners of RFC 1035's master files."""

import subprocess

import pytest

from corepy import load_configuration
from tests.support.editing import refusal_of
from tests.support.needs import needs
from tests.support.zones import zone_text

CORE = "z.test {\nfile db\n}"
AS_BIND_READS = {
    b't TXT "a\\\nb"': r't TXT "a\010b"',
    b't TXT "a""b" c"d" "" e\\ f\\;': 't TXT "a" "b" "c" "d" "" "e f;"',
    b't TXT "a\tb\x0c" c\\\td': r't TXT "a\009b\012" "c\009d"',
    b't TXT "caf\xe9" caf\xc3\xa9': r't TXT "caf\233" "caf\195\169"',
    b"caf\xc3\xa9 MX 1 th\xc3\xa9": r"caf\195\169 MX 1 th\195\169.z.test.",
    b"a\\. CNAME b\\.": r"a\046 CNAME b\..z.test.",
    b"a\\\\.z.test. CNAME \\@": r"a\092 CNAME \@.z.test.",
    b'"a b" A 10.0.0.1': r"a\032b A 10.0.0.1",
    b"( \\$t IN\n 300 ) A (10.0.0.1);c": r"\036t A 10.0.0.1",
    b't HINFO VAX "UNIX \xc3\xa9"': r't HINFO "VAX" "UNIX \195\169"',
    b"t WKS 10.0.0.1 6 ( 25\n 21 )": "t WKS 10.0.0.1 6 21 25",
    b"t MB a": r"t MB \# 10 0161017a047465737400",
    b"t MINFO a @": r"t MINFO \# 18 0161017a047465737400017a047465737400",
    b"t NULL \\# 1 00": r"t NULL \# 1 00",
}
# BIND and dnspython refuse these, which section 5.1 allows.
BEYOND_BIND = {
    b't TXT "a\nb"': r't TXT "a\010b"',
    b't TXT "a\r\n; (\r\n\r\n $b" "c\nd" e ; "': r't TXT "a\010; (\010\010 $b" "c\010d" "e"',
    b't HINFO ( "a\n\\"b" ; c\n d )': r't HINFO "a\010\"b" "d"',
    b"t MD a": r"t MD \# 10 0161017a047465737400",
}


@pytest.fixture(autouse=True)
def db(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "db"


def read(db, lines):
    db.write_bytes(zone_text().encode() + lines + b"\nlast A 10.0.0.9\n")
    (file,) = load_configuration("Corefile", CORE, checking=True).plugins
    return [str(record) for record in file.transfer("z.test.")]


@pytest.mark.parametrize(("lines", "record"), (AS_BIND_READS | BEYOND_BIND).items())
def test_what_a_line_means(db, lines, record):
    assert read(db, lines)[3:] == [
        record.replace(" ", ".z.test. 300 IN ", 1),
        "last.z.test. 300 IN A 10.0.0.9",
    ]


@needs("named-checkzone")
def test_bind_reads_the_same(db):
    def as_bind_reads():
        command = ["named-checkzone", "-q", "-i", "none", "-k", "ignore", "-D", "z.test", db]
        return subprocess.check_output(command, text=True)

    for lines in AS_BIND_READS:
        ours, theirs = read(db, lines), as_bind_reads()
        db.write_text("\n".join(ours) + "\n")
        assert as_bind_reads() == theirs != "", lines


def test_an_included_file_may_have_any_name(db, tmp_path):
    (tmp_path / "café part").write_text("@ A 10.0.0.1")
    assert read(db, '$INCLUDE "café part" in ; c'.encode())[3] == "in.z.test. 300 IN A 10.0.0.1"


def test_a_missing_quote_is_placed_where_it_starts(db):
    db.write_text(zone_text(more='a TXT "open\nb TXT "closed"\nc A 10.0.0.1'))
    assert refusal_of(CORE).startswith("db:5: a quote is not closed")
