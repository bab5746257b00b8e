"""Telling which columns identify a row: those that are unique but for accidents."""

import re

import numpy as np
import pandas as pd

from skoutlier._checks.batch.summary import hash_column, hash_rows
from skoutlier._core.types import Array
from skoutlier._tables.table import Table

#: Each key takes 8 bytes a row, so only the first few are checked.
_MOST_KEYS = 3
#: Accidents in up to this share of a key's rows need no further proof. Up to the
#: second share, nothing else in their rows may explain them.
_FEW, _MOST_ACCIDENTS = 0.01, 0.25
#: One word with a digit, or an email address. Names repeat without any accident.
_CODE = re.compile(r"\S*[\d@]\S*")


def find_keys(sample: Table, n_rows: int) -> list[int]:
    """Return the positions of the keys, given a sample of ``n_rows`` rows."""
    keys: list[int] = []
    if candidates := _candidates(sample):
        distinct = ~pd.Index(hash_rows(sample)[0][0]).duplicated()
    for j in candidates:
        hashes = hash_column(sample, j)
        rows = np.flatnonzero(distinct & (hashes != 0))
        codes = pd.factorize(hashes[rows])[0]
        if len(rows) < distinct.sum() / 2:
            continue
        n_repeats = len(rows) - codes.max() - 1
        # A sample holds both rows of a pair less often than it holds one.
        share = n_repeats / len(rows) * n_rows / len(sample)
        if share > _MOST_ACCIDENTS or not _is_kept_unique(sample, j, rows, n_repeats):
            continue
        is_few = share <= _FEW or n_repeats <= 2
        if is_few or not (keys or _go_together(sample, j, rows, codes)):
            keys.append(j)
        if len(keys) == _MOST_KEYS:
            break
    return keys


def _candidates(sample: Table) -> list[int]:
    """Return the columns of text or whole numbers that are mostly distinct."""
    some = sample.take(np.arange(0, len(sample), 1 + len(sample) // 300))
    kinds = [column.kind for column in sample.columns]
    numeric = [j for j, kind in enumerate(kinds) if kind in ("number", "counter")]
    numbers = np.sort(some.block(numeric), axis=0)
    with np.errstate(invalid="ignore"):
        is_whole = ~(abs(numbers - np.rint(numbers)) > 0).any(axis=0)
        is_varied = (np.diff(numbers, axis=0) > 0).sum(axis=0) > len(some) / 3
    whole = np.array(numeric, int)[is_whole & is_varied].tolist()
    return sorted([j for j, kind in enumerate(kinds) if kind == "id"] + whole)[:20]


def _is_kept_unique(sample: Table, j: int, rows: Array, n_repeats: int) -> bool:
    """Whether a column's values are codes, whose repeats are not those of chance.

    Either chance would give many more, as among serial numbers, or none at all.
    """
    column = sample.columns[j]
    texts = sample.take(rows[:: 1 + len(rows) // 1000]).texts(j)
    texts = texts.distinct[np.unique(texts.codes)].tolist()
    if len(texts) < 10 or np.mean([bool(_CODE.fullmatch(t)) for t in texts]) < 0.9:
        return False
    density = max(len(rows) * _chance_of_match(texts), 1e-6 / len(rows))
    expected = len(rows) * (
        density / 2 if density < 1e-3 else 1 + np.expm1(-density) / density
    )
    if n_repeats < min(0.7 * expected, expected - 3 * np.sqrt(expected)):
        return True
    return bool(expected < 0.05 and (column.kind == "id" or column.is_code))


def _chance_of_match(texts: list[str]) -> float:
    """Return the chance that two codes agree, if each character were drawn on its own."""
    letters = np.array([text[:-41:-1] for text in texts])
    chance = 1.0
    for place in letters.view(np.uint32).reshape(len(texts), -1).T:
        chance *= _agreement(place)
    return chance


def _agreement(values: Array) -> float:
    """Return the chance that two values, drawn at random, are equal."""
    return float(((np.unique(values, return_counts=True)[1] / len(values)) ** 2).sum())


def _go_together(sample: Table, j: int, rows: Array, codes: Array) -> bool:
    """Whether rows with one code share another value too, as an order's lines do."""
    firsts = np.unique(codes, return_index=True)[1][codes]
    later = np.flatnonzero(firsts != np.arange(len(codes)))
    for other in range(min(len(sample.columns), 50)):
        values = hash_column(sample, other)[rows]
        shared = np.mean(values[later] == values[firsts[later]])
        if other != j and shared > 0.9 and _agreement(values) ** len(later) < 1e-3:
            return True
    return False
