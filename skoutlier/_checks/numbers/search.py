"""Choosing the keys and terms of ``relations``, for all targets at once.

Arrays have a row for each target, key or relation, and a column for each of the table's
rows. A choice is rated by its *loss*: the mean logarithm of its errors on rows left out.
"""

import numpy as np

from skoutlier._core.types import Array

#: A cell with fewer rows says nothing.
LEAST_ROWS = 4
#: No cell is taken to be narrower than this share of its column's spread.
LEAST_WIDTH = 0.02
#: Places beyond this count as this in the search, and fall in no bin.
FAR = 3.5
_MOST_TERMS = 4
#: A relation must lower the loss by this much below that of a simpler one.
_LEAST_GAIN = 0.2
#: A term must take this share of the variance that is left, beyond what chance takes.
_LEAST_SHARE = 0.1


def cell_numbers(codes: Array, sizes: Array, first: Array, second: Array) -> Array:
    """Number the cells of some pairs of keys, one pair after another; -1 is no cell."""
    n_cells = sizes[first] * sizes[second]
    a, b = codes[first], codes[second]
    cells = a * sizes[second, None] + b + (n_cells.cumsum() - n_cells)[:, None]
    cells[(a | b) < 0] = -1
    return cells


def choose_relations(
    places: Array,
    codes: Array,
    sizes: Array,
    may_key: Array,
    may_add: Array,
    sampled_share: float,
) -> tuple[Array, Array, Array, Array]:
    """Return the ``targets``, ``pairs``, ``terms`` and ``weights`` of relations.

    A target may get three: its best key, that with a second, and its best terms with any
    key. ``may_key`` and ``may_add`` say which keys and terms each target may use.
    """
    Z = np.ascontiguousarray(places).clip(-FAR, FAR)
    is_known = (Z == Z).astype(np.float64)
    each, n_values = np.arange(len(Z)), np.maximum(is_known.sum(axis=1), 1)
    none, least = np.zeros_like(each), max(2, LEAST_ROWS * sampled_share)
    may_add = may_add & (is_known @ is_known.T > 0.7 * n_values[:, None])
    filled = np.nan_to_num(Z)

    def errors_by(first: Array, second: Array) -> Array:
        cells = cell_numbers(codes, sizes, first, second) + 1
        counts = np.bincount(cells.ravel(), is_known.ravel())
        counts[0] = 0
        counts[counts < least] = np.nan
        sums = np.bincount(cells.ravel(), filled.ravel())
        return (Z * counts[cells] - sums[cells]) / (counts[cells] - 1)

    def loss(errors: Array, otherwise: Array) -> Array:
        errors = np.where(errors == errors, errors, otherwise)
        return (np.log(abs(errors) + 2 * LEAST_WIDTH) * is_known).sum(axis=1) / n_values

    plain = np.nan_to_num(errors_by(none, none))
    by_key, by_line = np.empty((2, len(sizes), len(Z)))
    lines = []
    for k in range(len(sizes)):
        errors = errors_by(none + k, none)
        known = np.nan_to_num(errors)
        lines.append(_select_terms(known @ known.T, may_add, n_values))
        terms, weights = lines[-1]
        explained = np.einsum("tr,trn->rn", weights, known[terms])
        by_key[k], by_line[k] = loss(errors, plain), loss(errors - explained, plain)
    by_key[1:][~may_key.T[1:]] = by_line[1:][~may_key.T[1:]] = np.inf
    by_line[0] -= _LEAST_GAIN / 4  # A key that adds little only loses rows.
    key, line_key = by_key.argmin(axis=0), by_line.argmin(axis=0)
    terms, weights = (
        np.array(part)[line_key, :, each].T for part in zip(*lines, strict=True)
    )

    by_pair = np.full(by_key.shape, np.inf)
    keyed = errors_by(key, none)
    keyed = np.where(keyed == keyed, keyed, plain)
    for k in range(1, len(sizes)):
        second = k * (may_key[:, k] & (sizes[key] * sizes[k] <= 4 * Z.shape[1]))
        by_pair[k] = loss(errors_by(key, second), keyed)

    best = by_key.min(axis=0)
    has_key = best < by_key[0] - _LEAST_GAIN
    has_pair = by_pair.min(axis=0) < best - _LEAST_GAIN
    has_line = weights.any(axis=0) & (by_line.min(axis=0) < by_key[0] - _LEAST_GAIN)
    cells = cell_numbers(codes, sizes, line_key, none)
    weights = _refined(places[:, None][each], places[terms.T], weights, cells)
    is_kept = np.concatenate([has_key, has_pair, has_line])
    return (
        np.tile(each, 3)[is_kept],
        np.block([[key, key, line_key], [none, by_pair.argmin(axis=0), none]])[
            :, is_kept
        ],
        np.tile(terms, 3)[:, is_kept],
        np.hstack([0 * weights, 0 * weights, weights])[:, is_kept],
    )


def _select_terms(gram: Array, may_add: Array, n_values: Array) -> tuple[Array, Array]:
    """Regress each column on the few others that greedy selection picks for it."""
    each = np.arange(len(gram))
    # For each target, what the terms so far leave of each column, and of its covariance.
    variances, covariances = np.tile(gram.diagonal(), (len(gram), 1)), gram.copy()
    least_share = _LEAST_SHARE + 4 * np.log(len(gram)) / n_values
    terms, is_used, directions = [], [], []
    for _ in range(_MOST_TERMS):
        is_open = may_add & (variances > 1e-6 * gram.diagonal())
        gains = is_open * covariances**2 / np.where(is_open, variances, 1)
        term = gains.argmax(axis=1)
        helps = (
            gains[each, term] > least_share * variances[each, each] + 1e-5 * n_values
        )
        direction = gram[term] - sum(d[each, term, None] * d for d in directions)
        direction *= (helps / np.sqrt(np.where(helps, variances[each, term], 1)))[
            :, None
        ]
        covariances -= direction * direction[each, each, None]
        variances -= direction**2
        terms.append(term), is_used.append(helps), directions.append(direction)
    chosen = np.column_stack([*terms, each])
    part = gram[chosen[:, :, None], chosen[:, None, :]]
    return chosen[:, :-1].T, _regress(part, np.array(is_used))


def _regress(grams: Array, is_used: Array) -> Array:
    """Regress the last variable of each Gram matrix on the others that are used."""
    used = is_used.T[:, :, None]
    left = grams[:, :-1, :-1] * used * used.mT + np.eye(len(is_used)) * (1e-9 + ~used)
    return np.linalg.solve(left, grams[:, :-1, -1:] * used)[:, :, 0].T


def _refined(targets: Array, terms: Array, weights: Array, cells: Array) -> Array:
    """Fit the weights again, with little say for the rows that they fit badly."""
    is_used = weights != 0
    design = np.concatenate(
        [np.where(is_used.T[:, :, None], terms, 0), targets], axis=1
    )
    is_complete = (abs(design) < 2 * FAR).all(axis=1) & (cells >= 0)
    design, cells = np.where(is_complete[:, None], design, 0), np.maximum(cells, 0)
    trust = is_complete + 1e-12
    for _ in range(4):
        totals = np.bincount(cells.ravel(), trust.ravel())[cells]
        for part in design.transpose(1, 0, 2):
            part -= np.bincount(cells.ravel(), (trust * part).ravel())[cells] / totals
        weights = _regress((design * trust[:, None]) @ design.mT, is_used)
        errors = abs(design[:, -1] - np.einsum("tr,rtn->rn", weights, design[:, :-1]))
        typical = (errors * trust).sum(axis=1) / trust.sum(axis=1) + LEAST_WIDTH / 4
        trust = is_complete / (1 + (errors / (3 * typical[:, None])) ** 4) + 1e-12
    return weights
