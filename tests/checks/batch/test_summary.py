"""The pass over a batch, and the statistics behind its checks."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ks_2samp

from skoutlier._checks.batch import BatchChecks, Header, changes
from skoutlier._checks.batch.repeats import find_repeats
from skoutlier._tables.table import Table
from tests.checks.batch.tables import orders

FRAME = orders(0, 5)[["city", "status", "weight"]].round(1)
FRAME = pd.concat([FRAME, FRAME.take([0] * 400)], ignore_index=True)
FRAME = FRAME.sample(frac=1, random_state=0).reset_index(drop=True)
TABLE = Table.learn(FRAME)
CHECKS = BatchChecks(TABLE, len(TABLE))


def summarise(cuts, as_partitions):
    whole = CHECKS.start()
    for rows in np.split(np.arange(len(FRAME)), sorted(cuts)):
        part = CHECKS.start() if as_partitions else whole
        if len(rows):
            part.add(Table(FRAME.take(rows), TABLE.schema))
        if as_partitions:
            whole.merge(part.finish())
    return whole.finish()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(0, len(FRAME)), max_size=30),
    st.booleans(),
    st.integers(5, 200),
)
def test_the_summary_does_not_depend_on_the_cuts(cuts, as_partitions, size):
    with mock.patch.object(CHECKS, "_size", size):
        whole, cut = summarise([], False), summarise(cuts, as_partitions)
        pd.testing.assert_frame_equal(cut.sample(), whole.sample())
    assert len(cut.candidates) <= 3 * size
    np.testing.assert_array_equal(cut.hashes, whole.hashes)
    np.testing.assert_array_equal(cut.n_blank, FRAME.isna().sum())


def test_a_row_is_sampled_as_often_as_it_occurs():
    whole = summarise([], False)
    pd.testing.assert_series_equal(
        *(t.value_counts(dropna=False).sort_index() for t in (whole.sample(), FRAME))
    )
    with mock.patch.object(CHECKS, "_size", 100):
        n_copies = summarise([], False).sample().value_counts().max()
    assert abs(n_copies - 100 * FRAME.value_counts().max() / len(FRAME)) < 1


def test_equal_hashes_are_equal_rows():
    rows, _ = find_repeats(summarise([300], False).hashes.sum(axis=0))
    np.testing.assert_array_equal(rows, np.flatnonzero(FRAME.duplicated()))


@settings(derandomize=True)
@given(st.lists(st.integers(0, 8)))
def test_repeats_against_a_loop(values):
    expected = [
        (i, values.index(v)) for i, v in enumerate(values) if v and v in values[:i]
    ]
    assert (
        list(zip(*find_repeats(np.array(values, np.uint64)), strict=True)) == expected
    )


@pytest.mark.parametrize("decimals", [0, 5])
def test_the_distance_of_distributions_is_scipys(decimals):
    rng = np.random.default_rng(0)
    old = rng.normal(size=(300, 20)).round(decimals)
    new = rng.normal(np.linspace(0, 2, 20), size=(70, 20)).round(decimals)
    expected = ks_2samp(old, new).statistic
    np.testing.assert_allclose(changes.largest_gaps(old, new), expected)


def test_names_are_paired_only_by_their_spelling():
    header = Header.match(
        ["Unit_Prices", "code 2", "b", 7], ["unit price", "code 1", "b", 7, "c"]
    )
    assert header == ({"Unit_Prices": "unit price"}, ["code 1", "c"], ["code 2"])
