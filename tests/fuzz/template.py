"""Any text is a SourceError, or a template in whose output the query's text is harmless."""

import contextlib

from corepy_plugins.shared.expression import EvaluationError, SourceError
from corepy_plugins.template.fields import Facts
from corepy_plugins.template.parser import compile_template
from corepy_plugins.template.records import read_record
from tests.fuzz.inputs import AWKWARD, awkward_request

SEEDS = [
    b"{{ .Name }} 60 {{ .Class }} A 10.0.{{ .Group.n }}.{{ parseInt (index .Match 1) 16 8 }}",
    b'{{ .Zone }} 60 IN TXT "{{ .Meta "a/b" }} {{ .Remote }}" {{ .Var.v }} {{ .Match }}',
    b'{{ $n := len .Name }}{{ if eq .Type "A" "MX" }}. A 1.1.1.{{ $n }}{{ else }}{{ end }}',
    b"{{ if not (lt 1 2) }}{{ else if and .Group.x 1 }}{{ else -}} . MX 1 {{ .Name }} {{- end }}",
    b'{{/* c */}}{{ .Var.v | printf "%s 5 TXT %q %-4d %02x %c %.2v %5s" $.Name .Var.v 1 2 3 4 }}',
    b'{{ $a := or "" .Question.Name }}{{ $a = slice $a 0 4 }}. TXT {{ print $a 1 2 `b` }}',
    b"{{ .Zone }} 1h SOA ns.{{ .Zone }} {{ .Name }} ( {{ .Message.Id }} 2 3 4 5 )",
    b"{{ .Name }} SRV 0 5 80 {{ .Name }}",
    b'{{ .Name }} HTTPS 1 . alpn="h2" port=443 ipv4hint={{ .Remote }}',
    b"{{ .Name }} CLASS1 TYPE65280 \\# 2 abcd",
]


def check(data):
    source = data.decode(errors="replace")
    try:
        render = compile_template(source)
    except SourceError as error:
        assert 0 <= error.offset <= len(source) and error.describe(source)
        return
    request = awkward_request()
    groups, variables = {"n": "10", "cut": request.name[:2]}, {"v": AWKWARD}
    try:
        line = render(Facts(request, groups, variables, captures=[request.name, "10"], qtype=1))
    except EvaluationError:
        return
    if "\\" not in source:  # with an escape, the source could spell any sign
        assert all(sign in source for sign in ";()\n" if sign in line)
    with contextlib.suppress(ValueError):
        assert len(request.reply(read_record(line)).records()[0]) <= 1
