"""What the checks of text share."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skoutlier._checks.rule import BROKEN, SUSPECT
from skoutlier._core.types import Array
from skoutlier._findings.finding import WRONG, Finding
from skoutlier._tables.table import Labels, Table


def text_columns(table: Table) -> list[int]:
    """Return the positions of the columns of labels, ids and other text."""
    return [
        j
        for j, column in enumerate(table.columns)
        if column.kind == "category"
        or (column.kind == "id" and not column.is_code and column.form != "binary")
    ]


def by_frequency(table: Table, j: int) -> tuple[pd.Index, Array]:
    """Return a column's values and their counts: commonest first, and else sorted."""
    labels = table.labels(j)
    counts = labels.counts()
    values, counts = pd.Index(labels.distinct[counts > 0]), counts[counts > 0]
    order = values.argsort()
    order = order[np.argsort(-counts[order], kind="stable")]
    return values.take(order), counts[order]


def labels_of(table: Table, rows: Array, j: int) -> Labels:
    """Return some values of a column, none missing, with just the texts that they have."""
    codes, distinct = table.labels(j)
    used, codes = np.unique(codes[rows], return_inverse=True)
    return Labels(codes, distinct[used])


def matches(texts: Any, pattern: str) -> Array:
    """Mark the texts that have a pattern of RE2, or are missing."""
    if not isinstance(texts, pa.Array | pa.ChunkedArray):
        texts = pa.array(texts, pa.string())
    return (
        pc.match_substring_regex(texts, pattern)
        .fill_null(True)
        .to_numpy(zero_copy_only=False)
    )


def typical_count(counts: Array) -> int:
    """Return how often the median row's label occurs. The counts come in falling order."""
    return int(counts[counts.cumsum().searchsorted(counts.sum() / 2)])


def against_variants(
    labels: Labels, is_variant: Array, known: pd.Index, counts: Array
) -> Array:
    """Return the evidence against each row. A variant that recurs ranks lower."""
    evidence = np.zeros(len(is_variant))
    if is_variant.any():
        n_rows = np.append(counts, 1)[known.get_indexer(labels.distinct[is_variant])]
        evidence[is_variant] = SUSPECT + (BROKEN - SUSPECT) / np.sqrt(n_rows)
    return labels.spread(evidence)[:, None]


def misspellings(
    table: Table, rows: Array, j: int, meant: pd.Index, counts: Array, is_sure: Array
) -> list[Finding]:
    """Say of each value what was meant, and how often training saw the value itself."""
    parts = table.cells(rows, j), meant, counts.tolist(), is_sure.tolist()
    return [
        Finding(
            "spelling", table.names[j], cell, label, WRONG, sure, details={"count": n}
        )
        for cell, label, n, sure in zip(*parts, strict=True)
    ]
