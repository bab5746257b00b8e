"""Text that has come in another letter case."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.comparison import Comparison
from skoutlier._checks.batch.usual import could_be_high
from skoutlier._core.types import Array
from skoutlier._tables.table import Labels

_CASES = {"capitals": str.isupper, "lower case": str.islower, "title case": str.istitle}


def letter_case(pair: Comparison) -> Iterator[Cause]:
    """Find the case that new values have, and the reference's hardly do.

    A new label may be spelt in any way, so among labels only those count that the
    reference has in another case.
    """
    for j in pair.columns("category", "id"):
        old, new = pair.reference.labels(j), pair.batch.labels(j)
        is_new = np.ones(len(new.distinct), bool)
        if is_label := pair.reference.columns[j].kind == "category":
            is_new = _is_respelt(new.distinct, old.distinct)
        n_rows = len(pair.batch)
        if not could_be_high(new.spread(is_new, False).mean(), n_rows):
            continue
        shares = {name: _has_case(name, new, is_new).mean() for name in _CASES}
        for name in sorted(shares, key=lambda name: -shares[name]):
            if not could_be_high(shares[name], n_rows):
                break
            was_new = np.full(len(old.distinct), not is_label)
            usual = pair.usual(_has_case(name, old, was_new))
            if usual.is_passed_by(shares[name], n_rows):
                example = new.distinct[new.codes[_has_case(name, new, is_new).argmax()]]
                measure = f"share of new values in {name}"
                yield pair.share_cause(
                    "letter_case", j, shares[name], usual, case=name, label=example,
                    measure=measure,
                )  # fmt: skip
                break


def _is_respelt(labels: Array, known: Array) -> Array:
    is_new = ~pd.Index(labels).isin(known)
    if is_new.any():
        folded = set(map(str.casefold, known))
        is_new[is_new] = [label.casefold() in folded for label in labels[is_new]]
    return is_new


def _has_case(name: str, labels: Labels, where: Array) -> Array:
    marks = where.copy()
    marks[where] = list(map(_CASES[name], labels.distinct[where]))
    return labels.spread(marks, False)
