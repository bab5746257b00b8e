"""More errors of a kind never give fewer findings, from one row to a fifth."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.checks.numbers.tables import flights, invoices, people, shipments, shops
from tests.checks.text.tables import suspects

N_ROWS = 1000
#: A table, the column to spoil, and what it then holds.
ERRORS = {
    "-99": (people, "income", lambda t, rng: -99.0),
    "999": (people, "age", lambda t, rng: 999.0),
    "0 for a height": (people, "height", lambda t, rng: 0.0),
    "0 for an age": (people, "age", lambda t, rng: 0.0),
    "too old": (people, "age", lambda t, rng: rng.integers(250, 400, len(t))),
    "thousands": (people, "income", lambda t, rng: t.income / 1000),
    "open end": (shipments, "shipped", lambda t, rng: pd.Timestamp("2099-12-31")),
    "stray year": (people, "year", lambda t, rng: rng.integers(1000, 2000, len(t))),
    "metres": (people, "height", lambda t, rng: t.height / 100),
    "sign": (people, "height", lambda t, rng: -t.height),
    "mirror": (people, "age", lambda t, rng: -t.age),
    "seconds": (flights, "air_time", lambda t, rng: 60 * t.air_time),
    "no quantity": (invoices, "net", lambda t, rng: t.price + 1),
    "no freight": (invoices, "total", lambda t, rng: t.net),
    "early": (shipments, "shipped", lambda t, rng: t.ordered - (t.shipped - t.ordered)),
    "just early": (
        shipments,
        "shipped",
        lambda t, rng: t.ordered - pd.Timedelta(days=1),
    ),
    "low maximum": (shipments, "max_temp", lambda t, rng: t.min_temp - 4),
    "five times": (
        lambda n, seed: shops(25, n // 25, seed),
        "sales",
        lambda t, rng: 5 * t.sales,
    ),
}


@pytest.mark.parametrize("error", ERRORS)
@settings(max_examples=2, derandomize=True, deadline=None)
@given(seed=st.integers(0, 999))
def test_errors_are_found_at_any_share(error, seed):
    make, column, spoil = ERRORS[error]
    rng, clean = np.random.default_rng(seed), make(N_ROWS, seed)
    order, wrong, n_before = rng.permutation(N_ROWS), spoil(clean, rng), 0
    for n_wrong in 1, 10, 60, N_ROWS // 5:
        is_wrong = order < n_wrong
        found = suspects(clean.assign(**{column: clean[column].mask(is_wrong, wrong)}))
        n_found = is_wrong[found.index[found.column == column]].sum()
        assert n_found >= max(0.9 * n_wrong, n_before)
        assert np.sum(~is_wrong[found.index]) <= 2
        n_before = n_found
