"""Numbers against their groups and their rows, and what holds for all checks of numbers."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import skoutlier
from skoutlier import ConditionalDetector
from skoutlier._checks.numbers.relations import _quartiles
from skoutlier._checks.numbers.search import _select_terms
from tests.checks.numbers.tables import (
    flights,
    invoices,
    people,
    places,
    shipments,
    shops,
)
from tests.checks.text.tables import suspects


def everything(n_rows=1500, seed=0):
    parts = flights, invoices, people, shipments
    table = pd.concat([make(n_rows, seed + k) for k, make in enumerate(parts)], axis=1)
    return table


def spoilt(seed=0):
    table, rng = everything(seed=seed), np.random.default_rng(seed)
    for column in table.columns.drop(["origin", "region"]):
        table.loc[rng.choice(len(table), 6), column] = rng.choice(table[column], 6)
    table.loc[:2, "income"] *= 1e4
    table.loc[3:9, "air_time"] = -99
    table.loc[10:60, "freight"] = np.nan
    return table


def test_a_clean_table_has_no_suspects_even_with_holes():
    table = everything()
    assert suspects(table).empty
    assert suspects(
        table.mask(np.random.default_rng(0).random(table.shape) < 0.1)
    ).empty


@pytest.mark.parametrize(("n_shops", "n_days"), [(2, 200), (21, 200), (2000, 8)])
@pytest.mark.parametrize("as_numbers", [False, True])
def test_a_number_that_is_wrong_for_its_group(n_shops, n_days, as_numbers):
    table = shops(n_shops, n_days)
    if as_numbers:
        table["shop"] = table.shop.str[4:].astype(int)
    table.loc[len(table) - 1, "sales"] = table.sales[0]
    found = suspects(table)
    assert places(found) == {(len(table) - 1, "sales")}
    assert f"; {n_days - 1} of the {n_days} rows with shop = " in found.reason.item()


def test_new_rows_are_judged_by_their_customers_history():
    rng = np.random.default_rng(0)
    usual = rng.uniform(5, 100, 400)

    def purchases():
        customer = rng.integers(400, size=20_000)
        amount = abs(rng.normal(usual[customer], usual[customer] / 2)).round(2)
        return pd.DataFrame({"customer": customer, "amount": amount})

    old, new = purchases(), purchases()
    rows = new.index[usual[new.customer] < 30][:20]
    new.loc[rows, "amount"] = 5 * usual[new.customer[rows]]
    found = suspects(new, training=old)
    assert found.index.isin(rows).all() and len(found) >= 17


def test_repeats_of_one_error_are_no_evidence_for_it():
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(400), 6)
    latitudes = (30 + 2 * (np.arange(400) % 8) + rng.normal(0, 0.2, 400)).round(3)
    latitudes[0] += 10
    table = pd.DataFrame({"site": site, "county": site % 8}).astype(str).radd("s")
    table = table.assign(latitude=latitudes[site], reading=rng.normal(size=len(site)))
    assert places(suspects(table)) == {(row, "latitude") for row in range(6)}


def test_one_wrong_value_does_not_get_the_others_blamed():
    rng = np.random.default_rng(0)
    x = rng.lognormal(1.7, 0.2, 3000)
    table = pd.DataFrame({"x": x, "y": x * rng.normal(1, 0.01, 3000)})
    table["z"] = 0.6 * x * rng.normal(1, 0.02, 3000)
    table["carat"] = table.prod(axis=1) / 160 * rng.normal(1, 0.01, 3000)
    table.loc[:4, "z"], table.loc[5, "y"] = 0, 1.4 * table.y[5]
    assert places(suspects(table)) == {(row, "z") for row in range(5)} | {(5, "y")}


def test_a_label_is_blamed_if_its_numbers_all_fit_another():
    table = shops(10, 100)
    table["staff"] = table.sales[::-1].to_numpy() / 7
    table.loc[0, "shop"] = table.shop[999]
    assert places(suspects(table)) == {(0, "shop")}


def test_a_label_that_a_threshold_defines():
    wind = np.random.default_rng(0).uniform(10, 150, 3000).round(2)
    table = pd.DataFrame(
        {"status": np.where(wind < 75, "storm", "hurricane"), "wind": wind}
    )
    table.loc[0] = "hurricane", 40
    usual = wind[1:][wind[1:] >= 75]
    n_rows = (table.status == "hurricane").sum()
    assert suspects(table).reason.item() == (
        f"status is 'hurricane', but wind is 40; {n_rows - 1:,} of the {n_rows:,} rows "
        f"with status = hurricane have {usual.min()} to {usual.max()}"
    )


def test_a_condition_names_the_corrected_label():
    table = flights().drop(columns="distance")
    row = table.query("dest == 'LAX'").index[0]
    table.loc[row, ["dest", "air_time"]] = "lax", 45
    assert (
        "with dest = LAX have" in suspects(table).query("kind == 'group'").reason.item()
    )


def test_a_wide_table():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(300, 150)), 3, axis=1) + rng.normal(
        0, 0.02, (300, 450)
    )
    X[0, 370] -= 1.5 * np.sign(X[0, 370])
    assert places(suspects(pd.DataFrame(X))) == {(0, 370)}


@pytest.mark.parametrize("share", [0.3, 1])
def test_copies_of_rows_do_not_make_new_rows_look_wrong(share):
    table = everything(300)
    copied = pd.concat([table] + [table[: int(300 * share)]] * 8, ignore_index=True)
    found = suspects(everything(300, seed=9), training=copied)
    assert found.kind.isin(["group", "ruled_out", "extreme"]).sum() <= 2


@pytest.mark.parametrize("seed", range(2))
def test_every_figure_is_true_of_the_training_rows(seed):
    table, n_checked = spoilt(seed), 0
    for row, found in suspects(table).iterrows():
        rows = table[table[found.column].notna()]
        if found.kind == "formula":
            m = re.search(
                r"but (.+) is (\S+); .+ in (\S+) of (\S+) rows$", found.reason
            )
            results = rows.eval(m[1].replace("×", "*")).dropna()
            assert results[row] == pytest.approx(float(m[2].replace(",", "")), abs=0.01)
            counts = ((results - rows[found.column]).abs() < 1e-4).sum(), len(results)
            assert m.groups()[2:] == tuple(f"{n:,}" for n in counts)
        elif found.kind in ("group", "extreme", "placeholder") and (
            m := re.search(
                r"(\S+) of the (\S+) rows(?: with (.+))? have (.+)", found.reason
            )
        ):
            for name, label in re.findall(r"(\w+) = (\S+)", m[3] or ""):
                assert label.replace(",", "") == str(table.at[row, name]).removesuffix(
                    ".0"
                )
                rows = rows[rows[name] == table.at[row, name]]
            bounds = [float(x) for x in m[4].replace(",", "").split(" to ")]
            is_inside = rows[found.column].between(bounds[0], bounds[-1])
            assert m.groups()[:2] == (f"{is_inside.sum():,}", f"{len(rows):,}")
            assert not is_inside[row]
        else:
            continue
        n_checked += 1
    assert n_checked >= 30


def test_scores_depend_on_neither_the_order_of_rows_nor_a_model_file(tmp_path):
    table = spoilt()
    detector = ConditionalDetector().fit(table)
    scores = detector.score_samples(table)
    assert_array_equal(-scores, detector.outlier_scores_)
    assert_array_equal(detector.score_samples(table[::7]), scores[::7])
    in_order = ConditionalDetector().fit(table.sort_values("income"))
    assert_allclose(in_order.score_samples(table), scores, rtol=1e-9)
    skoutlier.save(detector, tmp_path / "model")
    loaded = skoutlier.load(tmp_path / "model")
    assert_array_equal(loaded.score_samples(table), scores)
    assert loaded.reasons(table).equals(detector.reasons(table))


@pytest.mark.parametrize(
    "make",
    [
        flights,
        lambda n, seed: shops(n // 8, 8, 0).assign(sales=shops(n // 8, 8, seed).sales),
    ],
)
def test_p_values_of_new_rows_are_valid(make):
    p_values = ConditionalDetector().fit(make(4000, 0)).p_values(make(4000, 1))
    assert 0.01 < (p_values <= 0.05).mean() < 0.075


@pytest.mark.parametrize("column", ["total", "income"])
def test_scores_keep_rising_far_out(column):
    table = everything()
    new = table.iloc[[0] * 12].assign(**{column: 1.3 * 10.0 ** np.arange(8, 68, 5)})
    scores = -ConditionalDetector().fit(table).score_samples(new)
    assert np.isfinite(scores).all() and (np.diff(scores) > 0).all()


@pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.integers(0, 2**16), st.sampled_from([3, 12, 80, 400]))
def test_any_messy_table_gets_scores_and_reasons(seed, n_rows):
    rng = np.random.default_rng(seed)
    table = everything(n_rows, seed)
    numbers = table.select_dtypes("number")
    for value in np.nan, np.inf, 0, -1e300, 1e-300:
        is_hit = rng.random(numbers.shape) < rng.choice([0, 0.01, 0.3])
        table[numbers.columns] = table[numbers.columns].mask(is_hit, value)
    detector = ConditionalDetector().fit(table)
    assert np.isfinite(detector.outlier_scores_).all()
    assert_array_equal(-detector.score_samples(table), detector.outlier_scores_)
    assert detector.reasons(table, top=n_rows).reason.str.len().gt(0).all()


def test_the_quartiles_of_cells():
    rng = np.random.default_rng(0)
    cells = rng.permutation(np.repeat([-1, 0, 1, 2], [9, 3, 9, 41]))
    values = rng.normal(size=len(cells))
    expected = pd.Series(values).groupby(cells).quantile([0.25, 0.5, 0.75]).unstack()
    found = _quartiles(values, cells, 3).T
    assert np.isnan(found[0]).all()
    assert_allclose(found[1:], expected.loc[1:])


def test_selected_terms_get_the_weights_of_least_squares():
    X = np.random.default_rng(0).normal(size=(500, 8))
    X[:, 0] = 2 * X[:, 3] - X[:, 5] + 0.1 * X[:, 0]
    terms, weights = _select_terms(X.T @ X, ~np.eye(8, dtype=bool), np.full(8, 500))
    assert list(terms[weights[:, 0] != 0, 0]) == [3, 5]
    assert_allclose(weights[:2, 0], np.linalg.lstsq(X[:, [3, 5]], X[:, 0])[0])


def test_an_amount_that_only_one_label_has():
    rng = np.random.default_rng(0)
    gift = (rng.random(3000) < 0.4) * rng.lognormal(3, 1, 3000).round(2)
    table = pd.DataFrame({"replied": np.where(gift > 0, "yes", "no"), "gift": gift})
    row = table.query("replied == 'no'").index[0]
    table.loc[row, "gift"] = 25.01
    assert list(suspects(table).index) == [row]


@pytest.mark.parametrize("n_rows", [3000, 14_000])
def test_two_common_rates_are_two_rules(n_rows):
    rng = np.random.default_rng(0)
    salary = rng.lognormal(11, 0.35, n_rows).round(-1)
    bonus = (salary * rng.choice([0.05, 0.1], n_rows)).round(2)
    assert len(suspects(pd.DataFrame({"salary": salary, "bonus": bonus}))) <= 2
