"""Programs as ONNX models. Each module of translations registers its own."""

from dist_engine.program.onnx import elementwise, images, indexing, layers, reductions, shapes  # noqa: F401
from dist_engine.program.onnx.model import export_onnx

__all__ = ["export_onnx"]
