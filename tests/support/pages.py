"""Code from the documentation."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def fenced(page, language):
    """The page's code blocks in this language, in order."""
    return re.findall(rf"^```{language}\n(.*?)^```$", (DOCS / page).read_text(), re.M | re.S)
