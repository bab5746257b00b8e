"""The projected search: how wide to project and where to look, by measured recall."""

from bisect import bisect_left
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skoutlier._core.types import Array, Rows
from skoutlier._neighbors.approximate.clusters import ClusterSearch
from skoutlier._neighbors.approximate.nndescent import DescentSearch
from skoutlier._neighbors.approximate.projection import Projection, effective_rank
from skoutlier._neighbors.approximate.quantized import Clusters, Quantizer
from skoutlier._neighbors.approximate.search import ApproximateSearch, ExactNeighbors
from skoutlier._neighbors.brute.rerank import rerank_cost
from skoutlier._neighbors.brute.tiles import tile_cost
from skoutlier._neighbors.exact import exact_search
from skoutlier._neighbors.lists import in_chunks
from skoutlier._neighbors.metric import EUCLIDEAN
from skoutlier._neighbors.search import Search

#: The share of the true neighbours to aim for, which leaves room above 95% for the
#: error of a sample; and the share that the projection alone must keep.
_RECALL, _PROJECTION_RECALL = 0.96, 0.985
#: The widths to try. The rows are projected once for each group, to its widest.
_WIDTHS = (16, 32, 48, 64, 80, 96, 128), (192, 256, 384, 512)
#: With fewer rows, clustering them costs more than it saves.
_FEWEST_ROWS_TO_CLUSTER = 20_000
#: An approximate search may cost at most this share of the exact one.
_WORTHWHILE = 0.6


class ProjectionOptions(NamedTuple):
    kind: str
    #: None for as few columns as keep the recall.
    n_components: int | None
    n_candidates: int


def projected_search(
    exact: Search,
    k: int,
    options: ProjectionOptions,
    algorithm: str,
    seed: int,
    n_jobs: int | None,
) -> Search | None:
    """Return a search in a projection of an exact one's rows, or None if none pays."""
    rows, (n_rows, n_columns) = exact.rows, exact.rows.shape
    kind, n_components, n_candidates = options
    n_candidates, is_automatic = min(n_candidates, n_rows), n_components is None
    if n_components is None:
        budget = _WORTHWHILE * exact.cost - rerank_cost(rows, n_candidates)
        groups = _widths_to_try(rows, n_candidates, budget)
    else:
        budget, groups = np.inf, [[n_components]] if n_components < n_columns else []
    if n_rows <= k + 1 or not groups:
        return None

    known = ExactNeighbors.of(rows, k, n_jobs)
    for widths in groups:
        projection = Projection(rows, kind, widths[-1], seed)
        images = projection(rows, n_jobs)
        width, recall = widths[-1], 1.0
        if is_automatic:
            width, recall = _narrowest(images, widths, known, n_candidates, n_jobs)
        if recall >= _PROJECTION_RECALL:
            break
    else:
        return None

    projection.narrow(width)
    images = np.ascontiguousarray(images[:, :width])
    may_cluster = algorithm == "auto" and n_rows >= _FEWEST_ROWS_TO_CLUSTER
    if may_cluster and _survives_rounding(images, known):
        candidates: Search = ClusterSearch(
            images, n_candidates, known, _RECALL / recall, n_jobs
        )
    else:
        candidates = exact_search(images, EUCLIDEAN, n_candidates, algorithm, n_jobs)
    if algorithm == "nndescent":
        candidates = DescentSearch(candidates, seed)
    if candidates.cost > budget:
        return None
    surplus = n_candidates / k
    return ApproximateSearch(
        exact, candidates, known, projection, surplus, is_automatic
    )


def _widths_to_try(rows: Rows, n_candidates: int, budget: float) -> list[list[int]]:
    """Return the groups of widths that may cost less than the budget, and suffice."""
    groups = [
        [width for width in group if _least_cost(rows, width, n_candidates) < budget]
        for group in _WIDTHS
    ]
    rank = effective_rank(rows) if groups[0] else np.inf
    return [widths for widths in groups if widths and widths[-1] >= rank]


def _least_cost(rows: Rows, width: int, n_candidates: int) -> float:
    """The steps for each row to project to a width, try it, and search there at best."""
    n_rows, n_columns = rows.shape
    if 2 * width > n_columns:
        return np.inf
    n_values = rows.size / n_rows * (10 if sparse.issparse(rows) else 1)
    n_seen = n_rows if n_rows < _FEWEST_ROWS_TO_CLUSTER else 20 * n_rows**0.5
    projecting = n_values * (3 + width / 8) * (1 + 5000 / n_rows)
    trying = tile_cost(512, int(n_values) + 3 * width, 0)
    return projecting + trying + tile_cost(n_seen, width, n_candidates)


def _survives_rounding(images: Array, known: ExactNeighbors) -> bool:
    """Whether most neighbours stay many steps apart, unlike in tight, far groups."""
    owners, ids = known.sample[known.lists.owners()], known.lists.ids
    quantizer = Quantizer.around(images)
    offsets = quantizer(images[owners], 1) - quantizer(images[ids], 1)
    return bool(np.median(np.linalg.norm(offsets, axis=1)) > 4 * images.shape[1] ** 0.5)


def _narrowest(
    images: Array,
    widths: list[int],
    known: ExactNeighbors,
    n_candidates: int,
    n_jobs: int | None,
) -> tuple[int, float]:
    """Return the least width that keeps the recall, else the last; and its recall."""
    rounded, own = Quantizer.around(images)(images, n_jobs), known.sample

    @cache
    def recall_at(width: int) -> float:
        rows = np.ascontiguousarray(rounded[:, :width])
        queries, others = rows[own], Clusters.of(rows).others
        return known.recall(
            in_chunks(
                lambda a, b: others(queries[a:b], own[a:b], n_candidates),
                len(own),
                64,
                n_jobs,
            )
        )

    width = widths[bisect_left(widths[:-1], _PROJECTION_RECALL, key=recall_at)]
    return width, recall_at(width)
