"""Export detectors to ONNX. Importing this also teaches skl2onnx to convert them."""

try:
    from skoutlier.export._onnx import to_onnx
except ModuleNotFoundError as error:
    raise ImportError(
        f"Exporting to ONNX needs {error.name}: install skoutlier[onnx]."
    ) from error

__all__ = ["to_onnx"]
