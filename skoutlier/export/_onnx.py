"""The converters that skl2onnx calls, and a short way to call it."""

from typing import Any

import numpy as np
import skl2onnx
from onnx import helper
from skl2onnx.common.data_types import (
    DoubleTensorType,
    FloatTensorType,
    Int64TensorType,
    guess_proto_type,
    guess_tensor_type,
)
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from skoutlier import IsolationForest, KNNDetector, LocalOutlierFactor
from skoutlier._core.adapters import unwrap
from skoutlier.export._forest import forest_scores
from skoutlier.export._graph import Graph
from skoutlier.export._neighbors import knn_scores, lof_scores

_FORMULAS: dict[type, Any] = {
    IsolationForest: forest_scores,
    KNNDetector: knn_scores,
    LocalOutlierFactor: lof_scores,
}
_INPUT_TYPES = {"float32": FloatTensorType, "float64": DoubleTensorType}
_LOWEST_OPSET = 13


def to_onnx(detector: Any, *, dtype: Any = np.float32, target_opset: int = 17) -> Any:
    """Convert a fitted detector to an ONNX model.

    The model's input is ``X``. As with scikit-learn's detectors under skl2onnx, its
    outputs are ``label`` (``predict``) and ``scores`` (``decision_function``), each
    with one column. A row that the detector would refuse, for an infinite or missing
    value, is an outlier with the score minus infinity.

    Parameters
    ----------
    detector : detector or Pipeline
        An :class:`~skoutlier.IsolationForest`, a :class:`~skoutlier.KNNDetector` or a
        :class:`~skoutlier.LocalOutlierFactor` with ``novelty=True``, alone or behind
        steps that skl2onnx can convert.
    dtype : {float32, float64}, default=float32
        The type of the input and of the scores. The detector computes in float64.
    target_opset : int, default=17
        The version of ONNX's operators, 13 at least.

    Returns
    -------
    model : onnx.ModelProto
        ``onnx.save`` writes it to a file. A model of neighbours holds the training rows.
    """
    check_is_fitted(detector)
    transformers, last = unwrap(detector)
    if (kind := type(last)) not in _FORMULAS:
        names = ", ".join(known.__name__ for known in _FORMULAS)
        raise TypeError(
            f"{kind.__name__} cannot be exported to ONNX; only {names} can."
        )
    if np.dtype(dtype).name not in _INPUT_TYPES:
        raise ValueError(f"dtype must be float32 or float64, got {dtype!r}.")
    if not transformers:  # Such as a FrozenEstimator, which skl2onnx does not know.
        detector = last
    rows = _INPUT_TYPES[np.dtype(dtype).name]([None, detector.n_features_in_])
    return skl2onnx.convert_sklearn(
        detector, initial_types=[("X", rows)], target_opset=target_opset
    )


def _declare_outputs(scope: Any, detector: Any, inputs: Any, **_: Any) -> Any:
    operator = scope.declare_local_operator(_alias(type(detector)), detector)
    operator.inputs = inputs
    operator.outputs.append(scope.declare_local_variable("label", Int64TensorType()))
    options = scope.get_options(detector, {"score_samples": False})
    for name in ["scores", "score_samples"] if options["score_samples"] else ["scores"]:
        kind = guess_tensor_type(inputs[0].type)
        operator.outputs.append(scope.declare_local_variable(name, kind))
    return operator.outputs


def _set_shapes(operator: Any) -> None:
    for output in operator.outputs:
        output.type.shape = [operator.inputs[0].get_first_dimension(), 1]


def _convert(scope: Any, operator: Any, container: Any) -> None:
    if container.target_opset < _LOWEST_OPSET:
        raise ValueError(
            f"skoutlier's detectors need ONNX opset {_LOWEST_OPSET} or later."
        )
    detector, rows = operator.raw_operator, operator.inputs[0]
    g = Graph(scope.get_unique_variable_name, isinstance(rows.type, FloatTensorType))
    X = g.double(rows.full_name)
    scores = g.Neg(_FORMULAS[type(detector)](g, X, detector))
    # A graph cannot refuse a row as the library does, so it gives the worst score.
    is_refused = g.IsInf(X)
    if not get_tags(detector).input_tags.allow_nan:
        is_refused = g.Or(is_refused, g.is_nan(X))
    scores = g.Where(g.Greater(g.total(g.double(is_refused)), 0.0), -np.inf, scores)
    margins = g.Sub(scores, float(detector.offset_))
    results = g.Where(g.GreaterOrEqual(margins, 0.0), 1, -1), margins, scores
    for result, output in zip(results, operator.outputs, strict=False):
        kind = guess_proto_type(output.type)
        g.nodes.append(helper.make_node("Cast", [result], [output.full_name], to=kind))
    for node in g.nodes:
        container.add_node(
            node.op_type,
            list(node.input),
            list(node.output),
            op_version=container.target_opset,
            name=scope.get_unique_operator_name(node.op_type),
            **{a.name: helper.get_attribute_value(a) for a in node.attribute},
        )


def _alias(kind: type) -> str:
    return f"Skoutlier{kind.__name__}"


for _kind in _FORMULAS:
    skl2onnx.update_registered_converter(
        _kind,
        _alias(_kind),
        _set_shapes,
        _convert,
        parser=_declare_outputs,
        options={"score_samples": [False, True]},
    )
