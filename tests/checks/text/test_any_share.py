"""Errors do not excuse each other, whether in their own column or in another."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.checks.text.tables import COUNTRIES, customers, suspects


def _typo(text, rng):
    at = rng.integers(1, len(text) - 1)
    return text[:at] + rng.choice(["", "xq"[at % 2], text[at] * 2]) + text[at + 1 :]


def _junk(_, rng):
    return "".join(rng.choice([*"qwrtzxcv123"], 6))


SPOIL = {
    "case": ("city", lambda text, _: text.lower()),
    "typo": ("city", _typo),
    "dependency": (
        "country",
        lambda x, rng: rng.choice(sorted({*COUNTRIES.values()} - {x})),
    ),
    "format": ("invoice", lambda text, _: text.replace("-", "")),
    "short code": ("badge", lambda text, _: text[:-1]),
    "lost prefix": ("badge", lambda text, _: text[1:]),
    "short phone": ("phone", lambda text, _: text[:-1]),
    "comma": ("email", lambda text, _: text.replace("@", "@mail,")),
    "email": ("email", lambda text, _: text.replace("@", " at ")),
    "junk": ("status", _junk),
    "marks": ("status", lambda *_: "???"),
    "unreadable": ("amount", lambda *_: "ERR"),
}


def spoilt(kind, n_wrong, seed):
    table, rng = customers(1000, seed).astype(object), np.random.default_rng([seed, 1])
    table["badge"] = [f"E{200_000 + i}" for i in rng.permutation(1000)]
    blocks = rng.integers([200, 200, 1000], [999, 999, 9999], (1000, 3))
    table["phone"] = ["({}) {}-{}".format(*block) for block in blocks]
    column, spoil = SPOIL[kind]
    table.loc[: n_wrong - 1, column] = [spoil(x, rng) for x in table[column][:n_wrong]]
    return table


@pytest.mark.parametrize("kind", SPOIL)
@settings(max_examples=8)
@given(n_wrong=st.integers(1, 200), seed=st.integers(0, 100))
def test_every_error_is_found_from_one_row_to_a_fifth(kind, n_wrong, seed):
    found = suspects(spoilt(kind, n_wrong, seed))
    assert found.index.tolist() == list(range(n_wrong))
    assert set(found.column) == {SPOIL[kind][0]}


@pytest.mark.parametrize("kind", sorted(set(SPOIL) - {"unreadable"}))
def test_unreadable_values_hide_no_other_error(kind):
    table = spoilt(kind, 2, seed=0)
    table.loc[900:, "amount"] = "teens!"
    assert suspects(table).index.tolist() == [0, 1, *range(900, 1000)]


def test_the_order_of_the_rows_changes_nothing():
    parts = [spoilt(kind, 12, seed) for seed, kind in enumerate(SPOIL)]
    table = pd.concat(parts, ignore_index=True).drop(
        columns=["invoice", "email", "badge", "phone"]
    )
    found = suspects(table)
    assert found.kind.nunique() >= 4
    for other in table.sample(frac=1, random_state=0), table.sort_values("city"):
        pd.testing.assert_frame_equal(suspects(table, training=other), found)


def test_a_minority_label_is_no_junk_and_a_new_one_is_unusual():
    table = customers()
    table.loc[:19, "status"] = "refunded"
    assert suspects(table).empty
    found = suspects(customers().iloc[:1].assign(status="lost"), training=table)
    assert found.level.item() == "unusual"
    assert found.reason.item().startswith("status 'lost' never occurs in training; ")
