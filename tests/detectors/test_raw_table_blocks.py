"""A long raw table is judged in blocks, which changes no result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skoutlier import AutoDetector, ConditionalDetector
from skoutlier._detectors import raw_table_base
from skoutlier._tables.table import Table
from tests.checks.text.tables import customers


def dirty_customers():
    table = customers().astype(object)
    table.iloc[::97, 1] = "###"
    table.loc[::89, "amount"] = "ERR"
    return table


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("kind", [AutoDetector, ConditionalDetector])
def test_blocks_give_the_results_of_one_piece(kind, n_jobs, monkeypatch):
    X = dirty_customers()
    monkeypatch.setattr(raw_table_base, "sample_size", lambda *_: 1000)
    whole = kind(random_state=0).fit(X)
    shares = whole.explain(X)
    monkeypatch.setattr(raw_table_base, "_BLOCK_VALUES", 1)
    monkeypatch.setattr(raw_table_base, "_BLOCK_ROWS", 700)
    cut = kind(random_state=0, n_jobs=n_jobs).fit(X)
    assert (whole.labels_ == -1).sum() > 30
    assert_array_equal(cut.labels_, whole.labels_)
    assert_allclose(cut.outlier_scores_, whole.outlier_scores_)
    assert_allclose(-cut.score_samples(X), whole.outlier_scores_)
    assert_allclose(cut.explain(X), shares)


def test_a_run_of_rows_has_their_values_and_corrections():
    table = Table.learn(dirty_customers())
    j = table.names.index("amount")
    for each in table, table.take(np.arange(900)[::-1]), table.corrected([150], j):
        expected = each.features()[100:200]
        assert_array_equal(each.between(100, 200).features(), expected)
