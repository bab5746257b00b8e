"""Holding the rows of a regular label to their own standard, as trucks among cars."""

from typing import NamedTuple, Self

import numpy as np

from skoutlier._core.types import Array

#: A label is regular if this share of the sample has it, and this many rows.
_REGULAR_SHARE, _FEWEST_REGULAR = 0.01, 10
#: Its rows are lowered to this quantile of all rows: they still rank high, without alarms.
_HIGH = 0.9


class Minorities(NamedTuple):
    """The columns of labels, whose codes rise from 0 as the labels get rarer."""

    columns: list[int]
    #: The number of regular labels in each.
    n_regular: Array
    #: By how much the logarithms of each code's scores exceed the usual ones, of shape
    #: (n_codes, n_scores) for each column. The last code is for a missing label.
    allowances: list[Array]

    @classmethod
    def of(cls, sample: Array, columns: list[int]) -> Self:
        """Count the regular labels, and allow nothing yet."""
        counts = (
            np.unique(codes[codes >= 0], return_counts=True)[1]
            for codes in sample.T[columns]
        )
        n_regular = [np.count_nonzero(some >= _fewest(sample)) for some in counts]
        return cls(columns, np.array(n_regular, float), [])

    def merged(self, X: Array) -> Array:
        """Give all rare labels one code, which is rare only if they all together are.

        A new label counts as missing: whether it is wrong is for the checks to say.
        """
        if self.columns:
            X, codes = X.copy(), X[:, self.columns]
            X[:, self.columns] = np.where(
                codes < 0, np.nan, np.minimum(codes, self.n_regular)
            )
        return X

    def with_allowances(self, sample: Array, logs: Array) -> Self:
        """Learn them from :meth:`merged` rows, and the logarithms of their scores."""
        usual, allowances = np.quantile(logs, _HIGH, axis=0), []
        for j, n_regular in zip(self.columns, self.n_regular.astype(int), strict=True):
            allowances.append(np.zeros((n_regular + 2, logs.shape[1])))
            for code in range(n_regular + 1):
                if len(some := logs[sample[:, j] == code]) >= _fewest(sample):
                    allowances[-1][code] = np.median(some, axis=0) - usual
        return self._replace(allowances=allowances)

    def allowed_for(self, X: Array, logs: Array) -> Array:
        """Subtract the highest allowance of the labels of each :meth:`merged` row."""
        highest = np.zeros(logs.shape)
        for j, allowances in zip(self.columns, self.allowances, strict=True):
            codes = np.fmin(X[:, j], len(allowances) - 1).astype(np.intp)
            np.maximum(highest, allowances.take(codes, axis=0), out=highest)
        return logs - highest


def _fewest(sample: Array) -> float:
    return max(_REGULAR_SHARE * len(sample), _FEWEST_REGULAR)
