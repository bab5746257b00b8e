"""Finding the training rows like a given one, beside which its value stands out."""

import math
from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.old_conditional.margins import judge_margins
from skoutlier._detectors.old_conditional.model import Model

_MOST_CONDITIONS = 3
#: A contrast needs this many peers, and is measured on at most about that many.
_FEWEST, _MOST = 2, 2000
#: Above this contrast, a further condition must triple it; below, add a tenth to it.
_FAIR = 0.3
#: A number that this share of the rows have is compared like a label.
_COMMON_SHARE = 0.02
#: Another number's peers are this share of the rows on each side, and at least so many.
_NEAR_SHARE, _FEWEST_NEAR = 0.04, 10


class Condition(NamedTuple):
    """The rows whose ``column`` is from ``low`` to ``high``."""

    column: int
    low: float
    high: float


def round_outward(low: float, high: float) -> tuple[float, float]:
    """Widen a range to bounds of a few digits, so that it can be written exactly."""
    size, width = max(abs(low), abs(high)), high / 2 - low / 2
    if not (width > 1e-13 * size and 1e-200 < size < 1e15):
        return low, high
    bounds = []
    for bound, outward in (low, -1), (high, 1):
        decimals = max(
            0, 2 - math.floor(math.log10(min(abs(bound) / 10 or width, width)))
        )
        rounded = round(bound, decimals)
        if (bound - rounded) * outward > 0:
            rounded = round(rounded + outward * 10.0**-decimals, decimals)
        bounds.append(rounded)
    return bounds[0], bounds[1]


class Peers:
    """Searches a model's training rows for a few conditions that a reader can check."""

    def __init__(self, model: Model, is_inlier: Array) -> None:
        self._model, self._rows, self._is_inlier = model, model.rows, is_inlier
        self._targets = judge_margins(model.rows, model.margins)[0]
        self._sorted: dict[int, tuple[Array, Array]] = {}

    def find(
        self, row: Array, column: int, others: list[int]
    ) -> tuple[list[Condition], Array, float]:
        """Return conditions on ``others``, the rows that meet them, and their contrast.

        A condition is added only if it makes the row's value stand out much more.
        """
        target = judge_margins(row, self._model.margins)[0][column, 0]
        chosen: list[Condition] = []
        peers = np.arange(len(self._rows))
        contrast = self._contrast(peers, column, target)
        keys = self._model.predictors.keys_of(column)
        options = [
            option
            for j in others
            for option in self._conditions(j, float(row[0, j]), j in keys)
        ]
        while len(chosen) < _MOST_CONDITIONS and (contrast < 1 or not chosen):
            subsets = [self._meeting(option, peers) for option in options]
            contrasts = np.array(
                [self._contrast(some, column, target) for some in subsets]
            )
            needed = 3 * contrast if contrast > _FAIR else contrast + 0.1
            if not (contrasts > needed).any():
                break
            # A reader knows "product = Desk" better than a range of prices.
            is_label = self._model.is_label[[option.column for option in options]]
            best = np.where(
                contrasts > needed, contrasts + is_label * abs(contrasts), -np.inf
            ).argmax()
            chosen.append(options[best])
            peers, contrast = subsets[best], contrasts[best]
            options = [
                option for option in options if option.column != chosen[-1].column
            ]
        return chosen, peers, contrast

    def _order(self, column: int) -> tuple[Array, Array]:
        """Return the rows with a finite value in a column, by value, and those values."""
        if column not in self._sorted:
            values = self._rows[:, column].copy()
            order = values.argsort()
            order = order[np.isfinite(values[order])]
            self._sorted[column] = order, values[order]
        return self._sorted[column]

    def _conditions(self, column: int, value: float, is_key: bool) -> list[Condition]:
        """Offer the rows that share a value, or for a number the nearest rows.

        The few rows that share a measurement agree only by chance, unless it is a key.
        """
        values = self._order(column)[1]
        if not (math.isfinite(value) and len(values)):
            return []
        start = int(values.searchsorted(value))
        stop = int(values.searchsorted(value, "right"))
        equal = Condition(column, value, value)
        if self._model.is_label[column] or stop - start > _COMMON_SHARE * len(values):
            return [equal]
        n_near = max(_FEWEST_NEAR, int(_NEAR_SHARE * len(values)))
        around = values[max(start - n_near, 0) : stop + n_near]
        low, high = min(float(around[0]), value), max(float(around[-1]), value)
        near = Condition(column, *round_outward(low, high))
        return [equal, near] if is_key else [near]

    def _meeting(self, condition: Condition, peers: Array) -> Array:
        column, low, high = condition
        if len(peers) == len(self._rows):
            order, values = self._order(column)
            return order[values.searchsorted(low) : values.searchsorted(high, "right")]
        values = self._rows[peers, column]
        return peers[(values >= low) & (values <= high)]

    def _contrast(self, peers: Array, column: int, target: float) -> float:
        """Measure how clearly a value differs from its peers': above 1 is very clearly."""
        peers = peers[:: 1 + len(peers) // _MOST]
        targets = self._targets[column, peers[self._is_inlier[peers]]]
        targets = np.sort(targets[~np.isnan(targets)])
        if (n_peers := len(targets)) < _FEWEST:
            return -1e9
        if self._model.is_label[column]:
            n_same = np.count_nonzero(targets == target)
            counts = self._model.counts[column]
            share = counts[int(target)] / counts.sum()
            counts = np.bincount(targets.astype(np.intp))
            agreement = counts.max() / (n_peers + 5) * (counts.argmax() != target)
            # How many peers should have the label, against how many do. That counts
            # for more if the peers agree on another.
            shortfall = math.log((n_peers + 1) * share / (3 * n_same + 0.1))
            return (0.3 + agreement) * shortfall / 5
        # The gap to the peers' middle 98%, in units of its width, padded if they are few.
        low, high = targets[n_peers // 100], targets[-1 - n_peers // 100]
        return max(low - target, target - high) / (high - low + 0.1 + 5 / n_peers)
