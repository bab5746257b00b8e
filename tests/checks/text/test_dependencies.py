"""Keys that fix a column, labels that never go together, and which value is to blame."""

import numpy as np
import pandas as pd
import pytest

from tests.checks.text.tables import COUNTRIES, customers, suspects


def towns(n_towns=600, size=6):
    town = np.repeat(np.arange(n_towns), size)
    names = {"town": town, "county": town // 10, "state": town // 50}
    table = pd.DataFrame({k: [f"{k} {x:03}" for x in v] for k, v in names.items()})
    return table.assign(x=np.random.default_rng(0).uniform(size=len(town)))


@pytest.mark.parametrize("n_wrong", [1, 20, 300])
def test_the_findings_are_the_rows_that_differ_from_their_groups_majority(n_wrong):
    table, rng = customers(), np.random.default_rng(n_wrong)
    for row in range(n_wrong):
        table.loc[row, "country"] = rng.choice(
            sorted({*COUNTRIES.values()} - {table.country[row]})
        )
    majority = table.groupby("city").country.transform(lambda x: x.mode()[0])
    found = suspects(table)
    assert found.index.equals(table.index[table.country != majority])
    assert found.expected.tolist() == majority[found.index].tolist()
    group = table[table.city == table.city[0]]
    assert found.reason[0] == (
        f"country is '{table.country[0]}'; {sum(group.country == majority[0])} of the "
        f"{len(group)} rows with city = {table.city[0]} have '{majority[0]}'"
    )
    # The city could be the wrong one just as well.
    assert not found.is_sure.any()


@pytest.mark.parametrize(
    ("column", "value", "is_sure"),
    [
        ("town", "town 599", False),
        ("county", "county 059", True),
        ("state", "state 011", True),
    ],
)
def test_the_value_in_most_conflicts_is_blamed(column, value, is_sure):
    table = towns()
    table.loc[0, column] = value
    found = suspects(table)
    assert found[["column", "is_sure"]].to_numpy().tolist() == [[column, is_sure]]


def test_the_reason_for_a_wrong_key_names_the_value_that_shows_it():
    table = towns()
    table.loc[0, "town"] = "town 599"
    assert suspects(table).reason.item() == (
        "town is 'town 599', but county is 'county 000'; 6 of the 7 rows with "
        "town = town 599 have 'county 059'"
    )


def test_repeats_of_one_error_are_no_evidence_for_it():
    table = towns()
    rows = table.index[table.town.isin(["town 007", "town 123"])]
    table.loc[rows, "state"] = "state 009"
    assert suspects(table).index.equals(rows)


def test_a_key_with_a_second_value_is_no_error():
    table = customers()
    table.loc[table.index[table.city == "Paris"][:30], "country"] = "Italy"
    assert "wrong" not in set(suspects(table).level)


def test_exceptions_that_a_second_column_explains_are_a_rule_of_their_own():
    table = towns(60, 40).drop(columns=["county", "state"]).assign(channel="shop")
    table["price"] = table.town.str[-3:].astype(int) + 0.99
    table.loc[::80, ["channel", "price"]] = [["staff", 20 + i / 7] for i in range(30)]
    assert "dependency" not in set(suspects(table).kind)


@pytest.mark.parametrize("seed", range(3))
def test_a_loose_tie_is_no_rule(seed):
    rng = np.random.default_rng(seed)
    level = rng.integers(8, size=3000)
    grade = np.clip(np.rint(level / 2 + rng.normal(0, 0.3, 3000)), 0, 3).astype(int)
    table = pd.DataFrame(
        {"level": np.array([*"abcdefgh"])[level], "grade": np.array([*"WXYZ"])[grade]}
    )
    assert "wrong" not in set(suspects(table).level)


def test_missing_values_break_no_dependency():
    table = customers()
    assert suspects(
        table.mask(np.random.default_rng(0).random(table.shape) < 0.1)
    ).empty


def test_copies_of_one_record_must_agree():
    rng, train = np.random.default_rng(0), np.repeat(np.arange(80), 12)
    table = pd.DataFrame(
        {
            "source": [f"site {c}" for c in "abcdefghijkl"] * 80,
            "train": [f"T{i:03}" for i in train],
        }
    )
    is_wrong = rng.random((len(table), 3)) < 0.3
    for k, name in enumerate(["leaves", "stops", "arrives"]):
        noise = rng.choice([np.nan, 1, 2, 5], len(table))
        table[name] = rng.permutation(80)[train] * 10 + np.where(
            is_wrong[:, k], noise, 0
        )
    found = suspects(table)
    hits = is_wrong[found.index, table.columns.get_indexer(found.column) - 2]
    assert hits.mean() > 0.95 and hits.sum() > 0.95 * is_wrong.sum()


def test_labels_that_never_go_together():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {f"noise{k}": rng.choice([*"abcd"], 20_000) for k in range(13)}
    )
    table["carrier"] = rng.choice(["UA", "DL", "WN", "AA", "B6"], len(table))
    airport = rng.integers(3 - (table.carrier == "WN"))
    table["origin"] = np.array(["EWR", "LGA", "JFK"])[airport]
    rows = table.index[table.carrier == "WN"][:5]
    table.loc[rows, "origin"] = "JFK"
    found = suspects(table)
    assert found.index.equals(rows) and set(found.kind) == {"combination"}
    assert found.reason.str.contains(", and 5 have '(?:JFK|WN)'$").all()


def test_copies_of_whole_rows_show_no_dependency():
    def rows(seed):
        rng = np.random.default_rng(seed)
        numbers = {
            "income": rng.integers(3000, size=300),
            "delay": rng.integers(90, size=300),
        }
        return pd.DataFrame(numbers)

    assert "dependency" not in set(suspects(rows(1), pd.concat([rows(0)] * 9)).kind)


def test_a_key_without_a_majority_says_nothing_of_its_rows():
    table = towns(3000).drop(columns="state")
    table.loc[::90, "town"] = "unknown"
    table.loc[1:3, "town"] = "unknown"
    assert suspects(table).query("column == 'county'").empty


def test_a_delivery_may_go_to_another_city_than_the_bill():
    table = customers().drop(columns="country")
    others = table.city.sample(frac=1, random_state=0).to_numpy()
    assert suspects(
        table.assign(ship_to=table.city.mask(table.index < 160, others))
    ).empty


@pytest.mark.parametrize(("n_keys", "n_values"), [(3, 3), (5, 2), (5, 3), (12, 2)])
@pytest.mark.parametrize(
    ("n_rows", "share"), [(1000, 0.02), (1000, 0.1), (12_000, 0.1)]
)
def test_errors_are_found_among_few_labels(n_keys, n_values, n_rows, share):
    rng = np.random.default_rng(0)
    key, is_wrong = rng.integers(n_keys, size=n_rows), rng.random(n_rows) < share
    value = (key + is_wrong * rng.integers(1, n_values, n_rows)) % n_values
    table = pd.DataFrame(
        {"shop": 100 + 7 * key, "currency": np.take(["euro", "pound", "yen"], value)}
    )
    found = suspects(table.astype({"shop": "category"}))
    assert found.index.tolist() == np.flatnonzero(is_wrong).tolist()
