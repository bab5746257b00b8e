"""A header among the rows is one finding, and not one for each column."""

import io

import pandas as pd
import pytest

import skoutlier
from tests.checks.text.tables import customers


@pytest.mark.parametrize("n_files", [2, 5])
def test_joined_files(n_files):
    table = customers(400 * n_files)
    files = [table[i : i + 400].to_csv(index=False) for i in range(0, len(table), 400)]
    audit = skoutlier.audit(pd.read_csv(io.StringIO("".join(files))))
    found = audit.findings.query("cause == 'header_row:amount'")
    assert found.index.tolist() == [401 * k - 1 for k in range(1, n_files)]
    assert set(found.reason) == {"the row repeats the header"}
    assert set(audit.causes.cause) - {"repeated_row"} == {"header_row:amount"}


def test_one_cell_with_its_column_s_name_is_only_unreadable():
    table = customers().astype({"amount": object})
    table.loc[5, "amount"] = "amount"
    assert skoutlier.audit(table).causes.cause.tolist() == ["unreadable:amount"]
