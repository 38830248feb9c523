"""The tracer runs operators on variables and links the backward graph."""

import contextvars
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy import asarray

from dist_engine.imperative.core import errors
from dist_engine.imperative.core.graph import Edge, GradOpNode, OpBase
from dist_engine.imperative.core.kernel_op import HolomorphicOp, KernelOp
from dist_engine.imperative.core.variable import VarBase
from dist_engine_ops.core import gpu, timeline
from dist_engine_ops.core.complex_support import HOLOMORPHIC, TAKES_COMPLEX
from dist_engine_ops.core.precision import precision
from dist_engine_ops.core.registry import Operator

Recorder = Callable[[Operator, Sequence[Any], Sequence[VarBase], Mapping[str, Any]], None]
RESHAPES = "reshape", "flatten"

# NumPy keeps its error modes in a context variable. Entering a copy of this context costs a tenth of `np.errstate`.
QUIET = contextvars.Context()
QUIET.run(np.seterr, all="ignore")


class Tracer(threading.local):
    """Its modes are per thread."""

    grad_enabled = True
    detect_anomaly = False
    may_round = True  # Whether `bfloat16` can be turned on.
    recorder: Recorder | None = None
    # Each is told of a write before it happens: the tensor, the index and the value.
    write_listeners: tuple[Callable[[VarBase, Any, Any], None], ...] = ()
    # Each is told when the engine's own code acts on a tensor's values outside an operator: the tensor and the reader.
    read_listeners: tuple[Callable[[VarBase, str], None], ...] = ()

    @property
    def bfloat16(self) -> bool:
        """The kernels read this mode, so it is kept with them."""
        return precision.bfloat16

    @bfloat16.setter
    def bfloat16(self, value: bool) -> None:
        precision.bfloat16 = value and self.may_round

    def trace(self, op: Operator, inputs: tuple[Any, ...], attributes: Mapping[str, Any]) -> tuple[VarBase, ...]:
        """Small models spend most of their time here and in the engine, so both use plain loops and few calls."""
        inputs += op.signature.input_defaults[len(inputs) :]
        arrays = []
        record_type = KernelOp
        for value in inputs:
            if isinstance(value, VarBase) and (value := value.array).dtype.kind == "c":
                record_type = complex_record_type(op, inputs)
            arrays.append(value)
        if gpu.cupy is not None and gpu.GpuArray in map(type, arrays):
            outputs = self._run_on_gpu(op, inputs, arrays, attributes)
        elif len(results := self._run(op, arrays, attributes)) == 1:
            outputs = (VarBase(asarray(results[0])),)
        else:
            outputs = tuple([VarBase(asarray(result)) for result in results])
        if op.view:
            self._mark_views(op, inputs[0], outputs)
        if self.grad_enabled and op.differentiable and outputs[0].array.dtype.kind in "fc":
            edges = []
            needs: tuple[bool, ...] = ()
            for value in inputs:
                edges.append(edge := value.edge() if isinstance(value, VarBase) else None)
                needs += (edge is not None,)
            if True in needs:
                record = record_type(op, inputs, arrays, edges, outputs, attributes, needs)
                self._link(record, edges, needs, outputs[op.with_gradient])
        if self.recorder is not None:
            self.recorder(op, inputs, outputs, attributes)
        return outputs

    def py_trace(self, op: OpBase, inputs: Sequence[Any], outputs: Sequence[VarBase]) -> None:
        """Link outputs that user code has computed to `op`, which holds that code's backward.

        An input is a variable, or the edge that a variable had when the code used it.
        """
        edges = [value if isinstance(value, Edge) else value.edge() for value in inputs]
        if self.grad_enabled and any(edges):
            self._link(op, edges, tuple(edge is not None for edge in edges), outputs)

    def _run(self, op: Operator, arrays: Sequence[Any], attributes: Mapping[str, Any]) -> tuple[Any, ...]:
        try:
            if timeline.current is None:
                results = QUIET.copy().run(op.run, arrays, attributes)
            else:
                results = timeline.timed(timeline.FORWARD, op.name, QUIET.copy().run, op.run, arrays, attributes)
        except errors.MISUSE as error:
            raise errors.explained(error, op.name, arrays) from error
        if self.detect_anomaly and errors.has_nan(results[:1]) and not errors.has_nan(arrays):
            raise RuntimeError(f"{errors.describe_call(op.name, arrays)} at {errors.user_line()} made a NaN")
        return results

    def _run_on_gpu(
        self, op: Operator, inputs: Sequence[Any], arrays: Sequence[Any], attributes: Mapping[str, Any]
    ) -> tuple[VarBase, ...]:
        """Inputs that need no gradient are copied from the host. Any other there is a layer that was not moved."""
        if precision.bfloat16:
            raise errors.explained(
                ValueError("bfloat16 products are for the CPU; leave auto_cast off"), op.name, arrays
            )
        for position, value in enumerate(inputs):
            if isinstance(value, VarBase) and isinstance(value.array, np.ndarray) and not value.stop_gradient:
                cause = ValueError(f"input {position} is on Place(cpu) and another on Place(gpu:0); move one with to()")
                raise errors.explained(cause, op.name, arrays)
        copies = [gpu.to_gpu(array) if isinstance(array, np.ndarray) else array for array in arrays]
        return tuple(VarBase(gpu.to_gpu(result)) for result in self._run(op, copies, attributes))

    def _link(
        self, op: OpBase, edges: Sequence[Edge | None], needs: tuple[bool, ...], outputs: Sequence[VarBase]
    ) -> None:
        if self.detect_anomaly:
            op.line = errors.user_line()
        node = GradOpNode(op, edges, needs)
        for output in outputs:
            if (dtype := output.array.dtype).kind in "fc":
                output.attach(node, len(node.outputs))
            node.outputs.append((output.array.shape, dtype))

    def _mark_views(self, op: Operator, source: Any, outputs: Sequence[VarBase]) -> None:
        for output in outputs if isinstance(source, VarBase) else ():
            if np.may_share_memory(output.array, source.array):
                output.version = source.version
                output.version.add_alias(output, source)
                if self.grad_enabled:
                    output.base = source if source.base is None else source.base
                    output.base_node = output.base.node
            elif op.name in RESHAPES and output.array.size:
                output.version.copied_from = weakref.ref(source if source.base is None else source.base)


tracer = Tracer()


def complex_record_type(op: Operator, inputs: Sequence[Any]) -> type[KernelOp]:
    """What records a call that has a complex input, if the operator takes one."""
    if op.name not in TAKES_COMPLEX:
        cause = TypeError("it takes no complex tensor. Give it real(), imag(), abs() or as_real().")
        raise errors.explained(cause, op.name, [getattr(value, "array", value) for value in inputs])
    return HolomorphicOp if op.name in HOLOMORPHIC else KernelOp


def edges_of(inputs: Sequence[Any]) -> list[Edge | None]:
    return [value.edge() if isinstance(value, VarBase) else None for value in inputs]


@contextmanager
def tracer_mode(name: str, value: Any) -> Iterator[None]:
    """Set one of the tracer's modes for a block or, as a decorator, for a function."""
    previous = getattr(tracer, name)
    setattr(tracer, name, value)
    try:
        yield
    finally:
        setattr(tracer, name, previous)


@contextmanager
def full_precision() -> Iterator[None]:
    """For calls that are compared more finely than bfloat16 rounds. It holds against the function's own `auto_cast`."""
    with tracer_mode("bfloat16", False), tracer_mode("may_round", False):
        yield
