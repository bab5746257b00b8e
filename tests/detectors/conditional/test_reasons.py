"""Each figure in a reason is counted again here, from the table alone."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skoutlier._detectors.conditional.equations import state_formula
from skoutlier._detectors.conditional.formulas import FORMULA
from skoutlier._detectors.conditional.peers import round_outward
from tests.detectors.conditional.tables import first, fit, flights, invoices, shops

NUMBER = r"-?[\d,]+(?:\.\d+)?(?:e[-+]\d+)?"


def number(text):
    return float(text.replace(",", ""))


def peers_of(table, row, other, conditions):
    """Return the rows that a sentence speaks of."""
    for condition in conditions.split(" and ") if conditions else []:
        if match := re.fullmatch(r"(\w+) from (\S+) to (\S+)", condition):
            table = table[table[match[1]].between(number(match[2]), number(match[3]))]
        else:
            name, text = condition.split(" = ")
            value = text if isinstance(table[name].iloc[0], str) else number(text)
            table = table[table[name] == value]
    assert row in table.index
    return table.drop(row) if other else table


def check(reason, table, row, column):
    """Assert that a sentence is true; return its form."""
    value, known = table.at[row, column], table[table[column].notna()]
    assert reason.startswith(column)
    if shown := re.match(rf"\w+ is ({NUMBER})[;,] ", reason):
        assert number(shown[1]) == pytest.approx(value, rel=1e-3)
    rows = r"(other )?rows(?: with (.+?))? have"
    if m := re.fullmatch(
        rf".+; (?:(?:(\S+) of )?the (\S+) )?{rows} ({NUMBER})(?: to (\S+))?", reason
    ):
        values = peers_of(known, row, m[3], m[4])[column]
        inside = values.between(number(m[5]), number(m[6] or m[5]))
        n_rows = number(m[2]) if m[2] else len(values)
        assert (inside.sum(), len(values)) == (number(m[1]) if m[1] else n_rows, n_rows)
        return "range"
    if m := re.fullmatch(
        rf"\w+ is '(.+)'; (?:all|(\S+) of the) (\S+) {rows} '(\w+)'"
        r"(?:, and (\S+) ha\w+ '\w+')?",
        reason,
    ):
        labels = peers_of(known, row, m[4], m[5])[column]
        assert m[1] == value and len(labels) == number(m[3])
        assert (labels == m[6]).sum() == number(m[2] or m[3])
        assert m[7] is None or (labels == value).sum() == number(
            m[7].replace("none", "0")
        )
        return "labels"
    if m := re.fullmatch(r"\w+ '(.+)' occurs (.+?)(?: times)?; (.+)", reason):
        counts = table[column].value_counts()
        assert m[1] == value and counts[value] == int(
            {"once": 1, "twice": 2}.get(m[2], m[2])
        )
        if usual := re.fullmatch(r"(\S+) of the (\S+) rows have '(.+)'", m[3]):
            assert (number(usual[1]), number(usual[2])) == (
                counts[usual[3]],
                len(table),
            )
            return "rare"
        if typical := re.fullmatch(r"a typical one occurs (\S+) times", m[3]):
            median = table[column].map(counts).quantile(0.5, "lower")
            assert number(typical[1]) == median > counts[value]
            return "rare"
        assert counts[re.fullmatch(r"did you mean '(.+)'\?", m[3])[1]] > counts[value]
        return "typo"
    if m := re.fullmatch(
        r".+, but (.+) is (\S+); the two (?:are equal|differ by at most (\S+))"
        r" in (\S+) of (\S+) rows",
        reason,
    ):
        results = table.eval(m[1].replace("×", "*").replace("^", "**").replace(",", ""))
        errors = (results - table[column]).abs().replace(np.inf, np.nan).dropna()
        assert results[row] == pytest.approx(number(m[2]), rel=1e-3)
        assert (errors <= number(m[3] or "1e-7")).sum() == number(m[4])
        assert len(errors) == number(m[5])
        return "formula"
    if m := re.fullmatch(r"\w+ is missing; (\S+) of the (\S+) rows have it", reason):
        assert pd.isna(value) and (number(m[1]), number(m[2])) == (
            len(known),
            len(table),
        )
        return "missing"
    assert "which does not fit the row's" in reason
    for name, text in re.findall(r"(\w+) \((.+?)\)", reason):
        other = table.at[row, name]
        assert other == text or number(text) == pytest.approx(other, rel=1e-3)
    return "prediction"


@pytest.mark.parametrize("seed", range(3))
def test_every_figure_is_true_of_the_training_rows(seed):
    rng = np.random.default_rng(seed)
    table = flights(2000, seed).join(invoices(2000, seed))
    for column in table:  # Values of other rows, a few of them in another unit.
        table.loc[rng.choice(2000, 6), column] = (
            table[column].sample(6, random_state=rng).to_numpy()
        )
    table.loc[:2, "price"] *= 1000
    table.loc[3:5, "carrier"] = "ua", "Zed", "Zed"
    table.loc[6, "delay"] = table.loc[7:60, "freight"] = np.nan
    found = fit(table).reasons(table, top=120)
    forms = [check(r.reason, table, row, r.column) for row, r in found.iterrows()]
    assert {"range", "labels", "rare", "typo", "formula"} <= set(forms)
    assert forms[:50].count("prediction") <= 2


def test_the_sentences():
    table = flights().join(invoices(3000))
    distance, origin = (
        first(table, "dest == 'LAX'")[0],
        first(table[50:], "carrier == 'WN'")[0],
    )
    table.loc[distance, "distance"], table.loc[origin, "origin"] = 187, "JFK"
    table.loc[100, "carrier"], table.loc[101, "total"] = "ua", 1.5 * table.total[101]
    found = fit(table).reasons(table)
    assert (
        found.reason[distance]
        == "distance is 187; other rows with dest = LAX have 2,454 to 2,474"
    )
    assert tuple(found.loc[distance, ["column", "value"]]) == ("distance", 187)
    assert 2454 <= found.expected[distance] <= 2474
    assert found.reason[100] == "carrier 'ua' occurs once; did you mean 'UA'?"
    assert re.fullmatch(
        r".* rows with carrier = WN .* none has 'JFK'", found.reason[origin]
    )
    assert re.match(
        r"total is \S+, but (net \+ freight|freight \+ net) is", found.reason[101]
    )


def test_among_many_short_codes_a_near_miss_is_no_reason_to_suggest_one():
    letters = np.random.default_rng(0).choice(list("DEFGHIJLMNOPRSTUVW"), (99, 3))
    table = pd.DataFrame({"dest": ["CAK", *map("".join, letters)] * 30})
    found = fit(table).reasons(pd.DataFrame({"dest": ["ACK", "cak", "CAKK"]}), top=3)
    assert list(found.sort_index().reason.str.endswith("mean 'CAK'?")) == [0, 1, 1]


def test_a_range_of_few_rows_says_how_few():
    table = shops(300, 6)
    table.loc[1799, "sales"] = table.sales[0]
    found = fit(table).reasons(table, top=1)
    assert "; the 5 other rows with shop = " in found.reason.item()
    assert check(found.reason.item(), table, 1799, "sales") == "range"


def test_a_new_row_is_not_one_of_the_others():
    table = flights()
    new = table.loc[first(table, "dest == 'LAX'", 2)].assign(
        distance=[187, 2454], carrier=["DL", "dl"], origin="EWR"
    )
    assert sorted(fit(table).reasons(new).reason) == [
        "carrier 'dl' never occurs in training; did you mean 'DL'?",
        "distance is 187; rows with dest = LAX have 2,454 to 2,474",
    ]


def test_figures_from_a_sample_say_so_and_labels_are_counted_in_all_rows():
    table = flights(5000)
    row = first(table[10:], "dest == 'LAX'")[0]
    table.loc[row, "distance"], table.loc[0, "carrier"] = 187, "Zed"
    found = fit(table, max_samples=1000).reasons(table)
    assert found.reason[row].endswith("(in a sample of 1,000 training rows)")
    assert check(found.reason[0], table, 0, "carrier") == "rare"


@given(st.floats(-1e12, 1e12), st.floats(1e-6, 1e6))
def test_rounding_outward_keeps_a_range_and_hardly_widens_it(low, width):
    high = low + width
    wider = round_outward(low, high)
    assert wider[0] <= low and high <= wider[1]
    assert wider[1] - wider[0] <= 1.03 * (high - low)


def test_a_range_leaves_out_the_rows_that_share_the_value():
    table = pd.DataFrame({"days": np.r_[11, 11, 11, np.tile([19, 20, 21, 22, 23], 6)]})
    reasons = fit(table, threshold=100).reasons(table[:1], top=1)
    assert reasons["reason"].item() == "days is 11; 30 of the 33 rows have 19 to 23"


def test_a_formula_whose_powers_overflow_is_not_written():
    formula = np.zeros(1, FORMULA)[0]
    formula["is_product"], formula["n_terms"] = True, 1
    formula["terms"][0], formula["weights"][0] = 1, 400
    table = pd.DataFrame({"a": np.arange(1.5, 9), "year": np.arange(2000.5, 2008)})
    features = fit(table)._encoder.features
    assert state_formula(formula, table.values[:1], table.values, features) is None
