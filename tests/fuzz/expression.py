"""Any text is a SourceError, or an expression that gives its promised kind or EvaluationError."""

from corepy_plugins.shared.expression import EvaluationError, Scope, SourceError, compile_expression
from corepy_plugins.shared.expression.functions import TEMPLATE_FUNCTIONS
from corepy_plugins.shared.expression.values import escape, kind_of
from tests.fuzz.inputs import awkward_request

_ARGUMENTS = {str: "'10'", int: "2", float: "1.5", list: "['a', 'b']", dict: "{a: 1}", object: "v"}
SEEDS = [
    rb"type() in ['A', 'AAAA'] && name() matches '^a\\..*' or not do()",
    b"any(['10.0.0.0/8', '::/0'], incidr(client_ip(), #)) ? 1 < size() <= 512 : false",
    b"let n = split(name(), '.'); n[-2] + n[0][1:3] not endsWith `x` // comment",
    b"1..9 | filter(# % 2 == 0) | map({# ** 2 / -3 * 0x1f - 1e3}) | len()",
    b"if {a: nil, 'b': [1.5]}?.a?.c ?? true { v.x } else { v['x'] != 2 }",
    *(
        f"{name}({', '.join(_ARGUMENTS[kind] for kind in form.parameters)})".encode()
        for name, forms in TEMPLATE_FUNCTIONS.items()
        for form in forms
    ),
]


def check(data):
    source = data.decode(errors="replace")
    try:
        term = compile_expression(source, {"v": object})
    except SourceError as error:
        assert 0 <= error.offset <= len(source) and error.describe(source)
        return
    try:
        value = term.evaluate(Scope(awkward_request(), {"1": "10"}, {"v": {"x": 1}}))
    except EvaluationError:
        return
    assert term.kind in (object, kind_of(value))
    escape(value)
