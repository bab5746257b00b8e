"""Telling which columns identify a row: those that are unique but for accidents."""

import re

import numpy as np
import pandas as pd
from scipy.special import exprel

from skoutlier._checks.batch.repeats import find_repeats
from skoutlier._checks.batch.summary import hash_contents
from skoutlier._checks.batch.values import holds_numbers, thinned
from skoutlier._core.types import Array
from skoutlier._tables.table import Table

#: Each key takes 8 bytes a row, so of a long table only the first few are checked.
_MOST_KEYS, _MOST_HASHES, _MOST_COLUMNS = 4, 1_000_000, 30
#: So many rows show whether a column is sorted.
_ROWS = 3000
#: Accidents in up to this share of a key's rows need no further proof. Up to the
#: second share, nothing else in their rows may explain them.
_FEW, _MOST_ACCIDENTS = 0.01, 0.25
#: In a sorted key, so many of the repeats step back, and so many leave a gap. Both were
#: set on the tuning tables of the benchmark of dirty tables.
_STEPS_BACK, _GAPS = 0.35, 0.6
#: One word with a digit, or an email address. Names repeat without any accident.
_CODE = re.compile(r"\S*[\d@]\S*")


def find_keys(sample: Table, n_rows: int, is_whole_batch: bool) -> list[int]:
    """Return the positions of the keys, given a sample of ``n_rows`` rows."""
    keys: list[int] = []
    n_first = min(len(sample), _ROWS)
    head = sample.take(np.arange(n_first))
    head = head.take(np.flatnonzero(~pd.Index(hash_contents(head)[0]).duplicated()))
    for j in range(min(len(sample.columns), _MOST_COLUMNS)):
        rows = np.flatnonzero(hashes := head.hashes(j))
        if head.columns[j].is_numeric:  # Junk repeats, and has a finding of its own.
            rows = rows[np.isfinite(head.numbers(j)[rows])]
        codes, distinct = pd.factorize(hashes[rows])
        if len(rows) < len(head) / 2 or len(distinct) < max(10, n_first / 5):
            continue
        share, is_name = 1 - len(distinct) / len(rows), not _has_fractions(head, j)
        if is_name and _repeats_break_order(head, j, rows, codes):
            is_key = share <= _FEW or not _go_together(head, j, rows, codes)
        else:
            is_key = is_name and share <= _MOST_ACCIDENTS
            is_key = is_key and _is_unique(sample, j, n_rows, is_first=not keys)
        # In more rows than these, chance might repeat such values too.
        if not is_key and is_whole_batch and _has_copied_values(head, j, rows, codes):
            is_key = _has_copied_values(sample, j, *_distinct_rows(sample, j))
        if is_key and len(keys) < max(_MOST_KEYS, _MOST_HASHES // n_rows):
            keys.append(j)
    return keys


def _has_copied_values(sample: Table, j: int, rows: Array, codes: Array) -> bool:
    """Whether long values are unique, but for some that are copied into unrelated rows.

    Chance and popularity both give far more pairs than larger groups.
    """
    counts = np.bincount(codes)
    n_single, n_pairs, n_larger = np.bincount(np.fmin(counts, 3), minlength=4)[1:]
    is_mostly_unique = n_single >= max(40, 10 * n_pairs, 0.3 * len(codes))
    if not is_mostly_unique or n_larger < max(5, n_pairs):
        return False
    repeats = np.flatnonzero(pd.Index(codes).duplicated())
    texts = thinned(sample.take(rows[repeats]), 300).strings(j).to_pylist()
    # Round numbers and prices are popular, and a counter may stand still.
    is_long = (
        np.median([len(re.sub(r"\W", "", text).strip("0")) for text in texts]) >= 6
    )
    is_scattered = np.mean(codes[repeats] == codes[repeats - 1]) < 0.5
    return bool(is_long and is_scattered) and not _go_together(sample, j, rows, codes)


def _is_unique(sample: Table, j: int, n_rows: int, is_first: bool) -> bool:
    """Whether a column holds codes whose repeats, if it has any, are accidents."""
    if sample.columns[j].kind == "date":
        return False
    texts = thinned(sample, 500).strings(j).drop_null().unique().to_pylist()
    if len(texts) < 10 or np.mean([bool(_CODE.fullmatch(t)) for t in texts]) < 0.9:
        return False
    rows, codes = _distinct_rows(sample, j)
    n_repeats = len(rows) - codes.max() - 1
    # Chance would give many more repeats, as among serial numbers, or none at all.
    density = len(rows) * _chance_of_match(texts)
    expected = len(rows) * (1 - exprel(-density))
    is_code = sample.columns[j].kind == "id" or sample.columns[j].is_code
    is_dense = n_repeats < min(0.7 * expected, expected - 3 * np.sqrt(expected))
    if not (is_dense or (is_code and expected < 0.05)):
        return False
    # A sample holds both rows of a pair less often than it holds one.
    share = n_repeats / len(rows) * n_rows / len(sample)
    if share <= max(_FEW, 2 / n_rows):
        return True
    # After another key, a code with many repeats is more likely to be a customer's.
    return (
        is_first
        and share <= _MOST_ACCIDENTS
        and not _go_together(sample, j, rows, codes)
    )


def _has_fractions(table: Table, j: int) -> bool:
    numbers = table.numbers(j) if table.columns[j].kind == "number" else np.zeros(1)
    return bool(np.mean(numbers > np.floor(numbers)) > 0.1)


def _distinct_rows(sample: Table, j: int) -> tuple[Array, Array]:
    """Return the rows that have a value and are no copies, and number their values."""
    hashes = sample.hashes(j)
    rows = np.flatnonzero(hashes)
    repeats, firsts = find_repeats(hashes)
    if not len(repeats):
        return rows, np.arange(len(rows))
    alike = np.union1d(repeats, firsts)
    copies = alike[pd.Index(hash_contents(sample.take(alike))[0]).duplicated()]
    rows = np.setdiff1d(rows, copies, assume_unique=True)
    return rows, pd.factorize(hashes[rows])[0]


def _repeats_break_order(sample: Table, j: int, rows: Array, codes: Array) -> bool:
    """Whether a column is sorted but for its repeats, as in 5, 6, 2, 8, 9.

    Customers who return also break the order of their numbers, but leave no gaps in it.
    """
    is_first = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
    if is_first.all() or is_first.sum() < 20:
        return False
    some, is_numeric = sample.take(rows), holds_numbers(sample, j)
    values = (
        some.numbers(j) if is_numeric else np.array(some.strings(j).to_pylist(), object)
    )
    firsts = values[is_first]
    rising = np.mean(firsts[1:] > firsts[:-1])
    if 0.1 < rising < 0.9:
        return False
    steps_back = values[1:] < values[:-1] if rising > 0.5 else values[1:] > values[:-1]
    # Repeats that are in order among themselves are a second list, as of another year.
    if steps_back[~is_first[1:]].mean() < _STEPS_BACK:
        return False
    if not is_numeric:
        return bool(np.mean([text[-1].isdigit() for text in firsts[:300]]) < 0.5)
    gaps = abs(np.diff(np.where(np.isinf(firsts), np.nan, firsts)))
    has_repeat = np.diff(np.flatnonzero(is_first)) > 1
    usual = np.nanmedian(gaps[~has_repeat]) if not has_repeat.all() else np.inf
    return bool(np.mean(gaps[has_repeat] > usual) > _GAPS)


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
        values = pd.factorize(sample.hashes(other)[rows])[0]
        expected = values[firsts[later]]
        shared = np.mean(values[later] == expected)
        chance = np.bincount(values)[expected].mean() / len(values)
        is_sure = chance ** len(later) < 1e-3
        if other != j and is_sure and 1 - shared < 0.4 * (1 - chance):
            return True
    return False
