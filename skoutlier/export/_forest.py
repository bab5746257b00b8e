"""The isolation forest's score as an ONNX graph."""

from typing import Any

import numpy as np
from onnx import TensorProto

from skoutlier._detectors.iforest.far_values import MOST_RATIO
from skoutlier._detectors.iforest.trees import depth_limit, mean_path_lengths
from skoutlier.export._graph import Graph


def forest_scores(g: Graph, X: str, forest: Any) -> str:
    """Walk all trees side by side. ONNX's own tree operator would round the scores."""
    trees = forest._definition()
    column = g.constant(trees["column"].astype(np.int64))
    left = g.constant(trees["left"].astype(np.int64))
    split = g.constant(trees["split"])
    missing_right = g.constant(trees["missing_right"])

    n_rows = g.Gather(g.Shape(X), [0])
    nodes = g.Expand(trees["roots"].astype(np.int64), g.Concat(n_rows, [1], axis=0))
    for _ in range(depth_limit(trees["sample_size"])):
        values = g.GatherElements(X, g.Gather(column, nodes), axis=1)
        goes_right = g.Or(
            g.Greater(values, g.Gather(split, nodes)),
            g.And(g.is_nan(values), g.Gather(missing_right, nodes)),
        )
        nodes = g.Add(g.Gather(left, nodes), g.Cast(goes_right, to=TensorProto.INT64))
    usual = len(trees["roots"]) * mean_path_lengths(trees["sample_size"])[-1]
    lengths = g.total(g.Gather(trees["length"], nodes))
    scores = g.Pow(2.0, g.Div(lengths, -usual) if usual else g.Sub(lengths, 1.0))

    # The guard for far values, as in ColumnLimits.raise_scores.
    ratios = g.Div(g.Abs(g.Sub(X, trees["median"])), trees["limit"])
    ratio = g.Min(g.greatest(g.Where(g.is_nan(ratios), 0.0, ratios)), MOST_RATIO)
    raised = g.Sub(1.0, g.Div(g.Sub(1.0, scores), g.Mul(ratio, ratio)))
    return g.Where(g.Greater(ratio, 1.0), raised, scores)
