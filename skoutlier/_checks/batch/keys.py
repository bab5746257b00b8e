"""Telling which columns identify a row: those that are unique but for accidents."""

import re

import numpy as np
import pandas as pd

from skoutlier._checks.batch.summary import hash_rows
from skoutlier._core.types import Array
from skoutlier._tables.table import Table

#: Each key takes 8 bytes a row, so only the first few are checked.
_MOST_KEYS, _MOST_COLUMNS = 4, 30
#: Accidents in up to this share of a key's rows need no further proof. Up to the
#: second share, nothing else in their rows may explain them.
_FEW, _MOST_ACCIDENTS = 0.01, 0.25
#: One word with a digit, or an email address. Names repeat without any accident.
_CODE = re.compile(r"\S*[\d@]\S*")


def find_keys(sample: Table, n_rows: int) -> list[int]:
    """Return the positions of the keys, given a sample of ``n_rows`` rows."""
    keys: list[int] = []
    if candidates := _candidates(sample):
        is_distinct = ~pd.Index(hash_rows(sample)[0][0]).duplicated()
    for j in candidates:
        codes = sample.labels(j).codes
        rows = np.flatnonzero(is_distinct & (codes >= 0))
        if len(rows) < is_distinct.sum() / 2:
            continue
        codes = pd.factorize(sample.hashes(j)[rows])[0]
        n_repeats = len(rows) - codes.max() - 1
        # A sample holds both rows of a pair less often than it holds one.
        share = n_repeats / len(rows) * n_rows / len(sample)
        is_few = share <= _FEW or n_repeats <= 2
        is_key = (n_repeats and _repeats_break_order(sample, j, rows, codes)) or (
            # With many repeats, a code after the key is more likely to be a customer's.
            (is_few or (share <= _MOST_ACCIDENTS and not keys))
            and _is_kept_unique(sample, j, rows, n_repeats)
        )
        if is_key and (is_few or not _go_together(sample, j, rows, codes)):
            keys.append(j)
        if len(keys) == _MOST_KEYS:
            break
    return keys


def _candidates(sample: Table) -> list[int]:
    """Return the first columns of text, dates or whole numbers with many values."""
    some = sample.take(np.arange(0, len(sample), 1 + len(sample) // 300))
    candidates = []
    for j, column in enumerate(sample.columns[:_MOST_COLUMNS]):
        codes, distinct = some.labels(j)
        values = distinct[np.unique(codes[codes >= 0])]
        is_whole = column.kind != "number" or (values == np.rint(values)).mean() > 0.9
        if len(values) > len(some) / 3 and is_whole:
            candidates.append(j)
    return candidates


def _repeats_break_order(sample: Table, j: int, rows: Array, codes: Array) -> bool:
    """Whether a column is sorted but for its repeats, as in 5, 6, 2, 8, 9.

    Customers who return also break the order of their numbers, but leave no gaps in it.
    """
    is_first = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
    labels = sample.labels(j)
    values = labels.distinct[labels.codes[rows]]
    firsts = values[is_first]
    rising = np.mean(firsts[1:] > firsts[:-1])
    if len(firsts) < 20 or 0.1 < rising < 0.9:
        return False
    steps_back = values[1:] < values[:-1] if rising > 0.5 else values[1:] > values[:-1]
    # Repeats that are in order among themselves are a second list, as of another year.
    if steps_back[~is_first[1:]].mean() < 0.35:
        return False
    if not sample.columns[j].is_numeric:
        return bool(np.mean([text[-1].isdigit() for text in firsts[:300]]) < 0.5)
    gaps, has_repeat = abs(np.diff(firsts)), np.diff(np.flatnonzero(is_first)) > 1
    usual = np.median(gaps[~has_repeat]) if not has_repeat.all() else np.inf
    return bool(np.mean(gaps[has_repeat] > usual) > 0.6)


def _is_kept_unique(sample: Table, j: int, rows: Array, n_repeats: int) -> bool:
    """Whether a column's values are codes, whose repeats are not those of chance.

    Either chance would give many more, as among serial numbers, or none at all.
    """
    column = sample.columns[j]
    if column.kind == "date":
        return False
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
    for other in range(min(len(sample.columns), _MOST_COLUMNS)):
        values = sample.hashes(other)[rows]
        shared = np.mean(values[later] == values[firsts[later]])
        if other != j and shared > 0.9 and _agreement(values) ** len(later) < 1e-3:
            return True
    return False
