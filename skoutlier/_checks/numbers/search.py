"""Choosing the keys and terms of ``relations``, for all targets at once.

Arrays have a row for each target, key or relation, and a column for each of the table's
rows. A choice is rated by its *loss*: the mean logarithm of the difference between two
rows of a cell. A fifth of wild values hardly changes which choice is best.
"""

import numpy as np

from skoutlier._core.types import Array

#: A cell with fewer rows says nothing.
LEAST_ROWS = 4
#: No cell is taken to be narrower than this share of its column's spread.
LEAST_WIDTH = 0.03
#: Places beyond this count as this in the search, and fall in no bin.
FAR = 3.5
_MOST_TERMS = 4
#: A relation must lower the loss by this much below that of a simpler one.
_LEAST_GAIN = 0.2
#: Among few rows it must do more: this, over the root of their number.
_NOISE = 6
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
    key_costs: Array,
    may_add: Array,
    sampled_share: float,
) -> tuple[Array, Array, Array, Array]:
    """Return the ``targets``, ``pairs``, ``terms`` and ``weights`` of relations.

    A target may get three: its best key, that with a second, and its best terms with any
    key. ``key_costs`` is added to the loss of each key and target, and ``may_add`` says
    which terms each target may use.
    """
    Z = np.ascontiguousarray(places).clip(-FAR, FAR)
    is_known = (Z == Z).astype(np.float64)
    each, n_values = np.arange(len(Z)), np.maximum(is_known.sum(axis=1), 1)
    none, n_before = 0 * each, max(1, round(LEAST_ROWS * sampled_share) - 2)
    may_add = may_add & (is_known @ is_known.T > 0.7 * n_values[:, None])
    plain = Z - np.roll(Z, 1, axis=1)

    by_key, by_line = np.empty((2, len(sizes), len(Z)))
    lines = []
    for k, cells in enumerate(codes):
        gaps = _differences(Z, cells[None], n_before, plain)
        known = np.where(gaps == gaps, gaps, 0)
        terms, weights = _select_terms(known @ known.T, may_add, n_values)
        explained = np.einsum("tr,trn->rn", weights, known[terms])
        by_key[k], by_line[k] = _loss(gaps), _loss(gaps - explained)
        lines.append((terms, weights))
    by_key, by_line = by_key + key_costs, by_line + key_costs
    key, line_key = by_key.argmin(axis=0), by_line.argmin(axis=0)
    terms, weights = (
        np.array(x)[line_key, :, each].T for x in zip(*lines, strict=True)
    )

    gain = np.maximum(_LEAST_GAIN, _NOISE / np.sqrt(n_values))
    best, enough = by_key.min(axis=0), by_key[0] - gain
    keyed = _differences(Z, codes[key], n_before, plain)
    by_pair = np.full(by_key.shape, np.inf)
    for k in range(1, len(sizes)):
        at = np.flatnonzero(
            (key_costs[k] < np.inf) & (sizes[key] * sizes[k] <= 4 * Z.shape[1])
        )
        cells = cell_numbers(codes, sizes, key[at], none[at] + k)
        by_pair[k, at] = _loss(_differences(Z[at], cells, n_before, keyed[at]))
    first, second = key.copy(), by_pair.argmin(axis=0)
    has_pair = by_pair.min(axis=0) < best - gain
    # A key that fixes its target cannot show an error in all records of one site. A
    # coarser key can, and takes the place of the pair.
    by_coarser = np.where(2 * sizes[:, None] < sizes[key], by_key, np.inf)
    is_fixed = _loss(0 * keyed) > _loss(np.where(keyed == plain, np.nan, keyed)) - gain
    is_fixed &= by_coarser.min(axis=0) < enough
    first[is_fixed], second[is_fixed] = by_coarser.argmin(axis=0)[is_fixed], 0

    has_line = weights.any(axis=0) & (by_line.min(axis=0) < enough)
    at = np.flatnonzero(has_line)
    cells = cell_numbers(codes, sizes, line_key[at], none[at])
    weights[:, at] = _refined(
        places[at, None], places[terms.T[at]], weights[:, at], cells
    )
    is_kept = np.concatenate([best < enough, has_pair | is_fixed, has_line])
    return (
        np.tile(each, 3)[is_kept],
        np.block([[key, first, line_key], [none, second, none]])[:, is_kept],
        np.tile(terms, 3)[:, is_kept],
        np.hstack([0 * weights, 0 * weights, weights])[:, is_kept],
    )


def _differences(Z: Array, cells: Array, n_before: int, otherwise: Array) -> Array:
    """Subtract from each row the last one of its cell, if ``n_before`` have come before."""
    n_rows = Z.shape[1]
    ordered = np.sort((cells << 32) + np.arange(n_rows))
    cells, rows = ordered >> 32, ordered & (2**32 - 1)
    is_paired = (cells[:, n_before:] == cells[:, :-n_before]) & (
        cells[:, n_before:] >= 0
    )
    before = np.full(rows.shape, -1)
    partners = np.where(is_paired, rows[:, n_before - 1 : -1], -1)
    np.put_along_axis(before, rows[:, n_before:], partners, axis=1)
    others = Z.take(before + n_rows * np.arange(len(Z))[:, None])
    return np.where(before >= 0, Z - others, otherwise)


def _loss(gaps: Array) -> Array:
    logarithms = np.log(np.fmax(abs(gaps), 0) + 2 * LEAST_WIDTH)
    is_known = gaps == gaps
    return (logarithms * is_known).sum(axis=1) / np.maximum(is_known.sum(axis=1), 1)


def _select_terms(gram: Array, may_add: Array, n_values: Array) -> tuple[Array, Array]:
    """Regress each column on the few others that greedy selection picks for it."""
    each = np.arange(len(gram))
    # For each target, what the terms so far leave of each column, and of its covariance.
    variances, covariances = np.tile(gram.diagonal(), (len(gram), 1)), gram.copy()
    least_share = _LEAST_SHARE + 4 * np.log(len(gram)) / n_values
    terms, is_used, directions = [], [], list[Array]()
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
        terms.append(term)
        is_used.append(helps)
        directions.append(direction)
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
    for _ in range(3):
        totals = np.bincount(cells.ravel(), trust.ravel())[cells]
        for part in design.transpose(1, 0, 2):
            part -= np.bincount(cells.ravel(), (trust * part).ravel())[cells] / totals
        weights = _regress((design * trust[:, None]) @ design.mT, is_used)
        errors = abs(design[:, -1] - np.einsum("tr,rtn->rn", weights, design[:, :-1]))
        typical = (errors * trust).sum(axis=1) / trust.sum(axis=1) + LEAST_WIDTH / 4
        trust = is_complete / (1 + (errors / (3 * typical[:, None])) ** 4) + 1e-12
    return weights
