"""The kernels and small fits, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skoutlier._detectors.conditional.dependence import screen
from skoutlier._detectors.conditional.formulas import find_formulas, standardise
from skoutlier._detectors.conditional.margins import MISSING, judge_margins
from skoutlier._detectors.conditional.spelling import find_misspelt
from skoutlier._detectors.conditional.tails import fit_tail
from skoutlier._detectors.conditional.trees import grow_tree
from tests.detectors.conditional.tables import fit, flights, shops


def grow(bins, targets):
    rows = targets.argsort().astype(np.uint32)
    predictors, is_label = np.repeat(np.arange(len(bins)), 9), np.zeros(len(bins), bool)
    return rows, *grow_tree(
        bins, is_label, targets, False, rows, predictors, np.uint64(1)
    )


def test_a_tree_takes_the_best_split():
    rng = np.random.default_rng(0)
    bins = rng.integers(MISSING, size=(1, 500), dtype=np.uint8)
    targets = np.sin(bins[0] / 15) + rng.normal(0, 0.3, 500)
    sides = [bins[0] <= edge for edge in range(MISSING - 1)]
    errors = [
        s.sum() * targets[s].var() + (~s).sum() * targets[~s].var() for s in sides
    ]
    root = grow(bins, targets)[1][1]
    assert_array_equal(
        root["mask"] >> bins[0].astype(np.uint64) & 1, sides[np.argmin(errors)]
    )


def test_each_training_row_walks_to_the_leaf_that_holds_it():
    rng = np.random.default_rng(0)
    bins = rng.integers(MISSING, size=(3, 800), dtype=np.uint8)
    bins[1, ::2] = MISSING
    targets = bins[0] * (bins[1] > 20.0) + rng.normal(size=800)
    rows, nodes, leaves, starts, depth = grow(bins, targets)
    assert np.diff(starts).min() >= 5 and len(starts) > 10
    for place, row in enumerate(rows):
        node = 1
        for _ in range(depth):
            mask, column, left, if_missing = nodes[node].item()
            at = int(bins[column, row])
            node = if_missing if at == MISSING else left + (mask >> at & 1)
        assert starts[leaves[node]] <= place < starts[leaves[node] + 1]


def test_a_grouping_leaves_a_row_out_of_its_groups_spread():
    table = shops(30, 21)
    model = fit(table)._model
    predictors, verdicts = model.predictors, model.judge(model.rows)
    k = list(predictors._groups.columns).index(1)
    p = len(predictors._leaves.columns) + k
    targets = judge_margins(model.rows, model.margins)[0][1].reshape(30, 21)
    distances = abs(targets - np.median(targets, axis=1, keepdims=True))
    others = distances.sum(axis=1, keepdims=True) - distances
    spreads = (others + predictors._groups.priors[k]) / 20 + 0.015
    assert_allclose(
        verdicts.deviations[p], np.log1p(distances / spreads).ravel(), atol=1e-12
    )
    assert_array_equal(
        verdicts.expected[p], table.groupby("shop").sales.transform("median")
    )


def test_targets_keep_the_order_of_the_values():
    model = fit(flights())._model
    rows = np.tile(np.r_[-1e9, np.linspace(-100, 3000, 2000), 1e9][:, None], 6)
    rows.flags.writeable = False
    targets = judge_margins(rows, model.margins)[0]
    assert (np.diff(targets[3:]) > 0).all()


def test_strength_is_chatterjees_coefficient():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 4000)
    y = x**2 + rng.normal(0, 0.1, 4000)
    ranks = y.argsort().argsort()
    xi = 1 - 3 * np.abs(np.diff(ranks[x.argsort()])).sum() / (4000**2 - 1)
    found = screen(np.array([x, ranks / 4000, rng.random(4000)]), np.zeros(3, bool))
    assert_allclose(found[1].strengths, [xi, 0], atol=0.03)


@pytest.mark.parametrize("is_product", [False, True])
def test_a_formula_is_recovered_despite_errors(is_product):
    values = np.random.default_rng(0).lognormal(size=(6, 1000))
    values[0] = (
        3 * values[1] ** 2 / values[4] if is_product else 3 + 2 * values[1] - values[4]
    )
    values[0, :20] = values[0, 20:40]
    formulas = find_formulas(standardise(values), 0, np.arange(1, 6))
    (formula,) = [f for f in formulas if f["is_product"] == is_product]
    terms = dict(
        zip(formula["terms"][: formula["n_terms"]], formula["weights"], strict=False)
    )
    assert terms == pytest.approx({1: 2, 4: -1})
    assert formula["constant"] == pytest.approx(np.log(3) if is_product else 3)


def test_the_surprise_of_exponential_deviations_is_minus_their_log_probability():
    ordered = np.sort(np.random.default_rng(0).exponential(2, 200_000))
    ordered[-500:] = 1e6
    origin, scale = fit_tail(ordered, 0.1)
    assert (20 - origin) / scale == pytest.approx(10, rel=0.15)


def test_misspellings_are_told_from_codes_that_are_alike_by_design():
    labels = ["Berlin", "Paris", "berlin", "Pars", "Pariss", "Berlni", "Barlin", "Rome"]
    counts = np.array([500, 400, 1, 1, 2, 1, 1, 1])
    assert_array_equal(find_misspelt(labels, counts), [-1, -1, 0, 1, 1, 0, 0, -1])
    codes = [f"A{i}" for i in range(1, 100)]
    assert (find_misspelt(codes, np.r_[[50] * 9, [1] * 90]) == -1).all()
