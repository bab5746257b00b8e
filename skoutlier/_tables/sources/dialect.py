"""How a text file separates and quotes its cells.

pyarrow parses the rows. This serves where it has no answer: which dialect a file has,
whether a quote opens a cell of several lines or is a slip, and where a cell's text is.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

#: Of separators that fit equally, the first wins: commas also stand inside numbers.
_SEPARATORS = "\t;|,"
#: In a file of one column, no character separates anything.
_NO_SEPARATOR = "\x1f"
#: What an unquoted cell holds if it was cut at the wrong separator or by the wrong quote.
_MISCUT = re.compile(
    r"[\t;|]"
    r"|,(?![\d ])|^[\W\d]*[^\W\d][^,]*,\d"  # A comma in neither prose nor a number.
    r"""|^ ?(["']).*\1$"""
)
_NUMBER_WITH_COMMA = re.compile(
    r"\W*(\d[\d. ]*,\d+([eE][-+]?\d+)?|\d{1,3}(,\d{3})+(\.\d+)?)\W*"
)
#: Lines inside quotes are rows if most have a row's length, and if there are this many
#: cells in them. An address may have as many commas, so a few must also begin alike.
_FEWEST_CELLS, _MANY_LINES = 6, 5
#: A first line of one cell may be a title, but is more often cut at the wrong separator.
_FIT_BELOW_A_TITLE = 0.8


@dataclass(frozen=True)
class Dialect:
    """A separator and a quote. Inside quotes, a quote is doubled or follows ``escape``."""

    separator: str
    quote: str = '"'
    escape: str = ""
    #: A space follows each separator.
    is_padded: bool = False

    @cached_property
    def _patterns(self) -> tuple[str, str, str]:
        """An unclosed quoted cell, any unquoted text, and the separator, as patterns."""
        quote, escape, separator = map(
            re.escape, (self.quote, self.escape, self.separator)
        )
        escaped = f"|{escape}." if escape else ""
        inner = f"[^{quote}{escape}]*"
        return (
            f"{quote}{inner}(?:(?:{quote}{quote}{escaped}){inner})*",
            f"(?:[^{separator}{escape}]{escaped})*",
            separator,
        )

    @cached_property
    def open_line(self) -> str:
        """The pattern of a line whose row pyarrow would go on with in the next line."""
        unclosed, plain, separator = self._patterns
        escape = re.escape(self.escape)
        start = f"[^{self.quote}{separator}{escape}]" + f"|{escape}." * bool(escape)
        cell = f"(?:{unclosed}{self.quote})?(?:(?:{start}){plain})?"
        escaped_end = rf"|{cell}{escape}[\r\n]+" * bool(escape)
        return f"(?s)^(?:{cell}{separator})*(?:{unclosed}{escaped_end})$"

    @cached_property
    def _cell(self) -> re.Pattern[str]:
        unclosed, plain, separator = self._patterns
        quoted = " ?" * self.is_padded + rf"{unclosed}{self.quote}(?={separator}|\Z)"
        return re.compile(rf"(?s){separator}(?:({quoted})|({plain}\\?))")

    def unpadded(self, text: str) -> str:
        """Take out the spaces that would hide opening quotes."""
        opening = f"{self.separator} {self.quote}"
        return text.replace(opening, opening[::2]) if self.is_padded else text

    def is_open(self, line: str) -> bool:
        """Whether a line ends inside a quoted cell."""
        return bool(re.fullmatch(self.open_line, self.unpadded(line)))

    def raw_cells(self, record: str) -> list[tuple[str, str]]:
        """Return each cell as it is written: as (quoted, "") or as ("", unquoted).

        A quote that does not end together with a cell is ordinary text.
        """
        return self._cell.findall(self.separator + record.rstrip("\r\n"))

    def cells(self, record: str) -> list[str]:
        """Return the text of each cell."""
        texts = []
        for quoted, text in self.raw_cells(record):
            if quoted:
                text = quoted.lstrip()[1:-1]
                text = text if self.escape else text.replace(2 * self.quote, self.quote)
            texts.append(re.sub(r"(?s)\\(.)", r"\1", text) if self.escape else text)
        return texts

    def write(self, text: str, is_quoted: bool) -> str:
        """Return a cell as it is written, in quotes if it had them or needs them."""
        special = {self.separator, self.quote, self.escape, "\r", "\n"}
        if not is_quoted and not special & set(text):
            return text
        text = text.replace(self.escape, 2 * self.escape)
        text = text.replace(self.quote, (self.escape or self.quote) + self.quote)
        return self.quote + text + self.quote

    def closing_line(self, lines: Sequence[str], first: int, width: int) -> int | None:
        """Return where the row of an open line ends: None if not in these lines, and at
        that line itself if its quote is a slip. A ``width`` of 0 means not yet known.
        """
        n_quoted = 0
        for last in range(first + 1, len(lines)):
            if self.quote not in lines[last]:
                continue
            if not self.is_open(self.quote + lines[last]):
                return (
                    last if self._is_one_row(lines[first : last + 1], width) else first
                )
            n_quoted += len(self.raw_cells(self.quote + lines[last])) > 1
            if 0 < width < n_quoted:  # Otherwise each line might search all the others.
                return first
        return None

    def _is_one_row(self, lines: Sequence[str], width: int) -> bool:
        """Whether lines form one good row, and do not each look like a row as well."""
        cells = self.raw_cells("".join(lines))
        if width not in (0, len(cells)) or any(
            "\n" in unquoted or "\r" in unquoted for _, unquoted in cells
        ):
            return False
        lines = [line for line in lines if line.strip()]
        rows = [row for row in map(self.raw_cells, lines) if len(row) == len(cells)]
        if len(rows) < _MANY_LINES:
            rows = [row for row in rows if _begin_alike(row, cells)]
        return 2 * len(rows) <= len(lines) or len(rows) * len(cells) < _FEWEST_CELLS

    def records(self, lines: Sequence[str]) -> Iterator[tuple[int, str]]:
        """Yield the position of each row's first line, and the row's text."""
        first = 0
        while first < len(lines):
            is_open = self.quote in lines[first] and self.is_open(lines[first])
            last = (is_open and self.closing_line(lines, first, 0)) or first
            yield first, "".join(lines[first : last + 1])
            first = last + 1


def _begin_alike(row: list[tuple[str, str]], other: list[tuple[str, str]]) -> bool:
    """Whether most cells of two rows agree in beginning with a digit, or with a space."""
    starts = [["".join(cell).lstrip("\"'-")[:1] for cell in r] for r in (row, other)]
    agree = [
        (a.isdigit(), a.isspace()) == (b.isdigit(), b.isspace())
        for a, b in zip(*starts, strict=True)
        if a and b
    ]
    return 3 * sum(agree) >= 2 * len(agree)


def find_dialect(lines: Sequence[str], separator: str | None) -> tuple[Dialect, str]:
    """Return the dialect that cuts lines most evenly and cleanly, and a note or ""."""
    separator = {"tab": "\t", "\\t": "\t"}.get(separator or "", separator)
    if separator is not None and not re.fullmatch(r"[\x01-\t -!#-\[\]-~]", separator):
        raise ValueError(f"separator= is one sign, such as ';', not {separator!r}.")
    text = "".join(lines)
    lines = [line for line in lines if line.strip()]
    separators = [separator] if separator else [s for s in _SEPARATORS if s in text]
    candidates = [
        _with_padding(Dialect(character, quote, escape), text)
        for quote, escape in [('"', ""), ('"', "\\"), ("'", ""), ("'", "\\")]
        for character in separators
        if (quote == '"' or quote in text) and escape in text
    ]
    fits = {dialect: _fit(dialect, lines) for dialect in candidates}
    best = max(fits, key=fits.__getitem__, default=Dialect(_NO_SEPARATOR))
    if separator:
        return best, ""
    if not fits.get(best):
        note = "Read one column. If there are more, name their separator=."
        return Dialect(_NO_SEPARATOR), note * all(" " in line for line in lines)
    if best.separator == "," and all(
        _NUMBER_WITH_COMMA.fullmatch(line) for line in lines if "," in line
    ):
        if "," in lines[0]:
            return best, "If the commas lie inside numbers, name another separator=."
        note = "Read one column of numbers. If the commas part two, use separator=."
        return Dialect(_NO_SEPARATOR), note
    return best, ""


def _with_padding(dialect: Dialect, text: str) -> Dialect:
    outside = re.sub(f"{dialect.quote}[^{dialect.quote}]*{dialect.quote}", "x", text)
    n_padded = outside.count(dialect.separator + " ")
    return replace(dialect, is_padded=n_padded > 0.9 * outside.count(dialect.separator))


def _fit(dialect: Dialect, lines: Sequence[str]) -> float:
    """Return the share of rows with the usual length, lowered by cells that look miscut.

    It is 0 if the first row and most others have one cell.
    """
    rows = [dialect.raw_cells(record) for _, record in dialect.records(lines)]
    lengths = Counter(len(row) for row in rows if len(row) > 1)
    lower_half = rows[len(rows) // 2 :]
    if not lengths or (
        len(rows[0]) == 1
        and 2 * sum(len(row) > 1 for row in lower_half) < len(lower_half)
    ):
        return 0.0
    cells = [unquoted for row in rows for _, unquoted in row]
    n_miscut = sum(1 for cell in cells if _MISCUT.search(cell))
    fit = max(lengths.values()) / len(rows) * (1 - n_miscut / len(cells) / 2)
    return fit if len(rows[0]) > 1 else fit * _FIT_BELOW_A_TITLE
