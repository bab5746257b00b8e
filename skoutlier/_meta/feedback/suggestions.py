"""Picking rows to review: the highest scores, but only one of each near-duplicate group."""

import numpy as np
from scipy import sparse

from skoutlier._core.labels import Labels
from skoutlier._core.magnitude import middle_spans
from skoutlier._core.types import Array
from skoutlier._meta.feedback.baseline import Baseline
from skoutlier._numba.compiling import kernel

#: Near-duplicates differ by at most this share of a column's spread, as a root mean
#: square over the columns.
_TOLERANCE = 0.01
#: While all verdicts are false alarms, rows this close are skipped, to look elsewhere.
_EXPLORING_TOLERANCE = 0.3
#: Candidates are compared with at most this many of the labelled rows.
_MAX_LABELLED = 2000


def suggest(baseline: Baseline, scores: Array, labels: Labels, n: int) -> Array:
    """Return ``n`` unlabelled rows. Repeats come last, if too few others are left."""
    order, is_labelled = np.argsort(-scores, kind="stable"), labels.known
    labelled, candidates = order[is_labelled[order]], order[~is_labelled[order]]
    order = np.concatenate([labelled, candidates])
    firsts = np.sort(np.unique(baseline.duplicate_groups[order], return_index=True)[1])
    picked = order[firsts[firsts >= len(labelled)]]

    if not sparse.issparse(rows := baseline.rows):
        sample = np.nan_to_num(rows[:: 1 + len(rows) // 1000], posinf=0, neginf=0) / 2
        spans = 2 * middle_spans(sample, len(sample) // 10).clip(0, 8e307)
        centres = 2.0 * np.sort(sample, axis=0)[len(sample) // 2].astype(float)
        is_label = np.isin(np.arange(rows.shape[1]), baseline.features.labelled())
        is_exploring = len(labelled) and not labels.outlier.any()
        tolerance = _EXPLORING_TOLERANCE if is_exploring else _TOLERANCE
        seen = labelled[:_MAX_LABELLED]
        picked = _pick_distinct(
            rows, centres, spans, is_label, seen, picked, n, tolerance
        )
    repeats = candidates[~np.isin(candidates, picked)]
    return np.concatenate([picked, repeats])[:n]


@kernel
def _pick_distinct(
    X: Array,
    centres: Array,
    spans: Array,
    is_label: Array,
    seen: Array,
    candidates: Array,
    n: int,
    tolerance: float,
) -> Array:
    """Take candidates in order, skipping near-duplicates of rows seen or taken.

    Far from the centre the tolerance widens, as a tight group looks alike from afar.
    """
    taken, n_taken = np.empty(len(seen) + min(n, len(candidates)), np.int64), len(seen)
    for place, row in enumerate(seen):
        taken[place] = row
    limit = tolerance**2 * X.shape[1]
    for row in candidates:
        if n_taken == len(taken):
            break
        for other in taken[:n_taken][::-1]:
            total = 0.0
            for j in range(X.shape[1]):
                a, b = X[row, j], X[other, j]
                if a != b and not (np.isnan(a) and np.isnan(b)):
                    unit = 0.0 if is_label[j] else spans[j] + abs(a - centres[j])
                    total += ((a - b) / unit) ** 2
                    if not total <= limit:
                        break
            if total <= limit:
                break
        else:
            taken[n_taken] = row
            n_taken += 1
    return taken[len(seen) : n_taken]
