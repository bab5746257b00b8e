"""Repeated rows, repeated keys and empty rows, which need no reference."""

import numpy as np
import pandas as pd
import pytest

from skoutlier import audit
from tests.checks.batch.tables import causes_of, orders

ORDERS = orders(10, 10).drop(columns="month")
PAYMENTS = ORDERS.drop(columns=["order", "weight"])


def repeats(table, **keywords):
    """Return the level and the rows of each cause about repeated or empty rows."""
    findings = audit(table.reset_index(drop=True), **keywords).findings
    findings = findings[findings["kind"].astype(str).str.contains("repeat|empty_row")]
    return {
        cause: (lines["level"].iloc[0], sorted(lines.index))
        for cause, lines in findings.groupby("cause")
    }


def rows_from(start, n_rows):
    return list(range(start, start + n_rows))


@pytest.mark.parametrize("table", [ORDERS, PAYMENTS])
def test_a_clean_table_has_none(table):
    assert repeats(table) == {}


@pytest.mark.parametrize("n_rows", [1, 30, len(ORDERS)])
def test_a_row_that_repeats_with_its_key_is_wrong(n_rows):
    found = repeats(pd.concat([ORDERS, ORDERS[:n_rows]]))
    assert found == {"repeated_row": ("wrong", rows_from(len(ORDERS), n_rows))}


def test_double_payments_are_only_unusual():
    expected = {"possible_repeat": ("unusual", rows_from(len(ORDERS), 30))}
    assert repeats(pd.concat([PAYMENTS, PAYMENTS[:30]])) == expected
    again = ORDERS[:30].assign(order=[f"A099-{i:06}" for i in range(30)])
    assert repeats(pd.concat([ORDERS, again])) == expected


@pytest.mark.parametrize("columns", [PAYMENTS.columns, ["city", "status", "date"]])
def test_a_table_that_is_all_there_twice_is_wrong(columns):
    table = pd.concat([PAYMENTS[columns]] * 2)
    assert repeats(table)["repeated_row"][0] == "wrong"


@pytest.mark.parametrize("n_rows", [100, 3000, 40_000])
def test_repeats_that_chance_explains_are_none(n_rows):
    rng = np.random.default_rng(0)
    product = rng.zipf(1.5, n_rows) % 200
    table = pd.DataFrame(
        {
            "product": [f"p{i}" for i in product],
            "name": [f"item {i}" for i in product],
            "price": 1.5 + product,
            "quantity": rng.geometric(0.6, n_rows),
            "shop": rng.choice(list("abcde"), n_rows),
        }
    )
    assert table.duplicated().any()
    assert repeats(table) == {}


@pytest.mark.parametrize("spell", [int, "INV-{:05}".format])
@pytest.mark.parametrize("n_wrong", [1, 5, 40, len(ORDERS) // 5])
@pytest.mark.parametrize("is_sorted", [True, False])
def test_a_repeated_key_at_any_share(spell, n_wrong, is_sorted):
    rng, n_rows = np.random.default_rng(0), len(ORDERS)
    numbers = np.arange(n_rows) if is_sorted else rng.permutation(n_rows)
    rows = rng.choice(np.arange(300, n_rows), n_wrong, replace=False)
    numbers[rows] = numbers[rng.integers(0, 300, n_wrong)]
    found = repeats(ORDERS.assign(order=[*map(spell, numbers + 1000)]))
    assert found == {"repeated_key:order": ("wrong", sorted(rows))}


def test_the_date_of_a_daily_table_is_a_key():
    table = PAYMENTS[:400].assign(date=pd.date_range("2020-01-01", periods=400))
    table.loc[[90, 200, 201], "date"] = table["date"][[3, 50, 7]].to_numpy()
    assert repeats(table) == {"repeated_key:date": ("wrong", [90, 200, 201])}


def test_a_key_that_the_user_names():
    names = [f"name {i}" for i in range(len(PAYMENTS))]
    names[5], names[8], names[9] = names[2], None, None
    result = audit(PAYMENTS.assign(name=names), key="name")
    assert causes_of(result, "rows").loc["repeated_key:name", "n_rows"] == 1
    assert repeats(PAYMENTS.assign(name=names)) == {}


def test_values_that_are_copied_over_a_unique_column():
    rng = np.random.default_rng(0)
    latitudes = rng.uniform(40, 50, len(ORDERS)).round(6)
    rows = rng.choice(np.arange(10, len(ORDERS)), 100, replace=False)
    latitudes[rows] = latitudes[rng.integers(0, 10, 100)]
    found = repeats(ORDERS.assign(latitude=latitudes))
    assert found == {"repeated_key:latitude": ("wrong", sorted(rows))}
    prices = ORDERS["amount"].to_numpy().copy()
    prices[rows] = rng.choice(np.arange(10) * 50 + 49.99, 100)
    assert repeats(ORDERS.assign(amount=prices.round(2))) == {}


def test_a_named_key_of_groups_lists_no_rows():
    table = PAYMENTS.assign(order=np.arange(len(PAYMENTS)) // 4)
    causes = audit(table, key="order").causes.set_index("cause")
    assert causes.loc["shared_key:order", "level"] == "unusual"
    assert repeats(table, key="order") == {}


def test_codes_that_may_repeat_are_no_keys():
    rng, n_rows = np.random.default_rng(0), len(PAYMENTS)
    lines = np.cumsum(rng.random(n_rows) > 0.15)
    returning = np.cumsum(is_new := rng.random(n_rows) > 0.15)
    returning[~is_new] = rng.random((~is_new).sum()) * returning[~is_new]
    columns = {
        "order lines": {"order": lines, "customer": PAYMENTS["customer"][lines].array},
        "returning": {"order": ORDERS["order"], "customer": returning},
        "postcodes": {"postcode": rng.integers(10_000, 99_999, n_rows)},
        "two years": {"shop": np.arange(n_rows) % 900},
    }
    for name, changed in columns.items():
        table = pd.DataFrame(changed).join(PAYMENTS[["date", "amount"]])
        assert repeats(table) == {}, name


def test_long_ids_that_floats_would_round_differ():
    table = pd.DataFrame({"id": 2**60 + np.arange(300), "kind": ["a", "b", "c"] * 100})
    assert repeats(table) == {}


def test_empty_rows_are_one_cause():
    table = ORDERS.reindex(range(len(ORDERS) + 3))
    assert repeats(table) == {"empty_row": ("wrong", rows_from(len(ORDERS), 3))}
    assert not audit(table).findings.index.duplicated().any()


def test_rows_that_are_empty_by_chance_are_none():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(500, 2))).mask(rng.random((500, 2)) < 0.3)
    assert repeats(table) == {}
