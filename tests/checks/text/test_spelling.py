"""Variants and typos of labels, and the near labels that are neither."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skoutlier._checks.edits import nearest
from tests.checks.text.tables import customers, suspects


def edit_distance(a, b):
    """Insertions, deletions, replacements and swaps of neighbours, by the recurrence."""
    d = np.add.outer(np.arange(len(a) + 1), np.arange(len(b) + 1))
    for i, x in enumerate(a, 1):
        for k, y in enumerate(b, 1):
            d[i, k] = min(d[i - 1, k] + 1, d[i, k - 1] + 1, d[i - 1, k - 1] + (x != y))
            if i > 1 and k > 1 and (x, y) == (b[k - 2], a[i - 2]):
                d[i, k] = min(d[i, k], d[i - 2, k - 2] + 1)
    return d[-1, -1]


WORDS = st.text("abé", min_size=1, max_size=9)


@given(WORDS, st.lists(WORDS, min_size=1, max_size=6))
def test_the_nearest_label_is_that_of_the_definition(text, labels):
    edits = {label: edit_distance(text, label) for label in labels}
    near = {x: n for x, n in edits.items() if 0 < n <= max(1, len(x) // 4)}
    found = nearest(np.array([text], object), np.array(labels, object))
    assert (found.label[0] >= 0) == bool(near)
    if near:
        assert near[labels[found.label[0]]] == found.n_edits[0] == min(near.values())


def column(**counts):
    labels = np.repeat(
        [name.replace("_", " ") for name in counts], list(counts.values())
    )
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {"label": rng.permutation(labels), "x": rng.uniform(size=len(labels))}
    )


def test_common_variants_are_repaired():
    found = suspects(column(USA=1100, usa=340, Usa=220, Canada=340, **{"U.S.A.": 30}))
    assert found.value.value_counts().to_dict() == {
        "usa": 340,
        "Usa": 220,
        "U.S.A.": 30,
    }
    assert set(zip(found.kind, found.expected, found.is_sure, strict=True)) == {
        ("spelling", "USA", True)
    }
    assert "label 'usa' occurs 340 times; did you mean 'USA'?" in set(found.reason)


def test_lower_case_is_the_variant_even_if_it_is_commoner():
    found = suspects(column(Berlin=100, berlin=200, Paris=300, Rome=300, Madrid=300))
    assert set(found.value) == {"berlin"}


@pytest.mark.parametrize(
    "typo", ["Hambrug", "Hamburgg", "Hmburg", "Hanburg", "hamburg", "Hämburg"]
)
@pytest.mark.parametrize("is_new", [False, True])
def test_a_typo_is_named_once_and_repaired(typo, is_new):
    table = customers()
    row = table.index[table.city == "Hamburg"][0]
    table.loc[row, "city"] = typo
    found = suspects(table, customers() if is_new else None)
    assert found.index.tolist() == [row]
    assert found.iloc[0].tolist()[:6] == [
        "spelling",
        "wrong",
        "city",
        typo,
        "Hamburg",
        True,
    ]


@pytest.mark.parametrize("typo", ["bos", "BO", "BOSS", "BSO"])
def test_a_typo_of_a_short_code(typo):
    found = suspects(column(BOS=300, ATL=300, ORD=300, MIA=300, **{typo: 1}))
    assert found[["value", "expected"]].to_numpy().tolist() == [[typo, "BOS"]]


@pytest.mark.parametrize(
    "counts",
    [
        {"Married": 900, "Unmarried": 100},
        {"Typical": 900, "Atypical": 60},
        {"Grade_1": 900, "Grade_2": 2},
        {"Class_A": 900, "Class_C": 2},
        {"North_Side": 900, "South_Side": 2},
        {"AA": 500, "Aa": 300, "aa": 200},
        {"A": 500, "A+": 2, "B": 300},
    ],
    ids=str,
)
def test_a_near_label_with_another_meaning_is_not_wrong(counts):
    assert "wrong" not in set(suspects(column(**counts)).level)


def test_a_near_label_with_a_profile_of_its_own_is_no_typo():
    table = column(Austria=300, Australia=2, Ireland=300, Iceland=2, Peru=300)
    capitals = {"Austria": "Vienna", "Australia": "Canberra", "Ireland": "Dublin"}
    table["capital"] = table.label.map(
        capitals | {"Iceland": "Reykjavik", "Peru": "Lima"}
    )
    assert "spelling" not in set(suspects(table).kind)
    assert (
        suspects(table.drop(columns="capital")).query("kind == 'spelling'").value.any()
    )


def test_rare_names_among_many_are_not_taken_for_typos():
    rng = np.random.default_rng(0)
    syllables = np.array([a + b for a in "bdklmnrst" for b in "aeio"])
    names = np.unique(["".join(rng.choice(syllables, 3)).title() for _ in range(3000)])
    weights = 1 / np.arange(10, 10 + len(names))
    drawn = rng.choice(rng.permutation(names), 8000, p=weights / weights.sum())
    assert (
        len(suspects(pd.DataFrame({"name": drawn, "x": rng.uniform(size=8000)}))) <= 8
    )


def test_the_same_typo_in_all_records_of_one_site():
    table = customers(200).loc[np.repeat(np.arange(200), 6)].reset_index(drop=True)
    table["amount"] = np.random.default_rng(0).uniform(10, 90, len(table))
    rows = table.index[table.invoice == table.invoice[table.city == "Hamburg"].iloc[0]]
    table.loc[rows, "city"] = "Hambrug"
    assert suspects(table).index.equals(rows)


def test_names_that_differ_by_a_capital_or_a_space_are_two_names():
    assert suspects(
        column(Leroy=40, LeRoy=30, New_Castle=40, Newcastle=20, Ann=50)
    ).empty


@pytest.mark.parametrize(
    ("labels", "meant"),
    [
        (["Male", "Female", "M", "F"], {"Male", "Female"}),
        (["March", "April", "Mar.", "Apr."], {"March", "April"}),
        (["yes", "no", "TRUE", "FALSE"], {"yes", "no"}),
        (["yes", "no", "y", "n"], {"yes", "no"}),
        (["on leave", "at work", "on_leave", "at_work"], {"on leave", "at work"}),
        (["Medium", "Mild", "M", "S"], set()),
    ],
)
def test_initials_and_underscores(labels, meant):
    table = customers()
    table["status"] = np.random.default_rng(0).choice(
        labels, len(table), p=[0.4, 0.4, 0.1, 0.1]
    )
    assert set(suspects(table).expected) == meant


@pytest.mark.parametrize("n_wrong", [1, 60, 200])
@pytest.mark.parametrize(
    ("variant", "meant"),
    [
        ('"Anna Smith"', "Anna Smith"),
        ("Smith, Anna", "Anna Smith"),
        ("Anna-Smith", "Anna Smith"),
        ("Anna Smith\u200b", "Anna Smith"),
        ("Anna O’Brien", "Anna O'Brien"),
        ("Smith and Sons", "Smith & Sons"),
        ("Anna M?ller", "Anna Müller"),
        ("Anna M\ufffdller", "Anna Müller"),
    ],
)
def test_other_marks_are_found_at_any_share(variant, meant, n_wrong):
    found = suspects(column(**{meant: 2000, variant: n_wrong}, Ben_Jones=900))
    assert found.value.tolist() == [variant] * n_wrong
    assert set(found.expected) == {meant}


@pytest.mark.parametrize(
    ("common", "rare"),
    [
        ("<5 years", ">5 years"),
        ("† See notes", "¶ See notes"),
        ("Grade A", "Grade A-B"),
    ],
)
def test_a_sign_makes_another_label(common, rare):
    assert "spelling" not in set(suspects(column(**{common: 500, rare: 2})).kind)


def test_a_label_takes_the_case_that_the_others_mostly_have():
    found = suspects(column(Berlin=300, BERLIN=40, Paris=200, PARIS=30, Rome=5, ROME=8))
    assert set(found.value) == {"BERLIN", "PARIS", "ROME"}


def test_among_many_names_one_that_resembles_another_is_not_repaired():
    rng = np.random.default_rng(0)
    names = {"".join(rng.choice([*"bcdfgkpstaeiou"], 8)): 30 for _ in range(60)}
    found = suspects(column(**names, Dolly=90, Holly=2, Iceland=90, Ireland=1))
    assert "Holly" not in set(found.query("level == 'wrong'").value)
    assert not found.is_sure.any()
