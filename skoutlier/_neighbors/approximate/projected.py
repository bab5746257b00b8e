"""The projected search: how wide to project and where to look, by measured recall."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from skoutlier._core.types import TIE, Array, Rows
from skoutlier._neighbors.approximate.clusters import ClusterSearch
from skoutlier._neighbors.approximate.nndescent import DescentSearch, descent_cost
from skoutlier._neighbors.approximate.projection import Projection
from skoutlier._neighbors.approximate.search import ApproximateSearch
from skoutlier._neighbors.brute.rerank import rerank_cost
from skoutlier._neighbors.brute.tiles import TileSearch, tile_cost
from skoutlier._neighbors.choice import SearchOptions, as_asked, exact_search
from skoutlier._neighbors.kdtree.distances import SQUARED
from skoutlier._neighbors.lists import Neighbors
from skoutlier._neighbors.search import Search, spread_sample

#: The share of the true neighbours to aim for, which leaves room above 95% for the
#: error of a sample; and the share that the projection alone must keep.
_RECALL, _PROJECTION_RECALL = 0.965, 0.98
_SAMPLE_SIZE = 256
#: With fewer rows, clustering them costs more than it saves.
_FEWEST_ROWS_TO_CLUSTER = 20_000
#: An inexact search must promise to take at most this share of the exact one's time.
_WORTHWHILE = 0.6


class Projected(NamedTuple):
    search: Search
    #: None if the search is not projected.
    n_components: int | None
    #: The true neighbours of a sample of the search's rows; None if the search is exact.
    truth: "Truth | None"


class Truth(NamedTuple):
    """Some rows, and the exact lists of their k nearest others."""

    sample: Array
    k: int
    lists: Neighbors

    @classmethod
    def of(cls, exact: Search, k: int, n_jobs: int | None) -> "Truth":
        sample = spread_sample(exact.rows.shape[0], _SAMPLE_SIZE)
        return cls(sample, k, exact.query(exact.rows[sample], sample, k, n_jobs))

    def recall(self, found: Neighbors) -> float:
        """The share of the true neighbours that other lists of the sample hold."""
        owners, kth = found.owners(), self.lists.distance_at(self.k - 1)
        is_true = found.distances <= kth[owners] * (1 + TIE)
        n_true = np.bincount(owners, is_true, len(self.sample))
        return float(np.minimum(n_true, self.k).mean() / self.k)


def projected_search(
    points: Rows,
    k: int,
    kind: str,
    n_components: int | None,
    n_candidates: int,
    options: SearchOptions,
) -> Projected:
    """Search in ``n_components`` columns, or if None in as few as keep the recall."""
    n_rows, n_columns = points.shape
    n_jobs, rng = options.n_jobs, check_random_state(options.random_state)
    exact = exact_search(points, SQUARED, k, options.algorithm, n_jobs)
    if n_rows <= k + 1:
        return Projected(exact, None, None)
    n_candidates = min(n_candidates, n_rows)
    if n_components is None:
        budget = _WORTHWHILE * exact.cost - rerank_cost(points, n_candidates)
        widths = list(_affordable(exact, n_candidates, budget))
    else:
        budget, widths = np.inf, [n_components] if n_components < n_columns else []
    if not widths and options.algorithm != "nndescent":
        return Projected(exact, None, None)

    truth = Truth.of(exact, k, n_jobs)
    sample, surplus = truth.sample, n_candidates / k
    kept = _PROJECTION_RECALL
    for width in widths:
        if kept < 0.9 and width & (width - 1):  # So far off, it takes twice the width.
            continue
        project = Projection(exact.rows, kind, width, rng)
        images = project(exact.rows, n_jobs)
        if n_components is None:
            trial = ApproximateSearch(
                exact, TileSearch(images, k), n_jobs, surplus, project
            )
            kept = truth.recall(trial.query(exact.rows[sample], sample, k, n_jobs))
            if kept < _PROJECTION_RECALL:
                continue
        pairs = sample[truth.lists.owners()], truth.lists.ids
        candidates = _candidate_search(
            images, pairs, _RECALL / kept, n_candidates, rng, options
        )
        if candidates.cost > budget:
            break
        if candidates.order is not None:
            truth = truth._replace(sample=candidates.order.argsort()[sample])
        search: Search = ApproximateSearch(exact, candidates, n_jobs, surplus, project)
        return Projected(search, project.n_components, truth)
    search = as_asked(exact, k, options)
    return Projected(search, None, None if search is exact else truth)


def _affordable(exact: Search, n_candidates: int, budget: float) -> Iterator[int]:
    """Yield growing widths while searching there, and the trials so far, may pay."""
    n_rows, n_columns = exact.rows.shape
    n_values = exact.rows.size / n_rows * (10 if sparse.issparse(exact.rows) else 1)
    seen = min(
        n_rows, 20 * n_rows**0.5 if n_rows >= _FEWEST_ROWS_TO_CLUSTER else n_rows
    )
    spent = 2 * exact.cost * _SAMPLE_SIZE / n_rows
    for width in (16, 32, 48, 64, 96, 128, 192, 256, 384, 512):
        # The projection and its axes, and the sample's search among the images.
        spent += n_values * (0.5 + 0.02 * width) * (1 + 2e4 / n_rows)
        spent += tile_cost(2 * _SAMPLE_SIZE, width, 0)
        if (
            2 * width > n_columns
            or spent + tile_cost(seen, width, n_candidates) > budget
        ):
            return
        yield width


def _candidate_search(
    images: Array,
    wanted: tuple[Array, Array],
    share: float,
    n_candidates: int,
    rng: np.random.RandomState,
    options: SearchOptions,
) -> Search:
    """Return the quickest search among images that joins a share of some pairs."""
    search = exact_search(
        images, SQUARED, n_candidates, options.algorithm, options.n_jobs
    )
    n_rows, width = images.shape
    descent = descent_cost(n_rows, width, n_candidates)
    if options.algorithm == "auto" and n_rows >= _FEWEST_ROWS_TO_CLUSTER:
        clusters = ClusterSearch(images, options.n_jobs)
        places = clusters.order.argsort()[wanted[1]]
        clusters.tune(images[wanted[0]], places, share, n_candidates)
        if clusters.cost < min(search.cost, descent):
            return clusters
    if options.algorithm == "nndescent" or (
        options.algorithm == "auto" and descent < _WORTHWHILE * search.cost
    ):
        return DescentSearch(search, n_candidates, rng)
    return search
