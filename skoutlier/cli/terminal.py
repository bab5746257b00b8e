"""Printing a result."""

import io
import shutil
import sys
import textwrap

from skoutlier._audit.printing import printable
from skoutlier._audit.text import Line


def show(lines: list[Line]) -> None:
    """Print lines, with escapes for whatever the terminal's encoding lacks."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # An ASCII locale is nearly always an unset one, on a terminal that shows UTF-8.
        encoding = "utf-8" if sys.stdout.encoding == "ascii" else None
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    print("\n".join(_fold(printable(start), printable(text)) for start, text in lines))


def _fold(start: str, text: str) -> str:
    """Fold a line for a terminal. In a pipe it stays whole, for grep."""
    if not sys.stdout.isatty():
        return start + text
    width = max(shutil.get_terminal_size().columns, len(start) + 30)
    indent = " " * len(start)
    return textwrap.fill(text, width, initial_indent=start, subsequent_indent=indent)
