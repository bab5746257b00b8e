"""Sums, products, equalities and orders, with their conditions."""

import numpy as np
import pandas as pd
import pytest

from skoutlier import AutoDetector
from tests.checks.numbers.tables import invoices, places, shipments, shops
from tests.checks.text.tables import suspects


def measures(n_rows=600):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.gamma(9, 10, (n_rows, 12)).round(1)).add_prefix("m")
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        rng.integers(300, size=n_rows), "D"
    )
    return table.assign(start=start, end=start + pd.to_timedelta(table.m0.round(), "D"))


@pytest.mark.parametrize(
    ("compute", "written"),
    [
        (lambda t: t.m0 + t.m1 - t.m2, None),
        (lambda t: t.iloc[:, :12].sum(axis=1), " + ".join(f"m{k}" for k in range(12))),
        (lambda t: (1.8 * t.m0 + 32).round(1), "1.8 × m0 + 32"),
        (lambda t: (100 * t.m0 / t.m1).round(1), "100 × m0 / m1"),
        (lambda t: (t.m0 / t.m1**2 * 1e4).round(1), "10,000 × m0 / m1^2"),
        (lambda t: t.m3, "m3"),
        (lambda t: (t.end - t.start).dt.days, None),
    ],
)
def test_forms(compute, written):
    table = measures()
    table["y"] = right = compute(table)
    assert suspects(table).empty
    table.loc[0, "y"] = table.y.max()
    found = suspects(table)
    assert list(found.index) == [0] and found.kind.item() == "formula"
    if written:
        assert found.expected.item() == pytest.approx(right[0])
        assert f", but {written} is " in found.reason.item()


def test_the_time_between_dates():
    table = measures()[["start", "end"]]
    table["days"] = (table.end - table.start).dt.days
    right, table.loc[0, "days"] = table.days[0], 900
    assert suspects(table).reason.item() == (
        f"days is 900, but end - start in days is {right}; the two agree in 599 of 600 rows"
    )


@pytest.mark.parametrize("n_wrong", [1, 40, 400])
@pytest.mark.parametrize("column", ["net", "total", "price"])
def test_the_wrong_column_is_blamed_and_a_sure_repair_is_right(column, n_wrong):
    clean, table = invoices(), invoices()
    factors = np.random.default_rng(0).choice([0.83, 1.21], n_wrong)
    table.loc[: n_wrong - 1, column] = (table[column][:n_wrong] * factors).round(2)
    found = suspects(table)
    assert set(found.index) == set(range(n_wrong))
    assert (found.column == column).mean() >= 0.95
    for row, sure in found.query("is_sure").iterrows():
        assert sure.expected == pytest.approx(clean.at[row, sure.column])


def test_a_repair_is_not_sure_if_another_value_could_be_the_wrong_one():
    table = measures()[["m0", "m1"]].assign(both=lambda t: (t.m0 + t.m1).round(1))
    table.loc[:49, "both"] += 5
    found = suspects(table)
    assert len(found) == 50 and not found.is_sure.any()


def test_a_long_table():
    table = invoices(30_000)[["price", "quantity", "net"]]
    rows = table.query("quantity > 1").index[::95]
    table.loc[rows, "net"] = table.price
    assert set(suspects(table).index) == set(rows)


def test_an_equality_holds_but_for_a_foreign_currency():
    table = pd.DataFrame({"currency": "GBP", "original": invoices(4000).net})
    table.loc[100:139, "currency"] = ["USD", "EUR"] * 20
    rates = table.currency.map({"GBP": 1, "USD": 0.8, "EUR": 0.86})
    table["billed"] = (table.original * rates).round(2)
    table.loc[0, ["original", "billed"]] = 100, 90
    assert suspects(table).reason.item() == (
        "billed is 90, but original is 100; "
        "the two agree in 3,959 of 3,960 rows with currency = GBP"
    )


@pytest.mark.parametrize("seed", range(4))
def test_refunds_keep_the_formula(seed):
    rng = np.random.default_rng(seed)
    gross = (
        rng.lognormal(3.8, 1.2, 4600) * np.where(rng.random(4600) < 0.03, -1, 1)
    ).round(2)
    tax = np.where(rng.random(4600) < 0.3, gross / 6, 0).round(2)
    table = pd.DataFrame({"gross": gross, "tax": tax, "net": (gross - tax).round(2)})
    assert (AutoDetector(random_state=0).fit_predict(table)[gross < 0] == 1).all()


def test_a_cap_is_no_equality():
    table = invoices()[["net"]]
    share = np.random.default_rng(0).uniform(0.2, 6, len(table)).clip(max=1)
    assert "wrong" not in set(
        suspects(table.assign(paid=(table.net * share).round(2))).level
    )


def test_a_wrong_term_is_blamed_alone_though_its_result_agrees_with_it():
    table = shops(8, 250).rename(columns={"sales": "price"})
    table["quantity"] = np.random.default_rng(0).integers(1, 9, len(table))
    table["weight"] = table.quantity * np.repeat(np.arange(8) + 1.0, 250)
    table.loc[1999, "price"] /= 10
    found = suspects(table.assign(total=table.price * table.quantity))
    assert places(found) == {(1999, "price")}


def test_an_order_holds_but_for_returns():
    table = shipments().assign(kind="sale")
    table.loc[:99, "kind"] = "return"
    table.loc[:100, "shipped"] = table.ordered - pd.Timedelta(days=2)
    found = suspects(table)
    assert list(found.index) == [100] and found.level.item() == "wrong"
    assert found.reason.item().endswith("in 1,899 of 1,900 rows with kind = sale")


def test_an_order_is_learnt_from_clean_rows_and_blames_the_far_value():
    new = shipments(2, seed=1).assign(min_temp=[9.0, 80.0], max_temp=[7.0, 9.0])
    found = suspects(new, training=shipments())
    assert places(found) == {(0, "max_temp"), (1, "min_temp")}
    assert found.reason[0].startswith("max_temp is 7, below min_temp (9); ")


def test_a_tendency_is_no_order():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"wife": rng.normal(45, 10, 3000), "promised": shipments(3000).ordered}
    )
    table["husband"] = table.wife + rng.normal(5, 2.5, 3000)
    table["arrived"] = table.promised - pd.to_timedelta(
        rng.normal(4, 3, 3000).round(), "D"
    )
    assert suspects(table).empty


@pytest.mark.parametrize(("miss", "level"), [(1, "unusual"), (30, "wrong")])
def test_many_misses_by_one_are_only_unusual(miss, level):
    rng = np.random.default_rng(0)
    born, is_missed = rng.integers(1940, 2000, 1000), rng.random(1000) < 0.1
    found = suspects(
        pd.DataFrame({"born": born, "age": 2024 - born - miss * is_missed})
    )
    assert list(found.index) == list(np.flatnonzero(is_missed))
    assert set(found.level) == {level}


def test_misses_that_another_column_predicts_are_only_unusual():
    table, rng = invoices(), np.random.default_rng(1)
    table["weight"] = rng.uniform(1, 50, len(table)).round(1)
    has_surcharge = table.weight > 45
    table.total += has_surcharge * rng.uniform(10, 40, len(table)).round(2)
    found = suspects(table)
    assert list(found.index) == list(np.flatnonzero(has_surcharge))
    assert set(found.level) == {"unusual"}


@pytest.mark.parametrize("is_error", [False, True])
def test_overtime_is_only_unusual_but_tenfold_hours_are_wrong(is_error):
    rng = np.random.default_rng(0)
    hours, wage = rng.integers(8, 41, 2000), rng.lognormal(3, 0.3, 2000).round(2)
    hours[:100] = hours[:100] if is_error else rng.integers(42, 50, 100)
    gross = (wage * (hours + np.maximum(hours - 40, 0) / 2)).round(2)
    hours[:100] *= 10 if is_error else 1
    found = suspects(pd.DataFrame({"hours": hours, "wage": wage, "gross": gross}))
    assert list(found.index) == list(range(100))
    assert set(found.level) == {"wrong" if is_error else "unusual"}


@pytest.mark.parametrize("is_error", [False, True])
def test_a_reduced_rate_is_only_unusual(is_error):
    rng = np.random.default_rng(0)
    net, rates = rng.lognormal(4, 1, 2000).round(2), np.full(2000, 0.19)
    rates[:200] = rng.uniform(0.3, 3, 200) if is_error else 0.07
    found = suspects(pd.DataFrame({"net": net, "vat": (net * rates).round(2)}))
    assert list(found.index) == list(range(200))
    assert set(found.level) == {"wrong" if is_error else "unusual"}


def test_loans_that_are_partly_funded_break_no_rule():
    rng = np.random.default_rng(5001)
    asked = rng.choice([5000, 10_000, 15_000, 20_000, 35_000], 5000)
    part = (asked * rng.uniform(0.5, 1, 5000)).round(-1)
    funded = np.where(rng.random(5000) < 0.04, part, asked)
    table = pd.DataFrame(
        {"asked": asked, "funded": funded, "late": rng.poisson(0.2, 5000)}
    )
    assert "wrong" not in set(suspects(table).level)


@pytest.mark.parametrize(("least", "most"), [(0, 10), (0, 18), (3, 99), (2, 99)])
def test_a_fee_may_have_a_limit(least, most):
    amount = np.random.default_rng(0).lognormal(4, 0.5, 3000).round(2)
    fee = (amount / 10).round(2).clip(least, most)
    assert "wrong" not in set(
        suspects(pd.DataFrame({"amount": amount, "fee": fee})).level
    )


def test_what_mostly_ships_at_once_may_ship_later_but_not_earlier():
    rng = np.random.default_rng(0)
    ordered = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        rng.integers(0, 365, 3000), "D"
    )
    days = (rng.random(3000) < 0.015) * rng.geometric(0.4, 3000)
    days[:2] = -5
    table = pd.DataFrame(
        {"ordered": ordered, "shipped": ordered + pd.to_timedelta(days, "D")}
    )
    assert suspects(table).query("level == 'wrong'").index.tolist() == [0, 1]


def test_other_days_to_pay_are_only_unusual():
    rng = np.random.default_rng(0)
    sent = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 365, 3000), "D")
    days = rng.choice([30, 14, 60], 3000, p=[0.9, 0.06, 0.04])
    found = suspects(
        pd.DataFrame({"sent": sent, "due": sent + pd.to_timedelta(days, "D")})
    )
    assert set(found.level) == {"unusual"}


@pytest.mark.parametrize(
    ("name", "rates", "factor", "written"),
    [
        ("discount", [0, 0, 0, 0, 0, 0.05, 0.1], lambda r: 1 - r, "(1 - discount)"),
        ("Disc %", [0, 5, 15, 25], lambda r: 1 - r / 100, "(1 - Disc % / 100)"),
        ("VAT", [0.07, 0.19], lambda r: 1 + r, "(1 + VAT)"),
    ],
)
@pytest.mark.parametrize("n_wrong", [1, 150])
def test_a_product_may_have_a_discount_or_a_tax(name, rates, factor, written, n_wrong):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "price": rng.uniform(2, 90, 1000).round(2),
            "count": rng.integers(1, 9, 1000),
            name: rng.choice(rates, 1000),
        }
    )
    right = (table.price * table["count"] * factor(table[name])).round(2)
    assert suspects(table.assign(total=right)).empty
    errors = rng.uniform(1, 9, 1000).round(2) * (table.index < n_wrong)
    found = suspects(table.assign(total=right + errors))
    assert found.index.tolist() == list(range(n_wrong))
    assert set(found.level) == {"wrong"}
    assert (
        found.reason.str.contains(f"price × count × {written}", regex=False).mean()
        > 0.9
    )


def test_a_wrong_discount_is_blamed():
    rng = np.random.default_rng(0)
    price, discount = (
        rng.uniform(20, 900, 500).round(2),
        rng.choice([0, 5, 10, 20], 500),
    )
    table = pd.DataFrame(
        {
            "price": price,
            "discount": discount,
            "paid": (price * (1 - discount / 100)).round(2),
        }
    )
    table.loc[0, "discount"] = 85
    found = suspects(table)
    assert found.expected.item() == discount[0]
    assert "but 100 × (1 - paid / price) is" in found.reason.item()


def test_many_scattered_deadlines_are_wrong():
    rng = np.random.default_rng(0)
    sent = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 365, 1000), "D")
    days = np.where(np.arange(1000) < 80, rng.integers(100, 400, 1000), 30)
    table = pd.DataFrame({"sent": sent, "due": sent + pd.to_timedelta(days, "D")})
    assert suspects(table).query("level == 'wrong'").index.tolist() == list(range(80))


def test_a_tax_that_many_rows_go_without_is_optional():
    rng = np.random.default_rng(0)
    net, rate = rng.uniform(5, 900, 1000).round(2), rng.choice([0, 5, 20], 1000)
    gross = (net * (1 + rate / 100 * (rng.random(1000) > 0.12))).round(2)
    found = suspects(pd.DataFrame({"net": net, "tax rate": rate, "gross": gross}))
    assert "formula" not in set(found.kind)
