"""Putting a finding about a row's features in the table's own labels and types."""

import numpy as np

from skoutlier._findings.finding import Finding
from skoutlier._tables.table import Table


def decoded(finding: Finding, table: Table, row: int, n_sampled: int) -> Finding:
    """Decode a finding whose columns are positions of features, and values floats."""
    feature, *others = (
        table.schema.features[j] for j in (finding.column, *finding.others)
    )
    details = {**finding.details, "names": [f.name for f in (feature, *others)]}
    values = zip(others, finding.details.get("values", ()), strict=True)
    details["values"] = [other.decode(value) for other, value in values]
    expected = feature.decode(finding.expected)
    if feature.part != "value":
        part = feature.decode(finding.value)
        details["part"] = "new" if part is None else part
    return finding._replace(
        column=table.names[feature.column],
        value=table.values(np.array([row]), feature.column)[0],
        expected=expected,
        others=tuple(table.names[other.column] for other in others),
        usual=tuple(map(feature.decode, finding.usual)),
        n_sampled=n_sampled * (details.get("among") == "normal"),
        style=table.columns[feature.column].style,
        details=details,
    )
