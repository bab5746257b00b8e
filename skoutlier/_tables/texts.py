"""A cell as text: without outer spaces, in one Unicode form, or missing."""

import datetime
import threading
from numbers import Integral, Real
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skoutlier._core.types import Array

#: The texts, in lower case, that stand for a missing value.
MISSING = frozenset(
    ["", "?", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "#n/a", "<na>"]
    + ["nan", "-nan", "+nan", "nat", "none", "null", "\\n"]
)
#: Up to so many values, a Python loop is quicker than calls of Arrow or pandas.
FEW = 40
_SPACES = "\0\t\n\v\f\r "
#: Full-width forms, the minus sign and no-break spaces, as the ASCII that they stand for.
_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_TO_ASCII |= str.maketrans("\u2212\xa0\u202f", "-  ")
#: Older pandas builds an index's hash table at its first use, and lets other threads
#: look into it before it is full. Those of a loaded model have not been used yet.
_LOOKUP_LOCK = threading.Lock()


class Labels(NamedTuple):
    """A column as a dictionary, so that each distinct value is compared once."""

    #: Each row's position in ``distinct``, or -1 if its value is missing.
    codes: Array
    #: No value twice: floats, or text as objects. Some may have no rows.
    distinct: Array

    @classmethod
    def of(cls, texts: list[str | None]) -> "Labels":
        """Number some texts, of which None is missing."""
        code_of: dict[str, int] = {}
        codes = [
            -1 if t is None else code_of.setdefault(t, len(code_of)) for t in texts
        ]
        return cls(np.array(codes, np.intp), np.array([*code_of], object))

    def take(self, rows: Array) -> "Labels":
        """Return some rows, with the same distinct values."""
        return Labels(self.codes[rows], self.distinct)

    def counts(self) -> Array:
        """Return the number of rows of each distinct value."""
        return np.bincount(self.codes + 1, minlength=len(self.distinct) + 1)[1:]

    def spread(self, results: Array, missing: Any = 0) -> Array:
        """Give each row the result of its distinct value."""
        return np.concatenate([results, np.array([missing], results.dtype)])[self.codes]

    def lookup(self, known: pd.Index) -> Array:
        """Return each distinct value's position among some known values, or else -1."""
        with _LOOKUP_LOCK:
            if len(self.distinct) > FEW:
                return known.get_indexer(self.distinct)
            values = self.distinct.tolist()
            places = [known.get_loc(v) if v in known else -1 for v in values]
        return np.array(places, np.intp)

    def positions_in(self, known: pd.Index) -> Array:
        """Return each row's position among some known values, or else -1."""
        return self.spread(self.lookup(known), -1)


def as_text(cell: Any) -> str | None:
    """Return a cell of any type as text, or None if it is missing."""
    text = cell if isinstance(cell, str) else _spell(cell)
    if not text.isascii():
        text = text.encode(errors="replace").decode()  # Arrow holds no lone surrogates.
        text = normalize("NFC", text).translate(_TO_ASCII).strip()
    text = text.strip(_SPACES)
    return None if text.lower() in MISSING else text


def as_texts(strings: Any) -> Any:
    """Apply :func:`as_text` to an Arrow array of strings."""
    is_foreign = pc.invert(pc.string_is_ascii(strings)).fill_null(False)
    if pc.any(is_foreign).as_py():
        codes, distinct = dictionary(strings.filter(is_foreign))
        texts = pa.array(map(as_text, distinct.to_pylist()), strings.type)
        strings = pc.replace_with_mask(strings, is_foreign, texts.take(codes))
    strings = pc.ascii_trim(strings, _SPACES)
    is_missing = pc.is_in(pc.ascii_lower(strings), pa.array(MISSING, strings.type))
    return pc.if_else(is_missing, None, strings)


def dictionary(array: Any) -> tuple[Array, Any]:
    """Return each row's code in an Arrow array (-1 for null), and the distinct values."""
    encoded = pc.dictionary_encode(array)
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    return encoded.indices.fill_null(-1).to_numpy().astype(np.intp), encoded.dictionary


def as_list(column: Any) -> list[Any]:
    """Return a Series or an array as Python objects, or as text if Python has no such."""
    try:
        return column.tolist()
    except (OverflowError, NotImplementedError):  # Dates after the year 9999.
        return pa.array(column).cast(pa.string()).tolist()


def _spell(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return str(pd.Timedelta(cell))
    if isinstance(cell, Real) and not isinstance(cell, Integral):
        return repr(float(cell) + 0).removesuffix(".0")
    if isinstance(cell, pd.Period):
        return str(cell.start_time)
    return (
        cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)
    )
