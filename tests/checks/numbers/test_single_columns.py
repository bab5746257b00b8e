"""Placeholders, far values and odd times."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skoutlier import ConditionalDetector
from skoutlier._checks.numbers.scales import (
    Warp,
    in_two_tails,
    rounding_steps,
    two_tails,
)
from tests.checks.numbers.tables import flights, people, places, shipments
from tests.checks.text.tables import suspects


def scores(X):
    return ConditionalDetector().fit(X).outlier_scores_


def test_a_placeholder_is_one_cause_and_hides_no_other_error():
    table = people()
    table.loc[:299, "age"], table.loc[500, "age"] = 999, 450
    found = suspects(table)
    assert found.kind.value_counts().to_dict() == {"placeholder": 300, "extreme": 1}
    assert found.level[0] == "wrong" and found.level[500] == "unusual"
    assert found.reason[500] == "age is 450; 1,699 of the 2,000 rows have 18 to 84"
    assert found.reason[0].startswith("age is 999, a placeholder; 1,700 of the 2,000")


def test_the_last_day_of_time_is_written_as_a_date():
    table = shipments().astype({"shipped": str})
    table.loc[3, "shipped"] = "9999-12-31"
    assert (
        suspects(table).reason.item().startswith("shipped is 9999-12-31, a placeholder")
    )


def test_idle_and_top_coded_values_are_no_placeholders():
    rng = np.random.default_rng(0)
    is_on = rng.random(2000) < 0.85
    table = pd.DataFrame(
        {
            "state": np.where(is_on, "running", "off"),
            "power": (is_on * rng.normal(200, 10, 2000)).round(1),
            "rain": (rng.random(2000) < 0.8) * rng.lognormal(1, 1, 2000).round(1),
            "days": rng.exponential(400, 2000).round().clip(max=999),
            "change": rng.poisson(3, 2000) - 1,
        }
    )
    assert suspects(table).empty


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.lognormal(3, 2, 5000),
        lambda rng: 1 + rng.pareto(1.2, 5000),
        lambda rng: rng.standard_t(3, 5000),
        lambda rng: rng.normal(3, 1, 5000),
        lambda rng: rng.poisson(0.1, 5000),
        lambda rng: (
            rng.lognormal(4, 1, 5000) * rng.choice([1, -1], 5000, p=[0.97, 0.03])
        ),
    ],
    ids=["lognormal", "Pareto", "t", "across zero", "counts", "refunds"],
)
def test_a_heavy_or_odd_tail_is_no_error(draw):
    assert len(suspects(pd.DataFrame({"x": draw(np.random.default_rng(0))}))) <= 2


def test_a_value_too_near_zero_is_shown_beside_a_range_that_leaves_it_out():
    amounts = np.random.default_rng(0).lognormal(4, 0.7, 3000).round(2)
    amounts[:100], amounts[100] = -amounts[:100], 0.01
    usual = f"{amounts[101:].min()} to {amounts.max()}"
    found = suspects(pd.DataFrame({"x": amounts}))
    assert found.reason.item() == f"x is 0.01; 2,899 of the 3,000 rows have {usual}"


def test_a_negative_count():
    counts = np.random.default_rng(0).poisson(1, (2000, 2)).astype(float)
    counts[0, 1] = -1
    assert scores(counts).argmax() == 0 and scores(counts)[0] > 14


@pytest.mark.parametrize("seed", [4, 8, 9])
@pytest.mark.parametrize("n_known", [15, 20])
def test_a_gross_value_in_a_nearly_empty_column(n_known, seed):
    X = np.random.default_rng(seed).normal(size=(301, 4))
    X[0, 3], X[n_known + 1 :, 3] = 1000, np.nan
    assert scores(X)[0] > 14


def test_a_label_whose_rows_lie_far_out_together_is_judged_on_its_own():
    table = people(10_000)
    table.loc[:19, "region"] = "abroad"
    table.loc[:19, "income"] *= 10_000
    table.loc[0, "income"] *= 1e6
    assert places(suspects(table).query("column == 'income'")) == {(0, "income")}


def test_far_values_that_another_number_predicts_are_regular():
    table = flights(10_000)
    table["departure"] = np.random.default_rng(1).uniform(300, 1280, len(table)).round()
    table["arrival"] = (table.departure + table.air_time) % 1440
    after_midnight = table.arrival < table.departure
    assert 0.02 < after_midnight.mean() < 0.05
    assert after_midnight[suspects(table).index].sum() < 0.2 * after_midnight.sum()


def test_an_odd_weekday_and_a_long_lag():
    table = shipments()
    table.loc[0, ["ordered", "shipped"]] = pd.to_datetime(["2024-03-03", "2024-03-05"])
    table.loc[1, ["ordered", "shipped"]] = pd.to_datetime(["2024-03-04", "2024-06-12"])
    assert list(suspects(table).reason) == [
        "ordered is 2024-03-03, a Sunday; 1,999 of the 2,000 rows have another weekday",
        "shipped is 2024-06-12, 100 days after ordered; "
        "1,999 of the 2,000 rows have 1 day to 8 days",
    ]


def test_later_dates_are_expected():
    new = shipments(200, seed=1)
    new[["ordered", "shipped"]] += pd.Timedelta(weeks=104)
    assert suspects(new, training=shipments()).empty


def test_evidence_is_about_minus_the_logarithm_of_a_chance():
    from scipy.stats import laplace

    Z = np.random.default_rng(0).laplace(0, 0.5, (50_000, 1))
    points = np.array([[-4.0], [-2.0], [2.0], [4.0]])
    expected = -laplace.logsf(abs(points), 0, 0.5)
    assert in_two_tails(points, two_tails(Z, 0.1, 0.1, True)) == pytest.approx(
        expected, 0.15
    )


@given(st.integers(0, 99), st.sampled_from([1e-6, 1, -1e9]))
def test_a_warp_is_undone_and_makes_skewed_values_even(seed, unit):
    X = unit * np.random.default_rng(seed).lognormal(0, 1.5, (2000, 1))
    warp = Warp.of(X)
    assert warp.values(warp.places(X)) == pytest.approx(X)
    assert np.quantile(warp.places(X), [0.1, 0.9]) == pytest.approx(
        [-1.28, 1.28], abs=0.3
    )


@given(st.integers(0, 4))
def test_rounding_steps(decimals):
    x = np.random.default_rng(0).uniform(1, 90, 300)
    X = np.column_stack([x.round(decimals), x.round(decimals).astype(np.float32)])
    assert rounding_steps(X) == pytest.approx(10.0**-decimals)


def test_a_month_moves_on_with_its_date_and_must_agree_with_it():
    table = shipments()[["ordered"]].assign(month=lambda t: t.ordered.dt.month)
    spring, later = table.query("month <= 3"), table.query("month == 9").copy()
    later.iloc[0, 1] = 2
    assert suspects(later, training=spring).reason.item() == (
        "month is 2, but the month of ordered is 9; "
        f"the two agree in all {len(spring)} rows"
    )


def test_an_odd_hour_is_more_than_summer_time_away():
    def moments(hours):
        days = shipments(len(hours)).ordered
        return pd.DataFrame({"at": days + pd.to_timedelta(hours, "h")})

    office = moments(np.random.default_rng(0).uniform(9, 17, 2000).round(1))
    found = suspects(moments([8.5, 3.5]), training=office)
    assert list(found.index) == [1] and "in the hour 03:00-03:59" in found.reason.item()


def test_a_large_cause_stays_suspect_but_crowds_out_no_other():
    table = people()
    table.loc[:299, "income"], table.loc[500, "height"] = -99, 17
    assert scores(table).argmax() == 500 and (scores(table)[:300] >= 14).all()


def test_a_fraction_among_whole_numbers():
    table = people()
    table.loc[0, "age"] = 41.28571
    assert suspects(table).reason.item() == (
        "age is 41.28571; 1,999 of the 2,000 rows have a whole number"
    )
    table.loc[:99, "age"] = 41.5
    assert suspects(table).empty


def test_the_month_of_a_slightly_earlier_date_is_not_wrong():
    table = shipments()[["ordered"]]
    days = np.random.default_rng(0).choice([0, 10], len(table), p=[0.9, 0.1])
    table["month"] = (table.ordered - pd.to_timedelta(days, "D")).dt.month
    assert "wrong" not in set(suspects(table).level)


def test_a_second_mode_in_each_of_many_columns_is_no_error():
    rng = np.random.default_rng(0)
    X = (rng.random((2000, 60)) < 0.15) + rng.normal(0, 0.06, (2000, 60))
    assert (ConditionalDetector().fit(X).outlier_scores_ >= 14).mean() < 0.02


def test_a_plan_may_cost_999():
    plans = {"free": 0, "pro": 12, "team": 49, "enterprise": 999}
    plan = np.random.default_rng(0).choice([*plans], 2000, p=[0.7, 0.2, 0.08, 0.02])
    table = pd.DataFrame({"plan": plan, "price": pd.Series(plan).map(plans)})
    assert suspects(table).empty
    assert set(suspects(table[["price"]]).kind) == {"placeholder"}


@pytest.mark.parametrize("n_wrong", [10, 60, 400])
def test_nine_is_a_placeholder_among_few_answers_but_not_among_counts(n_wrong):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"rating": rng.integers(1, 6, 2000), "count": rng.poisson(4, 2000).clip(max=9)}
    )
    table.loc[: n_wrong - 1, "rating"] = 9
    found = suspects(table)
    assert found.index.tolist() == list(range(n_wrong))
    assert set(zip(found.kind, found.column, strict=True)) == {
        ("placeholder", "rating")
    }


def test_a_price_that_ends_like_the_others_is_no_placeholder():
    prices = np.repeat([9.99, 19.99, 29.99, 99.99, 999.99], [600, 600, 600, 160, 40])
    assert "wrong" not in set(suspects(pd.DataFrame({"price": prices})).level)
