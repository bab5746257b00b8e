"""Numbers that have come in another unit, such as cents for pounds."""

from collections.abc import Iterator

import numpy as np

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.comparison import Comparison
from skoutlier._checks.batch.usual import SURE
from skoutlier._core.types import Array
from skoutlier._findings.finding import WRONG, Finding

#: Numbers that grow or shrink by less than this factor may have drifted.
_LEAST_FACTOR = 6


def other_unit(pair: Comparison) -> Iterator[Cause]:
    """Compare the geometric means of the sizes of numbers, which a unit multiplies."""
    for j in pair.columns("number"):
        old, new = (
            _log_sizes(pair.reference.numbers(j)),
            _log_sizes(pair.batch.numbers(j)),
        )
        is_known, new = np.isfinite(old), new[np.isfinite(new)]
        if (
            pair.reference.columns[j].calendar_parts
            or min(is_known.sum(), len(new)) < 2
        ):
            continue
        shift = new.mean() - old[is_known].mean()
        if abs(shift) < np.log(_LEAST_FACTOR):
            continue
        usual, deviation = pair.usual(old, is_known), old[is_known].std()
        low, high = usual.bounds(deviation)
        noise = SURE * deviation * np.sqrt(1 / len(new) + 1 / is_known.sum())
        if max(new.mean() - high, low - new.mean()) > max(noise, (high - low) / 2):
            parts = np.exp(usual.parts)
            finding = Finding(
                "other_unit",
                pair.reference.names[j],
                float(np.exp(new.mean())),
                float(np.exp(usual.mean())),
                WRONG,
                usual=(float(parts.min()), float(parts.max())),
                details={"parts": parts.tolist(), "measure": "geometric mean"},
            )
            yield Cause(finding, pair.n_known(j), (j,))


def _log_sizes(numbers: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(abs(numbers))
