"""The wrong values that ConditionalDetector finds, and the right ones that it passes."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skoutlier import ConditionalDetector
from tests.detectors.conditional.tables import first, fit, flights, invoices, shops


def assert_found(table, rows, columns, **params):
    """The wrong rows are flagged, rank first, and have one of ``columns`` blamed."""
    detector = fit(table, **params)
    assert (detector.labels_[rows] == -1).all()
    assert set(np.argsort(-detector.outlier_scores_)[: len(rows)]) == set(rows)
    assert set(detector.explain(table.loc[rows]).idxmax(axis=1)) <= set(columns)
    assert set(detector.reasons(table.loc[rows]).column) <= set(columns)
    return detector


@pytest.mark.parametrize("table", [flights(), invoices(), shops(50, 60)], ids=range(3))
def test_a_clean_table_raises_few_alarms(table):
    assert (fit(table).labels_ == -1).mean() < 0.01


@pytest.mark.parametrize(("n_shops", "n_days"), [(2, 200), (21, 200), (2000, 8)])
@pytest.mark.parametrize("as_numbers", [False, True])
def test_a_number_that_is_wrong_for_its_group(n_shops, n_days, as_numbers):
    table = shops(n_shops, n_days)
    if as_numbers:
        table["shop"] = table.shop.str[4:].astype(int)
    table.loc[len(table) - 1, "sales"] = table.sales[0]
    assert_found(table, [len(table) - 1], ["sales", "shop"])


def test_labels_that_never_go_together_among_many_columns():
    table, rng = flights(20_000), np.random.default_rng(0)
    for k in range(13):
        table[f"noise{k}"] = rng.choice(list("abcd"), len(table))
    rows = first(table, "carrier == 'WN'", 5)
    table.loc[rows, "origin"] = "JFK"
    table["distance"] -= table.distance % 100  # Or the distance gives the origin away.
    detector = fit(table)
    assert (detector.labels_[rows] == -1).all()
    assert set(detector.reasons(table.loc[rows]).column) <= {"origin", "carrier"}


def test_a_label_that_one_of_many_others_determines():
    town = np.repeat(np.arange(2000), 6)
    table = pd.DataFrame({"town": [f"t{i}" for i in town], "state": town % 40})
    table["state"] = "s" + table.state.astype(str)
    table.loc[0, "state"] = "s17"
    assert_found(table, [0], ["state", "town"])


@pytest.mark.parametrize("typo", ["bos", "BO", "BOSS", "BSO"])
def test_a_typo(typo):
    table = flights()
    rows = first(table, "dest == 'BOS'")
    table.loc[rows, "dest"] = typo
    detector = assert_found(table, rows, ["dest"])
    assert detector.reasons(table.loc[rows]).expected.item() == "BOS"


@pytest.mark.parametrize("n_wrong", [1, 10, 40])
@pytest.mark.parametrize("column", ["net", "total", "price"])
def test_a_broken_formula(column, n_wrong):
    table = invoices()
    rows = first(table, "100 < net < 600", n_wrong)
    table.loc[rows, column] *= np.random.default_rng(0).choice([0.8, 1.2], n_wrong)
    detector = assert_found(table, rows, table.columns)
    # Another term may mend the formula just as well, unless a second one holds it.
    blamed = detector.explain(table.loc[rows]).idxmax(axis=1)
    assert blamed.isin([column, "quantity"]).mean() >= 0.8


def test_a_sum_of_many_terms():
    table = pd.DataFrame(np.random.default_rng(0).gamma(9, 10, (1000, 12))).add_prefix(
        "m"
    )
    table["year"] = table.sum(axis=1)
    table.loc[0, "year"] -= table.m3[0]
    assert_found(table, [0], ["year"])


def test_one_wrong_value_does_not_get_the_others_blamed():
    rng = np.random.default_rng(0)
    x = rng.lognormal(1.7, 0.2, 3000)
    table = pd.DataFrame({"x": x, "y": x * rng.normal(1, 0.01, 3000)})
    table["z"] = 0.6 * x * rng.normal(1, 0.02, 3000)
    table["carat"] = table.prod(axis=1) / 160 * rng.normal(1, 0.01, 3000)
    table.loc[:4, "z"], table.loc[5, "y"] = 0, 2 * table.y[5]
    shares = assert_found(table, range(6), ["y", "z"]).explain(table[:6])
    assert (shares.z[:5] > 0.8).all() and shares.y[5] > 0.8


def test_a_wrong_term_is_blamed_though_its_result_agrees_with_it():
    table = shops(8, 250).rename(columns={"sales": "price"})
    table["quantity"] = np.random.default_rng(0).integers(1, 9, len(table))
    table["weight"] = table.quantity * np.repeat(np.arange(8) + 1.0, 250)
    table.loc[1999, "price"] /= 10
    assert_found(table.assign(total=table.price * table.quantity), [1999], ["price"])


@pytest.mark.parametrize(
    ("column", "value"),
    [("dest", "ZZZ"), ("air_time", -120.0), ("air_time", "ERR"), ("distance", np.inf)],
)
def test_bad_new_values(column, value):
    detector, new = fit(flights()), flights(10, seed=1).astype({column: object})
    new[column] = value
    assert list(detector.reasons(new).column) == [column] * 10


@pytest.mark.parametrize("n_unreadable", [1, 100, 250])
def test_unreadable_values_rank_first_however_often_they_recur(n_unreadable):
    table = flights()
    table.loc[: n_unreadable - 1, "delay"] = np.inf
    assert fit(table).outlier_scores_[:n_unreadable].min() >= 30


@pytest.mark.parametrize("share", [0.3, 1])
@pytest.mark.parametrize("n_copies", [1, 8])
def test_copies_of_rows_do_not_make_new_rows_look_wrong(share, n_copies):
    table, new = invoices(300), invoices(300, seed=1)
    copied = pd.concat([table] + [table[: int(300 * share)]] * n_copies)
    assert_array_equal(fit(copied).score_samples(new), fit(table).score_samples(new))


def test_an_idle_reading_stays_common_in_a_table_of_copies():
    idle = invoices(1).loc[[0] * 200] * 0
    detector = fit(pd.concat([invoices(300), idle] * 3))
    assert detector.predict(idle[:1]) == 1


@pytest.mark.parametrize("seed", [4, 8, 9])
@pytest.mark.parametrize("n_known", [15, 20])
def test_a_gross_value_in_a_nearly_empty_column(n_known, seed):
    X = np.random.default_rng(seed).normal(size=(301, 4))
    X[0, 3], X[n_known + 1 :, 3] = 1000, np.nan
    assert fit(X).outlier_scores_[0] > 30


def test_a_negative_value_in_a_positive_column_that_reaches_zero():
    counts = np.random.default_rng(0).poisson(1, (2000, 2)).astype(float)
    counts[0, 1] = -1
    assert fit(counts).outlier_scores_.argmax() == 0


def test_values_that_trail_off_below_zero_are_not_errors():
    values = np.random.default_rng(0).normal(3, 1, (5000, 1))
    assert (
        np.sum(values < 0) > 0
        and fit(values).outlier_scores_[values[:, 0] < 0].max() < 10
    )


def test_a_row_with_no_values():
    table = flights()
    found = fit(table).reasons(pd.DataFrame([dict.fromkeys(table)]))
    assert found.reason.item() == "the row has no values"


def test_missing_values_raise_no_alarms():
    table = flights()
    holed = table.mask(np.random.default_rng(0).random(table.shape) < 0.1)
    assert (fit(holed).labels_ == -1).mean() < 0.01
    new = flights(500, seed=1).assign(distance=np.nan)
    assert (fit(table).predict(new) == -1).mean() < 0.1


def test_a_regular_minority_is_not_flagged_whole():
    table = flights(10_000)
    table["departure"] = np.random.default_rng(1).uniform(300, 1280, len(table)).round()
    table["arrival"] = (table.departure + table.air_time) % 1440
    after_midnight = table.arrival < table.departure
    assert 0.02 < after_midnight.mean() < 0.05
    assert (fit(table).labels_[after_midnight] == -1).mean() < 0.2


@pytest.mark.parametrize("max_samples", [100_000, 5000])
def test_rare_labels_and_groups_in_a_long_table(max_samples):
    table = flights(60_000)
    rare = table.index[100:125]
    table.loc[rare, "dest"] = "HNL"
    table.loc[rare, ["distance", "air_time"]] = (
        np.array([49_830, 6200]) + rare.values[:, None]
    )
    table.loc[100, "distance"] = 746
    table.loc[:9, "carrier"] = table.carrier[:10].str.lower()
    detector = assert_found(
        table, [*range(10), 100], ["carrier", "distance"], max_samples=max_samples
    )
    assert (detector.labels_[rare[1:]] == -1).mean() < 0.2
    assert (detector.labels_ == -1).mean() < 0.01


def test_column_kinds_overrule_the_reading():
    table = flights().assign(gate=lambda t: 2 * (np.arange(len(t)) % 10))
    table.loc[0, "gate"] = 7
    assert fit(table, column_kinds={"gate": "number"}).labels_[0] == 1
    assert_found(table, [0], ["gate"], column_kinds={"gate": "category"})


def test_scores_are_out_of_sample_in_any_batch_and_order():
    table = flights()
    detector = fit(table)
    assert_array_equal(
        -detector.score_samples(table[::7]), detector.outlier_scores_[::7]
    )
    order = np.random.default_rng(0).permutation(len(table))
    numbers = invoices()
    shuffled = fit(numbers.iloc[order[order < len(numbers)]])
    assert_array_equal(
        shuffled.score_samples(numbers), fit(numbers).score_samples(numbers)
    )
    p_values = detector.p_values(flights(6000, seed=1))
    assert 0.035 < (p_values <= 0.05).mean() < 0.065


def test_scores_keep_rising_far_out():
    table = invoices()
    new = pd.concat([table[:1]] * 12).assign(total=10.0 ** np.arange(4, 64, 5))
    scores = -fit(table).score_samples(new)
    assert np.isfinite(scores).all() and (np.diff(scores) > 0).all()


def test_a_wide_table():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(300, 50)), 3, axis=1) + rng.normal(
        0, 0.02, (300, 150)
    )
    X[0, 70] -= 1.5 * np.sign(X[0, 70])
    detector = fit(X)
    assert detector.outlier_scores_.argmax() == 0
    assert detector.explain(X[:1]).argmax() == 70


def test_max_samples_is_checked():
    with pytest.raises(ValueError, match="max_samples"):
        ConditionalDetector(max_samples=1).fit(flights(50))


def test_a_definition_whose_parts_do_not_match_is_refused():
    detector = fit(flights(300))
    definition = detector._definition()
    definition["counts"] = [counts[:-1] for counts in definition["counts"]]
    with pytest.raises(ValueError, match="do not match"):
        detector._restore(definition)


@pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
@settings(max_examples=12)
@given(st.integers(0, 2**16), st.sampled_from([3, 12, 80, 400]))
def test_any_messy_table_gets_scores_and_reasons(seed, n_rows):
    rng = np.random.default_rng(seed)
    table = flights(n_rows, seed).join(invoices(n_rows, seed)).assign(same=1.0)
    for value in np.nan, np.inf, 0, -1e300:
        is_hit = rng.random(table.shape) < rng.choice([0, 0.01, 0.3])
        is_hit[:, :3] &= np.isnan(value)
        table = table.mask(is_hit, value)
    detector = fit(table)
    assert np.isfinite(detector.outlier_scores_).all()
    assert_array_equal(-detector.score_samples(table), detector.outlier_scores_)
    assert detector.reasons(table, top=15).reason.str.len().gt(0).all()


def test_an_unseen_label_is_blamed_for_all_that_is_new_in_its_row():
    new = flights(5, seed=1).assign(dest="ACK", distance=197.0, origin="JFK")
    found = fit(flights()).reasons(new)
    assert list(found.column) == ["dest"] * 5 and found.outlier_score.min() > 25


def test_a_result_that_its_terms_give_is_not_blamed():
    rng = np.random.default_rng(0)
    price = rng.choice([5, 40, 400], 1000) * rng.uniform(0.9, 1.1, 1000)
    quantity = np.where(price > 300, rng.integers(3, 6, 1000), rng.integers(1, 9, 1000))
    price[0], quantity[0] = 400, 1
    table = pd.DataFrame(
        {"price": price, "quantity": quantity, "total": price * quantity}
    )
    shares = fit(table).explain(table[:1]).iloc[0]
    assert shares["total"] < 0.1
