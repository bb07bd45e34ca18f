"""$GENERATE: one line that stands for a range of records."""

import re

_RANGE = re.compile(r"([0-9]{1,10})-([0-9]{1,10})(?:/([0-9]{1,10}))?")
_PLACE = re.compile(r"\\.|\$\$|\$\{[^}]{0,30}\}?|\$")
_MODIFIER = re.compile(r"\$\{([+-]?[0-9]{1,10})(?:,([0-9]{1,2})(?:,([doxX]))?)?\}")


def read_range(text: str) -> range:
    match = _RANGE.fullmatch(text)
    if not match or int(match[1]) > int(match[2]) or int(match[3] or 1) == 0:
        raise ValueError(f"{text!r:.80} is not a range; write START-STOP or START-STOP/STEP")
    return range(int(match[1]), int(match[2]) + 1, int(match[3] or 1))


def fill_in(word: str, number: int) -> str:
    """Put the number in place of each $ and ${OFFSET,WIDTH,BASE}."""

    def replace(place: re.Match[str]) -> str:
        if place[0] == "$":
            return str(number)
        if not place[0].startswith("${"):
            return "\\$" if place[0] == "$$" else place[0]
        if not (modifier := _MODIFIER.fullmatch(place[0])):
            fix = "write ${OFFSET,WIDTH,BASE} with the base d, o, x or X"
            raise ValueError(f"{place[0]!r} is not a modifier; {fix}")
        if (value := number + int(modifier[1])) < 0:
            raise ValueError(f"{place[0]!r} makes {number} negative")
        return format(value, f"0{modifier[2] or 1}{modifier[3] or 'd'}")

    return _PLACE.sub(replace, word)
