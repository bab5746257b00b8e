"""The detector for a table that one knows nothing about."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

from skoutlier._checks.rule import SUSPECT
from skoutlier._checks.rulebook import Judgement
from skoutlier._core.calibration import ScoreScale
from skoutlier._core.frames import as_table, row_index
from skoutlier._core.types import Array, TableLike
from skoutlier._detectors.auto.alarms import Limits
from skoutlier._detectors.auto.decoding import decoded
from skoutlier._detectors.auto.ranking import Ranking
from skoutlier._detectors.raw_table_base import RawTableDetector
from skoutlier._findings.finding import Finding
from skoutlier._findings.inliers import InlierSample, spread_evenly
from skoutlier._tables.table import Table

#: The automatic threshold. Unusual rows score up to ``SUSPECT``, and wrong values more.
UNUSUAL_SCORE = SUSPECT / 2
#: The share of clean training rows that may break a rule all the same.
_STRAY_SHARE = 0.002
_MEMBERS = ["conditional", "distance", "far", "local"]


class AutoDetector(RawTableDetector):
    """Find outliers of several kinds in a raw table, with nothing to choose.

    A row is an outlier if it holds a wrong value, as
    :class:`~skoutlier.ConditionalDetector` finds them, or if it lies far from the other
    rows. Wrong values rank first.

    A pandas, polars or Arrow table is taken as it is: numbers in any units, text,
    categories, booleans, dates and missing values. A rare label can make a row an
    outlier; an id or a missing value cannot. Time grows linearly with the rows.

    Read more in :doc:`/methods/auto`.

    Parameters
    ----------
    novelty : bool, default=False
        Whether the training rows are known to be normal. Finer structure then counts,
        and what more than a few of them show is never suspect. All methods are
        available either way.
    column_kinds : dict, default=None
        Maps columns to kinds, such as ``"number"``, ``"category"`` or ``"id"``, to
        overrule what their values suggest. See :doc:`/columns`.
    max_samples : int, default=5000
        The most rows that whole rows are compared with. Larger tables are sampled.
        Every row is scored, and wrong values are looked for with a larger sample.
    contamination : "auto" or float, default="auto"
        The share of training rows to flag, from 0 to 0.5. With ``"auto"`` every row
        with a wrong value is flagged, and those that stand out from the other rows.
    threshold : float, default=None
        Flag scores above this value, in place of ``contamination``.
    n_jobs : int, default=None
        The number of threads. ``None`` uses the available cores.
    random_state : int, RandomState instance or None, default=None
        Seeds the samples.

    Attributes
    ----------
    outlier_scores_ : ndarray of shape (n_samples,)
        The training rows' scores: 14 or more for a wrong value, and above 7 for a row
        that stands out.
    labels_ : ndarray of shape (n_samples,)
        -1 for an outlier, +1 otherwise.
    offset_ : float
        Minus the threshold.
    column_kinds_ : list of str
        How each column was read: ``"number"``, ``"counter"``, ``"date"``,
        ``"category"``, or one of the ignored kinds, ``"id"`` and ``"empty"``.
    n_features_in_ : int
        The number of columns seen in :meth:`fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all are strings.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from skoutlier import AutoDetector
    >>> rng = np.random.default_rng(0)
    >>> orders = pd.DataFrame(
    ...     {
    ...         "order": [f"A-{i}" for i in range(500)],
    ...         "price": rng.normal(40, 5, 500),
    ...         "country": rng.choice(["DE", "FR", None], 500),
    ...     }
    ... )
    >>> orders.loc[7, "country"] = "AQ"
    >>> detector = AutoDetector(random_state=0).fit(orders)
    >>> int(detector.outlier_scores_.argmax())
    7
    >>> detector.explain(orders).loc[7].idxmax()
    'country'
    >>> detector.column_kinds_
    ['id', 'number', 'category']
    """

    _scale = ScoreScale(passed=UNUSUAL_SCORE, sure=UNUSUAL_SCORE)

    def __init__(
        self,
        *,
        novelty: bool = False,
        column_kinds: dict[Any, str] | None = None,
        max_samples: int = 5000,
        contamination: float | str = "auto",
        threshold: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.novelty = novelty
        self.column_kinds = column_kinds
        self.max_samples = max_samples
        self.contamination = contamination
        self.threshold = threshold
        self.n_jobs = n_jobs
        self.random_state = random_state

    def member_scores(self, X: TableLike) -> TableLike:
        """Return a score for each kind of outlier. The highest is the row's score.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones.

        Returns
        -------
        scores : pandas.DataFrame of shape (n_samples, 4)
            With the index of ``X``. ``conditional`` is for a wrong value, and ``distance``
            for a row unlike the others. ``far`` is 0 unless a row lies far from the
            medians, and ``local`` unless it lies in a void or beside a dense cluster.
        """
        check_is_fitted(self)
        X = as_table(X, self._column_labels)
        members = self._in_blocks(
            lambda block: self._members(self._rulebook.judge(block)).T,
            self._check_rows(X, reset=False),
        )
        return pd.DataFrame(members, row_index(X), _MEMBERS)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_scalar(self.novelty, "novelty", (bool, np.bool_))

    def _fit_scores(self, X: Table) -> Array:
        if len(X) < 2:
            raise ValueError(
                "A single row has no others to differ from: n_samples = 1."
            )
        judgement = self._learn_rules(X)
        if self.novelty and (judgement.highest() >= SUSPECT).any():
            self._drop_broken_rules()
            judgement = self._rulebook.judge(self._sample)
        seed = check_random_state(self.random_state).randint(2**31)
        rng = np.random.default_rng(seed)
        drawn = rng.choice(len(X), min(len(X), self.max_samples), replace=False)
        if len(self._sample) < len(X):
            return self._fit_long(X, drawn)
        self._learn_ranking(judgement.cleaned.take(drawn))
        scores = self._ranking.scores(X.features(), self.n_jobs)
        self._learn_limits(judgement.highest(), scores)
        return self._members(judgement, scores).max(axis=0)

    def _fit_long(self, X: Table, drawn: Array) -> Array:
        """Do the same without ever holding the judgement of all rows."""

        def measure(block: Table) -> Array:
            scores = self._ranking.scores(block.features(), self.n_jobs)
            return np.column_stack([self._rulebook.judge(block).highest(), *scores])

        self._learn_ranking(self._rulebook.judge(X.take(drawn).detached()).cleaned)
        evidence, scores = np.split(self._in_blocks(measure, X).T, [1])
        self._learn_limits(evidence[0], scores)
        ratios = self._limits.ratios(scores)
        outlier_scores = _as_members(evidence[0], ratios).max(axis=0)
        rows = np.flatnonzero((ratios > 1).any(axis=0))  # A formula may excuse these.
        outlier_scores[rows] = self._score_rows(X.take(rows).detached())
        return outlier_scores

    def _learn_ranking(self, cleaned: Table) -> None:
        """Errors have no part in what is usual, so that they hide no unusual row."""
        labelled = [j for j, f in enumerate(self._schema.features) if f.labels]
        self._ranking = Ranking.learn(cleaned.features(), labelled, bool(self.novelty))

    def _learn_limits(self, evidence: Array, scores: Array) -> None:
        is_right = evidence < SUSPECT
        usual = scores[:, is_right | ~is_right.any()]
        self._limits = Limits.of(usual, bool(self.novelty))

    def _drop_broken_rules(self) -> None:
        """What rows that are known to be normal break is no rule."""
        kept, judgement = [], Judgement(self._sample)
        for rule in self._rulebook.rules:
            is_broken = rule.judge(judgement.cleaned).max(axis=1) >= SUSPECT
            if is_broken.sum() <= max(_STRAY_SHARE * len(is_broken), 1):
                kept.append(rule)
                judgement.apply(rule)
        self._rulebook = self._rulebook._replace(rules=kept)

    def _judge(self, table: Table) -> tuple[Judgement, Array]:
        judgement = self._rulebook.judge(table)
        return judgement, self._members(judgement).max(axis=0)

    def _members(self, judgement: Judgement, scores: Array | None = None) -> Array:
        """Return a row for each of ``_MEMBERS``, given the ranking's ``scores``."""
        if not len(judgement.table):
            return np.empty((len(_MEMBERS), 0))
        if scores is None:
            scores = self._ranking.scores(judgement.table.features(), self.n_jobs)
        ratios = self._limits.ratios(scores)
        excused = self._excused(judgement, np.flatnonzero((ratios > 1).any(axis=0)))
        high = ratios[:, excused]  # They keep their order, just short of an alarm.
        ratios[:, excused] = np.minimum(high, 1 - 0.01 / np.maximum(high, 1))
        return _as_members(judgement.highest(), ratios)

    def _excused(self, judgement: Judgement, rows: Array) -> Array:
        """Return those rows that stand out only by the values of a formula that holds."""
        if not len(rows):
            return rows
        columns = [feature.column for feature in self._schema.features]
        is_agreed = judgement.agreeing(rows)[:, columns]
        rows, is_agreed = rows[is_agreed.any(axis=1)], is_agreed[is_agreed.any(axis=1)]
        if not len(rows):
            return rows
        rest = np.where(is_agreed, np.nan, judgement.table.take(rows).features())
        ratios = self._limits.ratios(self._ranking.scores(rest, self.n_jobs))
        return rows[(ratios <= 1).all(axis=0)]

    def _explain_rows(self, X: Table) -> Array:
        return self._in_blocks(self._explain_block, X)

    def _explain_block(self, X: Table) -> Array:
        judgement = self._rulebook.judge(X)
        shares, rows = judgement.shares(), self._unusual_rows(judgement)
        if len(rows):
            parts = self._ranking.contributions(X.take(rows).features(), self.n_jobs)
            shares[rows] = self._schema.by_column(parts)
        return shares

    def _findings(self, X: TableLike) -> list[Finding]:
        judgement = self._rulebook.judge(self._check_rows(X, reset=False))
        worst, rows = judgement.evidence.argmax(axis=1), self._unusual_rows(judgement)
        others = np.setdiff1d(np.arange(len(worst)), rows)
        found = dict(zip(rows, self._row_findings(judgement, rows), strict=True))
        found.update(
            zip(others, judgement.findings(others, worst[others]), strict=True)
        )
        return [found[row] for row in range(len(worst))]

    def _unusual_rows(self, judgement: Judgement) -> Array:
        """Return the rows whose score comes from the ranking, and not from a check."""
        return np.flatnonzero(self._members(judgement).argmax(axis=0))

    def _row_findings(self, judgement: Judgement, rows: Array) -> list[Finding]:
        """Say what is unusual about some rows of a table, each as a whole."""
        if not len(rows):
            return []
        assert self._inliers is not None
        X, features = judgement.table.take(rows).features(), self._schema.features
        shares = self._ranking.contributions(X, self.n_jobs)
        found = self._inliers.findings(
            X, shares, range(len(features)), self._ranking.minorities.columns
        )
        size, n_flagged = len(self._inliers.rows), int(np.sum(self.labels_ == -1))
        n_sampled = size * (size + n_flagged < self._n_training_rows)
        return [
            decoded(finding, judgement.table, row, n_sampled)
            for finding, row in zip(found, rows, strict=True)
        ]

    def _sample_inliers(self, X: Table) -> InlierSample:
        row_size = len(self._schema.features)
        rows = spread_evenly(self.labels_ == 1, row_size, self.max_samples)
        return InlierSample(X.take(rows).features())

    def _definition(self) -> dict[str, Any]:
        """Add ``ranking``, the fields of a ``Ranking``, and its scores' ``limits``."""
        ranking = {
            "ranking": self._ranking.definition(),
            "limits": self._limits._asdict(),
        }
        return super()._definition() | ranking

    def _restore(self, definition: dict[str, Any]) -> None:
        super()._restore(definition)
        self._ranking = Ranking.from_definition(definition["ranking"])
        self._limits = Limits(**definition["limits"])


def _as_members(evidence: Array, ratios: Array) -> Array:
    """Return ``_MEMBERS``, from each row's highest evidence and its ``ratios``."""
    distance = SUSPECT / (1 + ratios[2] ** -3)
    # These two rank usual rows poorly. They only raise alarms, which distance orders.
    far, local = (ratios[:2] > 1) * (UNUSUAL_SCORE + distance / 2)
    # Weak evidence is mostly chance, and outranks a distance only near SUSPECT.
    weak = SUSPECT * (evidence / SUSPECT) ** 5
    conditional = np.where(evidence < SUSPECT, weak, evidence + distance)
    return np.array([conditional, distance, far, local])
