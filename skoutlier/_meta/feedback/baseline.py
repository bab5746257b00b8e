"""The part of a FeedbackDetector that labels do not change, kept from round to round."""

import hashlib
import io
import pickle
from types import FunctionType
from typing import Any, Self

import numpy as np

from skoutlier._core.adapters import (
    detector_and_rows,
    outlier_scores,
    score_threshold,
    training_scores,
    unwrap,
)
from skoutlier._core.calibration import conformal_p_values
from skoutlier._core.frames import select_rows
from skoutlier._core.lookup import RowLookup, fingerprints
from skoutlier._core.types import Array, Rows, TableLike
from skoutlier._findings.explainer import Explainer
from skoutlier._meta.base import own_raw_table
from skoutlier._meta.features import Features


class Baseline:
    """A fitted detector, with its training rows as features and their scores.

    ``raw_table`` is what the features were read from, or None if they are just that.
    """

    #: Identifies the unfitted detector and the user's table, if they can be pickled.
    _digest: bytes | None = None

    def __init__(
        self,
        estimator: Any,
        explainer: Explainer,
        features: Features,
        raw_table: TableLike | None,
        rows: Rows,
        scores: Array,
        optimism: Array,
    ) -> None:
        self.estimator, self.explainer, self.features = estimator, explainer, features
        self.raw_table, self.rows = raw_table, rows
        self.scores, self.optimism = scores, optimism
        self.lookup, self.duplicate_groups = RowLookup.of(fingerprints(rows, 1))

        self._knots, counts = np.unique(scores, return_counts=True)
        self._log_tails = np.log((len(scores) + 1) / counts[::-1].cumsum()[::-1])
        threshold = score_threshold(estimator)
        self._median = np.quantile(scores, 0.5, method="lower")
        self._unit = abs(threshold - self._median) or abs(threshold) or 1.0
        #: The detector's threshold, on the scale of ``surprisal``.
        self.threshold = float(self.surprisal(np.array(threshold)))

    @classmethod
    def fit(cls, estimator: Any, X: TableLike, previous: Self | None) -> Self:
        """Fit a seeded estimator, unless the previous round holds that very fit."""
        digest = _digest(estimator, X)
        if previous and digest and digest == previous._digest:
            return previous
        scores = training_scores(estimator.fit(X, None), X).copy()
        explainer = Explainer(estimator, X, scores <= score_threshold(estimator))
        optimism = _optimism(estimator, X, scores)
        baseline = cls._of(estimator, explainer, explainer.table(X), scores, optimism)
        baseline._digest = digest
        return baseline

    @classmethod
    def learn_again(cls, estimator: Any, definition: dict[str, Any]) -> Self:
        """Score a saved table anew, by a detector that is already fitted."""
        table, explaining = definition["sample"], definition["explainer"]
        scorer = estimator if explaining["quotes_input"] else unwrap(estimator)[1]
        scores = outlier_scores(scorer, table)
        explainer = Explainer.from_definition(estimator, explaining)
        optimism = _optimism(scorer, table, scores)
        return cls._of(estimator, explainer, table, scores, optimism)

    @classmethod
    def _of(
        cls,
        estimator: Any,
        explainer: Explainer,
        table: TableLike,
        scores: Array,
        optimism: Array,
    ) -> Self:
        features, rows = Features.fit_transform(unwrap(estimator)[1], table)
        table = own_raw_table(table, features, rows)
        return cls(estimator, explainer, features, table, rows, scores, optimism)

    def transform(self, X: TableLike) -> Rows:
        """Return a user's table as features."""
        return self.features.transform(self.explainer.table(X))

    def surprisal(self, scores: Array) -> Array:
        """Put any detector's scores on one scale, in their order.

        It is minus the logarithm of the share of training rows that score as high. A
        second term keeps rising with the score, so that a blatant outlier stands out
        from the next row by more than one rank.
        """
        with np.errstate(over="ignore"):
            distances = np.nan_to_num((scores - self._median) / self._unit)
        return np.interp(scores, self._knots, self._log_tails) + np.arcsinh(distances)


def _optimism(estimator: Any, X: TableLike, scores: Array) -> Array:
    """Return some tail shares of the training scores, and how much too small each is.

    A detector may score its own training rows lower than new ones. Its p-values, which
    come from out-of-sample scores, tell by how much.
    """
    if not hasattr(unwrap(estimator)[1], "p_values"):
        return np.zeros((2, 1))
    order = np.argsort(-scores)
    ranks = np.unique(np.geomspace(1, len(scores), 50).astype(int)) - 1
    detector, rows = detector_and_rows(estimator, select_rows(X, order[ranks]))
    tails = conformal_p_values(scores[order[::-1]], outlier_scores(detector, rows))
    excess = np.maximum(detector.p_values(rows) - tails, 0)
    return np.array([tails, excess])[:, tails.argsort()]


class _ByIdentity(pickle.Pickler):
    """A name does not identify code: a notebook may define it anew."""

    def persistent_id(self, value: Any) -> int | None:
        return id(value) if isinstance(value, FunctionType | type) else None


def _digest(estimator: Any, X: TableLike) -> bytes | None:
    """Hash an estimator and a table; None if they cannot be pickled."""
    pickled = io.BytesIO()
    try:
        _ByIdentity(pickled).dump(estimator)
        pickle.dump(X, pickled, protocol=5)
    except (pickle.PicklingError, TypeError, AttributeError):
        return None
    return hashlib.sha256(pickled.getbuffer()).digest()
