"""The tracer runs operators on variables and links the backward graph."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from dist_engine.imperative import errors, kernel_op, varbase
from dist_engine.imperative.graph import Edge, GradOpNode, OpBase
from dist_engine_ops.registry import Operator

Recorder = Callable[[Operator, Sequence[Any], Sequence["varbase.VarBase"], Mapping[str, Any]], None]


class Tracer(threading.local):
    """Its modes are per thread."""

    grad_enabled = True
    detect_anomaly = False
    recorder: Recorder | None = None
    # Each is told of a write before it happens: the tensor, the index and the value.
    write_listeners: tuple[Callable[["varbase.VarBase", Any, Any], None], ...] = ()

    def trace(
        self, op: Operator, inputs: Sequence[Any], attributes: Mapping[str, Any]
    ) -> tuple["varbase.VarBase", ...]:
        inputs = (*inputs, *op.signature.input_defaults[len(inputs) :])
        arrays = [value.array if isinstance(value, varbase.VarBase) else value for value in inputs]
        outputs = tuple([varbase.VarBase(np.asarray(result)) for result in self._run(op, arrays, attributes)])
        if op.view:
            self._mark_views(inputs[0], outputs)
        if self.grad_enabled and op.differentiable and outputs[0].array.dtype.kind == "f":
            edges = edges_of(inputs)
            if any(edges):
                needs = tuple([edge is not None for edge in edges])
                record = kernel_op.KernelOp(op, inputs, outputs, attributes, needs)
                self._link(record, edges, outputs if op.many_outputs else outputs[:1])
        if self.recorder is not None:
            self.recorder(op, inputs, outputs, attributes)
        return outputs

    def py_trace(self, op: OpBase, inputs: Sequence[Any], outputs: Sequence["varbase.VarBase"]) -> None:
        """Link outputs that user code has computed to `op`, which holds that code's backward.

        An input is a variable, or the edge that a variable had when the code used it.
        """
        edges = [value if isinstance(value, Edge) else value.edge() for value in inputs]
        if self.grad_enabled and any(edges):
            self._link(op, edges, outputs)

    def _run(self, op: Operator, arrays: Sequence[Any], attributes: Mapping[str, Any]) -> tuple[Any, ...]:
        try:
            with np.errstate(all="ignore"):
                results = op.run(arrays, attributes)
        except errors.MISUSE as error:
            raise errors.explained(error, op.name, arrays) from error
        if self.detect_anomaly and errors.has_nan(results[:1]) and not errors.has_nan(arrays):
            raise RuntimeError(f"{errors.describe_call(op.name, arrays)} at {errors.user_line()} made a NaN")
        return results

    def _link(self, op: OpBase, edges: Sequence[Edge | None], outputs: Sequence["varbase.VarBase"]) -> None:
        if self.detect_anomaly:
            op.line = errors.user_line()
        node = GradOpNode(op, edges, [(output.array.shape, output.array.dtype) for output in outputs])
        for position, output in enumerate(outputs):
            if output.array.dtype.kind == "f":
                output.attach(node, position)

    def _mark_views(self, source: Any, outputs: Sequence["varbase.VarBase"]) -> None:
        for output in outputs:
            if isinstance(source, varbase.VarBase) and np.may_share_memory(output.array, source.array):
                output.version = source.version
                if self.grad_enabled:
                    output.base = source if source.base is None else source.base
                    output.base_node = output.base.node


tracer = Tracer()


def edges_of(inputs: Sequence[Any]) -> list[Edge | None]:
    return [value.edge() if isinstance(value, varbase.VarBase) else None for value in inputs]


@contextmanager
def tracer_mode(name: str, value: Any) -> Iterator[None]:
    """Set one of the tracer's modes for a block or, as a decorator, for a function."""
    previous = getattr(tracer, name)
    setattr(tracer, name, value)
    try:
        yield
    finally:
        setattr(tracer, name, previous)
