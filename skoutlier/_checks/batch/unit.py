"""Numbers that have come in another unit, such as cents for pounds."""

from collections.abc import Iterator

import numpy as np

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.comparison import Comparison
from skoutlier._checks.batch.usual import SURE, Usual
from skoutlier._core.types import Array
from skoutlier._findings.finding import WRONG, Finding

#: Numbers that grow or shrink by less than this factor may have drifted.
_LEAST_FACTOR = 6


def other_unit(pair: Comparison) -> Iterator[Cause]:
    """Compare the geometric means of the sizes of numbers, which a unit multiplies."""
    for j in pair.columns("number", "counter"):
        if scaling := find_scaling(pair, j, _LEAST_FACTOR):
            size, usual = scaling
            parts = np.exp(usual.parts)
            finding = Finding(
                "other_unit",
                pair.reference.names[j],
                float(np.exp(size)),
                float(np.exp(usual.mean())),
                WRONG,
                usual=(float(parts.min()), float(parts.max())),
                details={"parts": parts.tolist(), "measure": "geometric mean"},
            )
            yield Cause(finding, pair.n_known(j), (j,))


def partly_other_unit(pair: Comparison) -> Iterator[Cause]:
    """Find many numbers of sizes that the reference lacks, beside others as usual."""
    for j in pair.columns("number"):
        old, new = (
            _log_sizes(table.numbers(j)) for table in (pair.reference, pair.batch)
        )
        old, new = old[np.isfinite(old)], new[np.isfinite(new)]
        if not len(old):
            continue
        low, high, margin = old.min(), old.max(), np.log(_LEAST_FACTOR)
        sides = {"larger": new > high + margin, "smaller": new < low - margin}
        usual = pair.usual(np.zeros(len(pair.reference)))
        for side, is_beyond in sides.items():
            share = is_beyond.sum() / len(pair.batch)
            is_mixed = 3 * np.count_nonzero((low <= new) & (new <= high)) > len(new)
            if is_mixed and usual.is_passed_by(share, len(pair.batch)):
                details = {"side": side, "measure": f"share of far {side} values"}
                cause = pair.share_cause("other_unit", j, share, usual, details)
                yield cause._replace(
                    explains=()
                )  # Which rows they are is worth listing.
                break


def find_scaling(pair: Comparison, j: int, factor: float) -> tuple[float, Usual] | None:
    """Return the mean logarithms of the sizes, if they differ surely, and by a factor."""
    old, new = (_log_sizes(table.numbers(j)) for table in (pair.reference, pair.batch))
    is_known, new = np.isfinite(old), new[np.isfinite(new)]
    if min(is_known.sum(), len(new)) < 2:
        return None
    size = new.mean()
    if abs(size - old[is_known].mean()) < np.log(factor):
        return None
    usual, deviation = pair.usual(old, is_known), old[is_known].std()
    low, high = usual.bounds(deviation)
    noise = SURE * deviation * np.sqrt(1 / len(new) + 1 / is_known.sum())
    margin = max(noise - min(high - usual.mean(), usual.mean() - low), (high - low) / 2)
    return (size, usual) if max(size - high, low - size) > margin else None


def _log_sizes(numbers: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(abs(numbers))
