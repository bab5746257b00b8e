"""Showing users' text safely. The command imports this before any heavy library."""

import re

#: Control characters, which a terminal would obey, and those that reorder text.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Write control characters as escapes, so that users' text stays one line of text."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)
