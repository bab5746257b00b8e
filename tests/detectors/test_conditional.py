"""ConditionalDetector as an estimator. ``tests/checks`` has what each check finds."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skoutlier import ConditionalDetector
from tests.checks.text.tables import customers


def fit(X, **params):
    return ConditionalDetector(random_state=0, **params).fit(X)


def test_a_clean_table_raises_few_alarms():
    assert (fit(customers()).labels_ == -1).mean() < 0.01


@pytest.mark.parametrize("n_wrong", [1, 30, 600])
def test_every_row_with_a_wrong_value_is_flagged_and_ranks_first(n_wrong):
    table = customers().astype(object)
    table.loc[: n_wrong - 1, "amount"] = "ERR"
    table.loc[n_wrong, "invoice"] = "12"
    detector, wrong = fit(table), np.arange(n_wrong + 1)
    assert (detector.labels_[wrong] == -1).all()
    assert set(np.argsort(-detector.outlier_scores_)[: len(wrong)]) == set(wrong)
    blamed = detector.explain(table.loc[wrong]).idxmax(axis=1)
    assert blamed.tolist() == ["amount"] * n_wrong + ["invoice"]


@pytest.mark.parametrize(
    ("column", "value"),
    [("city", "Oslo"), ("amount", -120.0), ("amount", "ERR"), ("amount", np.inf)],
)
def test_bad_new_values(column, value):
    new = customers(10, seed=1).astype({column: object}).assign(**{column: value})
    assert fit(customers()).reasons(new).column.tolist() == [column] * 10


def test_a_row_with_no_values():
    found = fit(customers()).reasons(pd.DataFrame([dict.fromkeys(customers(1))]))
    assert found.reason.item() == "the row has no values"


def test_missing_values_raise_no_alarms():
    table = customers()
    holed = table.mask(np.random.default_rng(0).random(table.shape) < 0.1)
    assert (fit(holed).labels_ == -1).mean() < 0.01
    assert (fit(table).predict(table.assign(amount=np.nan, country=None)) == 1).all()


def test_errors_outside_the_sample_are_found_and_the_figures_say_so():
    table = customers(20_000)
    rows = table.index[table.city == "Hamburg"][:12]
    table.loc[rows, "city"] = "Hambrug"
    found = fit(table, max_samples=2000).reasons(table, top=12)
    assert set(found.index) == set(rows) and set(found.expected) == {"Hamburg"}
    assert found.reason.str.endswith("(in a sample of 2,000 training rows)").all()


def test_column_kinds_overrule_the_reading():
    table = customers().assign(gate=2 * (np.arange(2000) % 10))
    table.loc[0, "gate"] = 7
    assert fit(table, column_kinds={"gate": "number"}).outlier_scores_[0] < 14
    assert fit(table, column_kinds={"gate": "category"}).outlier_scores_.argmax() == 0


def test_max_samples_is_checked():
    with pytest.raises(ValueError, match="max_samples"):
        ConditionalDetector(max_samples=1).fit(customers(50))


@pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
@settings(max_examples=25)
@given(st.integers(0, 2**16), st.sampled_from([2, 3, 12, 80, 400]))
def test_any_messy_table_gets_scores_and_reasons(seed, n_rows):
    rng = np.random.default_rng(seed)
    table = customers(n_rows, seed).assign(same=1.0, count=rng.integers(4, size=n_rows))
    table = table.assign(total=table.amount * table["count"]).astype(object)
    for value in None, np.inf, 0, -1e300, "###", "Rom":
        is_hit = rng.random(table.shape) < rng.choice([0, 0.01, 0.3], table.shape[1])
        table = table.mask(is_hit, value)
    detector = fit(table.assign(x=np.arange(n_rows) % 7 / 3))
    table["x"] = np.arange(n_rows) % 7 / 3
    assert np.isfinite(detector.outlier_scores_).all()
    assert_array_equal(-detector.score_samples(table), detector.outlier_scores_)
    one_by_one = [-detector.score_samples(table[i : i + 1])[0] for i in range(2)]
    np.testing.assert_allclose(one_by_one, detector.outlier_scores_[:2])
    assert detector.reasons(table, top=n_rows).reason.str.len().gt(0).all()
