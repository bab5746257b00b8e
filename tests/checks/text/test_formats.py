"""Formats of ids and other text, and the second forms that belong to a column."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skoutlier._checks.labels import matches
from skoutlier._checks.shapes import common_form
from tests.checks.text.tables import customers, suspects


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("invoice", "??"),
        ("invoice", "INV00012"),
        ("invoice", "INV-123"),
        ("invoice", "inv-00012"),
        ("email", "not an email"),
        ("email", "user7.example.org"),
        ("email", "user7@example"),
        ("city", "###"),
    ],
)
@pytest.mark.parametrize("is_new", [False, True])
def test_a_broken_format(column, value, is_new):
    table = customers().drop(columns="country")
    table.loc[7, column] = value
    found = suspects(table, customers().drop(columns="country") if is_new else None)
    assert found[["kind", "level", "column"]].to_numpy().tolist() == [
        ["format", "wrong", column]
    ]
    assert found.index.tolist() == [7]


def test_the_reason_shows_a_right_value_and_true_counts():
    table = customers()
    table.loc[table.invoice.between("INV-00007", "INV-00009"), "invoice"] = "17"
    assert set(suspects(table).reason) == {
        "invoice is '17'; 1,997 of the 2,000 rows have the form of 'INV-00001'"
    }


def test_names_that_a_spreadsheet_made_dates_and_numbers():
    rng = np.random.default_rng(0)
    stems = ["".join(letters) for letters in rng.choice(list("BCDGKLMPST"), (900, 4))]
    table = pd.DataFrame(
        {
            "gene": [f"{x}{rng.integers(1, 30)}" for x in stems],
            "p": rng.uniform(size=900),
        }
    )
    table.loc[:4, "gene"] = ["3-Oct", "7-Mar", "2019-03-01", "43709", "4.12E+11"]
    assert suspects(table).index.tolist() == [0, 1, 2, 3, 4]


def _legitimate(rng, i):
    return {
        "growing numbers": f"R{i + 1}",
        "a suffix": f"SKU-{i:05}" + "-B" * (rng.random() < 0.08),
        "coordinates": f"({rng.uniform(40, 45):.2f}, {round(rng.uniform(70, 79), 2)})",
        "addresses": f"{i} "
        + rng.choice(["N MAIN ST", "BROADWAY", "W 5TH AVE"], p=[0.9, 0.005, 0.095]),
        "two systems": f"A{i + 1000}" if rng.random() < 0.85 else f"{i + 1000}B",
        "emails": f"{rng.choice(['a', 'a.b', 'a_b+c'], p=[0.98, 0.015, 0.005])}{i}@x.co.uk",
    }


@pytest.mark.parametrize("name", _legitimate(np.random.default_rng(0), 0))
def test_natural_variety_breaks_no_format(name):
    rng = np.random.default_rng(0)
    texts = [_legitimate(rng, i)[name] for i in range(3000)]
    assert suspects(pd.DataFrame({"code": texts, "x": rng.uniform(size=3000)})).empty


def test_a_form_that_another_column_explains_is_right():
    table = customers()
    is_italian = table.country == "Italy"
    table.loc[is_italian, "invoice"] = [f"{i}/24" for i in range(is_italian.sum())]
    assert suspects(table).empty


@given(st.text(max_size=4), st.text(max_size=4))
def test_any_marks_in_a_form_are_taken_literally(before, after):
    texts = [f"{before}{i:04}{after}" for i in range(30)]
    if form := common_form(texts, []):
        assert matches(texts, form.pattern).all()
        assert all(re.match(form.pattern, text) for text in texts)
        assert not matches([f"{before}\N{SNOWMAN}{after}"], form.pattern).any()


def test_numbers_that_grow_have_no_width():
    table = customers().assign(invoice=[f"INV-{i}" for i in range(9700, 11_700)])
    assert suspects(table).empty


STATES = {
    "CA": "California",
    "TX": "Texas",
    "NY": "New York",
    "OH": "Ohio",
    "ME": "Maine",
}


@pytest.mark.parametrize("n_wrong", [20, 60, 400])
@pytest.mark.parametrize("other_form", [STATES, {v: k for k, v in STATES.items()}])
def test_codes_beside_their_names(other_form, n_wrong):
    table = customers().assign(state=[*other_form] * 400)
    table.loc[: n_wrong - 1, "state"] = table.state.map(other_form)
    found = suspects(table)
    assert found.index.tolist() == list(range(n_wrong))
    assert set(found.kind) == {"format"}


def test_initials_beside_other_names_are_regular():
    channels = ["CNN", "NBC", "ABC", "CBS"] * 9 + [
        "Netflix",
        "Hulu",
        "Bravo",
        "Fox News",
    ]
    assert suspects(customers().assign(channel=channels * 50)).empty


def test_ip_addresses_of_both_versions_are_one_format():
    parts = np.random.default_rng(0).integers(1, 255, (2000, 4))
    ips = [
        ("{}.{}.{}.{}" if i % 10 else "2a02:{:x}:{:x}::{:x}").format(*p)
        for i, p in enumerate(parts)
    ]
    ips[7] = "10.0.3"
    found = suspects(customers().assign(ip=ips))
    assert found.index.tolist() == [7]
    assert found.reason.item().endswith("have an IP address")
