"""Writing ONNX nodes as expressions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class Graph:
    """Collects nodes. ``graph.Add(x, 1.0)`` adds one, and returns its output's name.

    An input that is not a name becomes a constant.
    """

    def __init__(self, new_name: Callable[[str], str], has_float32_input: bool) -> None:
        self.has_float32_input = has_float32_input
        self.nodes: list[Any] = []
        self._new_name = new_name

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        def add(*inputs: Any, n_outputs: int = 1, **attributes: Any) -> Any:
            names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
            outputs = [self._new_name(operator) for _ in range(n_outputs)]
            node = helper.make_node(operator, names, outputs, outputs[0], **attributes)
            self.nodes.append(node)
            return outputs[0] if n_outputs == 1 else outputs

        return add

    def constant(self, value: Any) -> str:
        return self.Constant(value=numpy_helper.from_array(np.asarray(value)))

    def double(self, x: str) -> str:
        return self.Cast(x, to=TensorProto.DOUBLE)

    def total(self, x: str) -> str:
        """Sum over the last axis, which stays with a length of 1."""
        return self.ReduceSum(x, [-1])

    def greatest(self, x: str) -> str:
        """Take the maximum over the last axis, which stays with a length of 1."""
        return self.TopK(x, [1], n_outputs=2)[0]

    def is_nan(self, x: str) -> str:
        """Older runtimes have IsNaN for float32 only."""
        return self.IsNaN(self.Cast(x, to=TensorProto.FLOAT))

    def map_rows(self, X: str, score: Callable[["Graph", str], str]) -> str:
        """Score one row at a time, so that memory does not grow with the batch."""
        # Scan needs a row, so an empty batch gets one whose score is dropped.
        shape = self.Shape(X)
        n_rows = self.Gather(shape, [0])
        is_empty = self.Max(self.Sub([1], n_rows), [0])
        filler_shape = self.Concat(is_empty, self.Gather(shape, [1]), axis=0)
        X = self.Concat(X, self.Expand(0.0, filler_shape), axis=0)

        body, row = Graph(self._new_name, self.has_float32_input), self._new_name("row")
        output = score(body, row)
        inputs, outputs = (
            [helper.make_tensor_value_info(name, TensorProto.DOUBLE, [None])]
            for name in (row, output)
        )
        scores = self.Scan(
            X,
            body=helper.make_graph(body.nodes, row, inputs, outputs),
            num_scan_inputs=1,
        )
        return self.Slice(scores, [0], n_rows, [0])
