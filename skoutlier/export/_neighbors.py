"""The scores of kNN and LOF as ONNX graphs, with the library's rules for ties."""

from typing import Any

import numpy as np
from onnx import TensorProto
from scipy import sparse

from skoutlier._core.types import TIE, Array
from skoutlier._detectors.k_distances import BLATANT
from skoutlier._neighbors import MOST_TIES
from skoutlier.export._graph import Graph

_POWERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "l1": 1, "cityblock": 1}


def knn_scores(graph: Graph, X: str, detector: Any) -> str:
    """A row that equals a training row gets that row's score, as in the library."""
    index, k = detector._index, detector.n_neighbors_

    def score(g: Graph, row: str) -> str:
        distances, ids = _nearest(g, row, detector, k)
        counts = g.Gather(index.counts.astype(float), ids)
        n_missing = g.Max(g.Sub(float(k), g.CumSum(counts, 0, exclusive=1)), 0.0)
        n_taken = g.Min(counts, n_missing)
        if detector._fitted_params.method == "mean":
            new = g.Div(g.total(g.Mul(n_taken, distances)), float(k))
        else:
            new = g.greatest(g.Mul(g.Min(n_taken, 1.0), distances))
        first, distance = g.Gather(ids, [0]), g.Gather(distances, [0])
        is_known = g.Or(g.Less(distance, g.Mul(new, TIE)), _is_zero(g, distance))
        known = g.Gather(detector.outlier_scores_[index.positions], first)
        return g.Where(is_known, known, new)

    return graph.map_rows(X, score)


def lof_scores(graph: Graph, X: str, detector: Any) -> str:
    """Follow ``new_factors``, with masks in place of its loops."""
    if not detector.novelty:
        raise ValueError("LocalOutlierFactor scores new rows only with novelty=True.")
    model, n_unique = detector._densities, len(detector._index)
    k, places = float(model.k), np.arange(min(MOST_TIES * model.k, n_unique))

    def score(g: Graph, row: str) -> str:
        distances, ids = _nearest(g, row, detector, len(places))
        counts, weights, k_distances, theirs = (
            g.Gather(values.astype(float), ids)
            for values in (
                model.counts,
                model.weights,
                model.k_distances,
                model.reachabilities,
            )
        )
        # The neighbourhood grows until it has k rows, and a weight of k.
        n_nearer = g.CumSum(counts, 0, exclusive=1)
        lacks_rows = g.Less(n_nearer, k)
        lacks_weight = g.Or(
            g.Less(g.CumSum(weights, 0, exclusive=1), k), 2 * places < k
        )
        is_needed = g.Or(lacks_rows, g.And(lacks_weight, places < (n_unique - 1) // 2))
        # Among duplicates it does not grow across a blatant gap to the last k rows.
        previous = g.Gather(distances, np.maximum(places - 1, 0))
        is_last = g.Greater(n_nearer, max(k, model.n_rows - 1 - k) - 1)
        is_gap = g.And(is_last, g.Greater(distances, g.Mul(previous, float(BLATANT))))
        is_needed = g.And(is_needed, _is_zero(g, g.CumSum(g.double(is_gap), 0)))
        k_distance = g.greatest(g.Mul(g.double(is_needed), distances))
        # onnxruntime would drop a product with 1 + TIE, which is 1 in float32.
        is_beyond = g.Greater(g.Sub(distances, k_distance), g.Mul(k_distance, TIE))
        weights = g.Where(is_beyond, 0.0, weights)
        shares = g.Div(weights, g.total(weights))

        # The factor is the mean ratio of the row's reachability to its neighbours'.
        reachability = g.total(g.Mul(shares, g.Max(k_distances, distances)))
        theirs = g.Where(_is_zero(g, theirs), g.Div(distances, 2.0), theirs)
        ratios = g.Where(_is_zero(g, theirs), 1.0, g.Div(reachability, theirs))
        is_dense = g.And(_is_zero(g, distances), g.Greater(counts, k))
        return g.Where(g.Gather(is_dense, [0]), 1.0, g.total(g.Mul(shares, ratios)))

    return graph.map_rows(X, score)


def _nearest(g: Graph, row: str, detector: Any, count: int) -> list[str]:
    """Return the distances to the nearest unique training rows, and their ids."""
    rows = detector._index.rows
    rows = (rows.toarray() if sparse.issparse(rows) else rows).astype(np.float64)
    metric, params = detector.effective_metric_, detector.effective_metric_params_
    distances = g.Reshape(_distances(g, row, rows, metric, params), [-1])
    if detector._radii is not None and g.has_float32_input:
        distances = g.Where(g.Greater(distances, detector._radii), distances, 0.0)
    return g.TopK(distances, [min(count, len(rows))], largest=0, n_outputs=2)


def _distances(g: Graph, row: str, rows: Array, metric: Any, params: dict) -> str:
    if metric == "cosine":
        offsets = g.Sub(_unit_rows(g, g.constant(rows)), _unit_rows(g, row))
        return g.Div(g.total(g.Mul(offsets, offsets)), 2.0)
    if metric in ("chebyshev", "infinity"):
        return g.greatest(g.Abs(g.Sub(rows, row)))
    power = params["p"] if metric == "minkowski" else _POWERS.get(metric)
    if power is None or params.get("w") is not None:
        raise ValueError(
            f"metric={metric!r} cannot be exported to ONNX; only Euclidean, cosine, "
            "Manhattan, Chebyshev and unweighted Minkowski distances can."
        )
    terms = g.Pow(g.Abs(g.Sub(rows, row)), float(power))
    return g.Pow(g.total(terms), 1 / power)


def _unit_rows(g: Graph, rows: str) -> str:
    """A row of zeros points along one more column, at a distance of 1 from all others."""
    lengths = g.Sqrt(g.total(g.Mul(rows, rows)))
    is_zero = g.double(_is_zero(g, lengths))
    return g.Concat(g.Div(rows, g.Add(lengths, is_zero)), is_zero, axis=-1)


def _is_zero(g: Graph, x: str) -> str:
    return g.Not(g.Cast(x, to=TensorProto.BOOL))
