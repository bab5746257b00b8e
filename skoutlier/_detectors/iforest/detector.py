"""The isolation forest."""

import math
import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags, check_random_state, check_scalar

from skoutlier._core.calibration import ScoreScale
from skoutlier._core.lookup import fingerprints, without_surplus_duplicates
from skoutlier._core.magnitude import largest_size, varying_columns
from skoutlier._core.sparse_rows import as_csr
from skoutlier._core.types import Array, Rows
from skoutlier._core.validation import check_choice, check_count, check_number
from skoutlier._detectors.iforest.far_values import ColumnLimits
from skoutlier._detectors.iforest.trees import (
    Nodes,
    check_trees,
    depth_limit,
    empty_nodes,
    grow_trees,
    mean_path_lengths,
    walk_trees,
)
from skoutlier._numba.compiling import read_only
from skoutlier._numba.threads import map_chunks
from skoutlier.base import ThresholdDetector

# What a thread takes at a time: a few milliseconds of work, and a few megabytes.
_SAMPLED_ROWS_PER_CHUNK = 13_000
_STEPS_PER_CHUNK = 2_000_000
_VALUES_PER_CHUNK = 1_000_000
#: Values this close, as a share of their column's limit, are the same to a leaf of
#: duplicates. A scaler that computes in float32 moves them by less.
_CLOSENESS = 1e-4


class IsolationForest(ThresholdDetector):
    """Score each row by how few random splits set it apart from the others.

    The score is ``2 ** (-mean path length / c(max_samples))``: about 0.5 or less for
    a usual row, and near 1 for a row that the first split isolates. Columns need no
    scaling. Missing values and sparse matrices are accepted. A value far beyond the
    rest of its column, which the trees would overlook, raises the score towards 1.

    Read more in :doc:`/methods/iforest`.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_samples : "auto", int or float, default="auto"
        The rows drawn for each tree: a count, or a share in (0, 1]. ``"auto"`` is
        256, or all rows if there are fewer.
    contamination : "auto" or float, default="auto"
        The share of training rows to flag, from 0 to 0.5. ``"auto"`` sets the
        threshold from the tail of the training scores.
    threshold : float, default=None
        Flag scores above this value, in place of ``contamination``.
    max_features : int or float, default=1.0
        The columns drawn for each tree: a count, or a share in (0, 1]. Constant
        columns are never drawn and do not count.
    bootstrap : bool, default=False
        Whether a tree's rows are drawn with replacement.
    n_jobs : int, default=None
        The number of threads. ``None`` uses the available cores.
    random_state : int, RandomState instance or None, default=None
        Seeds the samples and the splits.

    Attributes
    ----------
    outlier_scores_ : ndarray of shape (n_samples,)
        The training rows' scores, between 0 and 1. Higher is more outlying.
    labels_ : ndarray of shape (n_samples,)
        -1 for an outlier, +1 otherwise.
    offset_ : float
        Minus the threshold.
    max_samples_ : int
        The number of rows drawn for each tree.
    n_features_in_ : int
        The number of columns seen in :meth:`fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all are strings.

    References
    ----------
    F. T. Liu, K. M. Ting and Z.-H. Zhou, "Isolation forest", ICDM 2008.

    Examples
    --------
    >>> import numpy as np
    >>> from skoutlier import IsolationForest
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> X[0] = [0.0, 9.0, np.nan]
    >>> forest = IsolationForest(random_state=0).fit(X)
    >>> forest.predict(X[:3])
    array([-1,  1,  1])
    >>> forest.explain(X[:1]).argmax(axis=1)
    array([1])
    """

    # No score exceeds 1, so a threshold near it would pass even a far value.
    _scale = ScoreScale(sure=0.9)

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_samples: float | str = "auto",
        contamination: float | str = "auto",
        threshold: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.contamination = contamination
        self.threshold = threshold
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count(self.n_estimators, "n_estimators")
        check_scalar(self.bootstrap, "bootstrap", (bool, np.bool_))
        _check_count_or_share(self.max_features, "max_features")
        if isinstance(self.max_samples, str):
            check_choice(self.max_samples, "max_samples, unless a number,", ["auto"])
        else:
            _check_count_or_share(self.max_samples, "max_samples")

    def _fit_scores(self, X: Rows) -> Array:
        rows = X
        if _is_mostly_one_row(X):
            rows = X[without_surplus_duplicates(fingerprints(X, self.n_jobs))]
        self._set_sample_size(min(self._sample_size(X.shape[0]), rows.shape[0]))
        limits = ColumnLimits.of(rows)
        margins = _CLOSENESS * np.nan_to_num(limits.limit, posinf=0)
        self._nodes, self._roots = self._grow(rows, margins)
        self._limits = limits.for_all_columns()
        return self._score_rows(X)

    def _set_sample_size(self, size: int) -> None:
        self.max_samples_, self._depth = size, depth_limit(size)
        self._usual_length = float(mean_path_lengths(size)[-1])

    def _definition(self) -> dict[str, Any]:
        """The trees' nodes, as :class:`Nodes` describes them, and the guard's limits."""
        trees = {"roots": self._roots, "sample_size": self.max_samples_}
        return trees | self._nodes._asdict() | self._limits._asdict()

    def _restore(self, definition: dict[str, Any]) -> None:
        if not 0 < definition["sample_size"] <= len(self.outlier_scores_):
            raise ValueError("The trees' sample does not match the training rows.")
        self._set_sample_size(definition["sample_size"])
        self._nodes = Nodes(*(definition[name] for name in Nodes._fields))
        self._limits = ColumnLimits(definition["median"], definition["limit"])
        self._roots = definition["roots"]
        check_trees(self._nodes, self._roots, self.n_features_in_)
        if {len(values) for values in self._limits} != {self.n_features_in_}:
            raise ValueError("The limits do not match the columns.")

    def _sample_size(self, n_rows: int) -> int:
        if isinstance(self.max_samples, str):
            return min(256, n_rows)
        size = _as_count(self.max_samples, n_rows)
        if size > n_rows:
            warnings.warn(
                f"max_samples ({size}) is more than the {n_rows} rows, so each tree "
                f"draws {n_rows}.",
                stacklevel=5,
            )
        return min(size, n_rows)

    def _grow(self, X: Rows, margins: Array) -> tuple[Nodes, Array]:
        """Return the nodes of all the trees, and each tree's root."""
        n_rows, n_columns = X.shape
        if self.max_features > n_columns:
            raise ValueError(
                f"max_features ({self.max_features}) is more than the {n_columns} "
                "columns."
            )
        columns, lengths = _columns_to_split(X), mean_path_lengths(self.max_samples_)
        n_tree_columns = min(_as_count(self.max_features, len(columns)), len(columns))
        table = (X, None, None, n_columns)
        if sparse.issparse(X):
            table = (X.data[:, None], X.indices, X.indptr, n_columns)
        seeds = check_random_state(self.random_state).randint(
            2**64, size=self.n_estimators, dtype=np.uint64
        )

        def grow(start: int, stop: int) -> tuple[Nodes, Array]:
            room = empty_nodes(2 * self.max_samples_ * (stop - start))
            starts = grow_trees(
                table,
                n_rows,
                columns,
                n_tree_columns,
                bool(self.bootstrap),
                margins,
                lengths,
                self._depth,
                seeds[start:stop],
                room,
            )
            return Nodes(*(field[: starts[-1]].copy() for field in room)), starts[:-1]

        size = _SAMPLED_ROWS_PER_CHUNK / self.max_samples_
        return _join(map_chunks(grow, self.n_estimators, size, self.n_jobs))

    def _score_rows(self, X: Rows) -> Array:
        scores = np.empty(X.shape[0])

        def score(block: Array, nodes: Nodes, start: int, stop: int) -> None:
            self._walk(block, nodes, scores[start:stop])
            self._limits.raise_scores(X[start:stop], scores[start:stop])

        self._map_blocks(score, X)
        return scores

    def _explain_rows(self, X: Rows) -> Rows:
        def explain(block: Array, nodes: Nodes, start: int, stop: int) -> Rows:
            contributions = np.zeros(block.shape)
            self._walk(block, nodes, np.empty(len(block)), contributions)
            return as_csr(contributions) if sparse.issparse(X) else contributions

        blocks = self._map_blocks(explain, X)
        if not sparse.issparse(X):
            return self._limits.blame_far_values(X, np.concatenate(blocks))
        found = sparse.vstack(blocks, format="csr")
        columns = np.unique(self._nodes.column)[found.indices]
        found = sparse.csr_array((found.data, columns, found.indptr), shape=X.shape)
        return self._limits.blame_far_values(X, found)

    def _walk(
        self, block: Array, nodes: Nodes, scores: Array, contributions: Any = None
    ) -> None:
        # In wide rows, looking for NaN costs more than allowing for it.
        has_nan = block.shape[1] > 2000 or math.isnan(largest_size(block))
        roots, usual = self._roots, len(self._roots) * self._usual_length
        walk_trees(
            block,
            nodes,
            roots,
            self._depth,
            usual,
            has_nan or None,
            contributions,
            scores,
        )

    def _map_blocks(self, work: Callable[..., Any], X: Rows) -> list[Any]:
        """Call ``work(block, nodes, start, stop)`` on dense blocks of rows.

        Blocks of a sparse table hold only the columns that the trees split on.
        """
        nodes, is_dense = self._nodes, isinstance(X, np.ndarray)
        if is_dense and len(X) == 1:  # The rest would take longer than the walk.
            return [work(X, nodes, 0, 1)]
        if not is_dense:
            used, renumbered = np.unique(nodes.column, return_inverse=True)
            nodes = nodes._replace(column=renumbered.astype(np.uint32))
            X = X[:, used]
        size = _STEPS_PER_CHUNK / (len(self._roots) * self._depth)
        size = min(size, _VALUES_PER_CHUNK / X.shape[1])

        def on_block(start: int, stop: int) -> Any:
            block = X[start:stop] if is_dense else read_only(X[start:stop].toarray())
            return work(block, nodes, start, stop)

        return map_chunks(on_block, X.shape[0], size, self.n_jobs)


def _is_mostly_one_row(X: Rows) -> bool:
    """Whether one row fills most of a sample, and so would leave few to a tree."""
    hashes = fingerprints(X[np.arange(0, X.shape[0], 1 + X.shape[0] // 32)], 1)
    _, counts = np.unique(hashes, return_counts=True)
    return counts.max() > len(hashes) / 2


def _check_count_or_share(value: Any, name: str) -> None:
    if isinstance(value, Integral):
        check_count(value, name)
    else:
        check_number(value, name, min_val=0, max_val=1, include_boundaries="right")


def _as_count(count_or_share: Any, total: int) -> int:
    if isinstance(count_or_share, Integral):
        return int(count_or_share)
    return max(1, int(count_or_share * total))


def _columns_to_split(X: Rows) -> Array:
    """Return the columns that vary or, if all rows are equal, every column."""
    if sparse.issparse(X):
        varies = (X.nanmin(axis=0).toarray() < X.nanmax(axis=0).toarray()).ravel()
    else:
        varies = varying_columns(X)
    return np.flatnonzero(varies if varies.any() else ~varies)


def _join(groups: list[tuple[Nodes, Array]]) -> tuple[Nodes, Array]:
    """Put groups of trees, each numbered from 0, into one set of arrays."""
    all_nodes, all_roots = [], []
    first = 0
    for nodes, roots in groups:
        all_nodes.append(nodes._replace(left=nodes.left + first))
        all_roots.append(roots + first)
        first += len(nodes.left)
    fields = zip(*all_nodes, strict=True)
    return Nodes(*map(np.concatenate, fields)), np.concatenate(all_roots)
