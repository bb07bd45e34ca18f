"""The one place that keeps secrets out of errors, the log and the commands' output.

A message should not quote a secret to begin with. This catches what is quoted unawares: a value
that was read as a secret earlier, and text whose form shows that it is one.
"""

import re
from collections.abc import Iterator

HIDDEN = "***"
MAX_MARKED_BYTES = 1 << 20
"""Beyond this, the values that were marked longest ago are forgotten."""

_Span = tuple[int, int]

_HINT = re.compile(r"secret|credential|pass|token|key|tsig|bearer|@", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"KEY|PASSWORD|BASE64|TOKEN|SECRET|None\W?|\*+|\{?\$\{?\w+\}")
_SECRET_NAME = r"(?:[a-z]{1,20}[_-]){0,3}(?:password|passwd|token|api[_-]?key|secret[_-]?key)"
_BREAK = r"\\[nrt]"  # as repr and JSON write it
_QUOTED = r'"[^"\n]*"'
# A quote or a brace at the end of a word closes something that began before the word.
_WORD = rf"{_QUOTED}|\{{\$\w+\}}|(?![#}}])(?:(?!{_BREAK}|['\"}};]+[,:.)\]]*(?:\s|$))\S)+"
_WORDS = re.compile(_WORD)
_OPTION = re.compile(
    rf"(?:(?P<indent>^[-+]?[ \t]+|\{{[ \t]*|{_BREAK}[ \t]*)|(?P<margin>^[-+]?)|(?<=\s))"
    rf"(?P<name>secret|credentials|{_SECRET_NAME})(?P<args>(?:[ \t]+(?:{_WORD})){{1,8}})",
    re.MULTILINE,
)
_BRACES = re.compile(r"\b(?:tsig|etcd)\b[^{}\n]{0,200}\{[^{}]*")
_NEAR_KEYS = re.compile(
    rf"(?:\b|(?<={_BREAK}))(?:tsig\b(?:[^{{}}\n]{{0,200}}\{{[^}}]*)?|secrets?\b|token_file\b).*"
)
_BASE64 = re.compile(rf"(?:(?<={_BREAK})|(?<![\w./+\\-]))[A-Za-z0-9+/]{{6,}}={{0,2}}(?![\w./+=-])")
_ALONE = re.compile(r"^[ \t]*([A-Za-z0-9+/]{16,}={0,2})[ \t]*$", re.MULTILINE)
_FORMS = [
    re.compile(pattern, re.MULTILINE | re.IGNORECASE)
    for pattern in (
        r"://[^\s/:@]{0,256}:(?!\d+[/,])([^\s\"]{1,512})@",
        r"://([\w-]{20,512})@",
        r"(?<![^\s'\"=])(?!mailto:|sips?:)[\w.-]{1,64}:(?!//)([^\s\"]{1,512})@(?!sha\d)[\w\[]",
        rf"(?<![\w./-]){_SECRET_NAME}=({_QUOTED}|[^\s&;'\"]+)",
        rf"^[-+ \t]{{0,80}}(?:{_SECRET_NAME}|client-key-data|client-secret):[ \t]+(\S+)[ \t\r]*$",
        r"\bbearer ((?=\S*\d)[\w.~+/=-]{12,})",
    )
]

_marked: dict[str, re.Pattern[str]] = {}


def mark_secret(value: str) -> str:
    """Hide this value from now on, wherever it is echoed. It is given back."""
    if value.strip() and not _PLACEHOLDER.fullmatch(value):
        _marked[value] = _marked.pop(value) if value in _marked else _echoes_of(value)
        while len(_marked) > 1 and sum(len(v) + 1024 for v in _marked) > MAX_MARKED_BYTES:
            del _marked[next(iter(_marked))]
    return value


def mark_secrets_in(corefile: str) -> None:
    """Mark the secrets in a Corefile's text, before any error can quote one by itself."""
    spans = [found.span(1) for found in _ALONE.finditer(corefile) if _is_key(found[1])]
    for start, end in [*spans, *_secrets_in(corefile)]:
        mark_secret(corefile[start:end])
    for option in _OPTION.finditer(corefile):
        if option["name"] in ("secret", "credentials") and len(option["args"].split()) == 1:
            # The secret may have slipped to a line of its own.
            below = corefile[option.end() : option.end() + 1024].lstrip().partition("\n")[0].split()
            if len(below) == 1 and below[0] != "}":
                mark_secret(below[0])


def hide_secrets(text: str) -> str:
    """The text, with `***` in place of each secret."""
    spans = [found.span() for echo in list(_marked.values()) for found in echo.finditer(text)]
    pieces, shown_from = [], 0
    for start, end in sorted([*spans, *_secrets_in(text)]):
        if start >= shown_from:
            pieces += [text[shown_from:start], HIDDEN]
        shown_from = max(shown_from, end)
    return "".join(pieces) + text[shown_from:]


def find_secrets(text: str) -> list[_Span]:
    """Where the text's own form shows a secret. The spans are in order, and do not overlap."""
    spans: list[_Span] = []
    for start, end in sorted(_secrets_in(text)):
        if spans and start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans


def _echoes_of(value: str) -> re.Pattern[str]:
    spellings = "|".join(map(re.escape, dict.fromkeys([repr(value)[1:-1], value])))
    if len(value) < 8 or re.fullmatch(r"[a-z_.-]{0,19}", value):
        # It could be an ordinary word, so it is hidden only where an error quotes it.
        return re.compile(f"(?<=')(?:{spellings})(?=['@])")
    return re.compile(spellings, re.IGNORECASE)  # taken for a name, it is put in lower case


def _secrets_in(text: str) -> Iterator[_Span]:
    if not _HINT.search(text):
        return
    spans = [found.span(1) for form in _FORMS for found in form.finditer(text)]
    for near in _NEAR_KEYS.finditer(text):
        spans += [word.span() for word in _BASE64.finditer(text, *near.span()) if _is_key(word[0])]
    for start, end in [*spans, *_secret_arguments(text)]:
        quotes = end - start > 1 and text[start] == text[end - 1] == '"'
        start, end = start + quotes, end - quotes
        if start < end and not _PLACEHOLDER.fullmatch(text, start, end):
            yield start, end


def _secret_arguments(text: str) -> Iterator[_Span]:
    """Of `secret NAME KEY`, `credentials USER PASSWORD`, `password WORD` and their like."""
    in_braces = {
        option.start("name")
        for braces in _BRACES.finditer(text)
        for option in _OPTION.finditer(text, *braces.span())
    }
    for option in _OPTION.finditer(text):
        words = list(_WORDS.finditer(text, *option.span("args")))
        names = int(option["name"] in ("secret", "credentials"))
        if option.start("name") in in_braces:
            yield from (word.span() for word in words[names:])
        elif len(words) == names + 1:
            # Elsewhere it may be a sentence, as in "cannot get credentials from gcloud".
            is_word = words[-1][0].rstrip(".").isalpha() and len(words[-1][0]) < 16
            if option["indent"] or (option["margin"] is not None and not is_word):
                yield words[-1].span()


def _is_key(word: str) -> bool:
    """Whether base64 letters are random bytes, and not a word or a path."""
    if word.endswith("="):
        return len(word) % 4 == 0 or len(word) > 20
    if re.fullmatch(r"[0-9a-f]{32,}", word):
        return True
    return (
        len(word) >= 16
        and len(re.findall(r"[A-Z0-9+]", word)) > len(word) / 4
        and (not word.isupper())
    )
