"""Text that only fills a field is a placeholder."""

import numpy as np
import pytest

from tests.checks.text.tables import customers, suspects


def with_postcodes():
    codes = np.random.default_rng(0).integers(1000, 1040, 1000)
    return customers(1000).assign(postcode=[f"{code:05}" for code in codes])


@pytest.mark.parametrize("n_wrong", [10, 60, 200])
@pytest.mark.parametrize(
    ("column", "filler"),
    [
        ("status", "asdf"),
        ("status", "XXX"),
        ("status", "TBD"),
        ("postcode", "00000"),
        ("postcode", "99999"),
        ("email", "none@none.com"),
        ("email", "office@example.org"),
        ("invoice", "INV-12345"),
    ],
)
def test_fillers_are_found_at_any_share(column, filler, n_wrong):
    table = with_postcodes()
    table.loc[: n_wrong - 1, column] = filler
    found = suspects(table)
    assert found.index.tolist() == list(range(n_wrong))
    assert set(found.reason) == {f"{column} is {filler!r}, a placeholder"}


def test_one_of_a_series_is_no_filler():
    table = with_postcodes()
    table.loc[:59, "postcode"] = ["00000", "00001", "00002"] * 20
    assert suspects(table).empty


def test_a_filler_that_another_column_explains_is_meant():
    table = with_postcodes()
    table.loc[table.country == "Italy", "postcode"] = "99999"
    assert suspects(table).empty


def test_copies_of_a_row_hold_no_filler():
    table = with_postcodes()
    table.iloc[:30] = table.iloc[[0] * 30].to_numpy()
    assert "placeholder" not in set(suspects(table).kind)


def test_cut_postcodes_are_wrong_though_they_recur():
    table = with_postcodes()
    table.loc[:99, "postcode"] = table.postcode.str[:3]
    found = suspects(table)
    assert found.index.tolist() == list(range(100))
    assert set(found.kind) == {"format"}
