"""The tracer's callback that writes down one forward pass, at one size.

A write to a tensor becomes a new variable for the memory's owner, and its views are taken again when next used.
"""

import itertools
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.graph import Version
from dist_engine.imperative.core.tracer import tracer, tracer_mode
from dist_engine.imperative.varbase import VarBase
from dist_engine.program.descriptions import OpDesc, VarDesc
from dist_engine.program.formulas import tuple_like
from dist_engine.program.watching import Watched, Watcher, refusal, refuse_reading, true_condition
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.registry import Operator
from dist_engine_ops.nn.dropout import draws_a_mask

MEASURING = ("shape_of", "count_elements")  # Python code may read their results, as it may a tensor's `shape`.
COMPARISONS = {"equal": "==", "not_equal": "!=", "less_than": "<", "less_equal": "<="}


class RecordedOp(NamedTuple):
    op: OpDesc
    tasks: tuple[int, ...]  # The `go` calls that it is inside, outermost first.
    line: str


class CapturedTensor(NamedTuple):
    """A tensor that no recorded op has made."""

    tensor: VarBase
    line: str


@dataclass
class Binding:
    """What the program knows of one array: the variable that holds its present values, and how it views another."""

    name: str
    parent: "Binding | None" = None
    view: OpDesc | None = None
    position: int = 0


def plain(value: Any) -> Any:
    """An attribute in Python's own types."""
    if isinstance(value, list | tuple):
        items = [plain(item) for item in value]
        return tuple_like(value, items) if isinstance(value, tuple) else tuple(items)
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, bool | str | float):
        return value
    if not isinstance(value, int):
        raise refusal(
            f"an operator at {user_line()} has an attribute of type {type(value).__name__}, and a program holds only "
            "numbers, text, None and tuples of them. Pass a tensor as an input."
        )
    return int(value)


class Recorder(Watcher):
    def __init__(self, state_names: Mapping[int, str]) -> None:
        super().__init__()
        self.steps: list[RecordedOp] = []
        self.vars: dict[str, VarDesc] = {}
        self.constants: dict[str, CapturedTensor] = {}
        self.measured: set[str] = set()
        self.written: dict[Version, str] = {}
        self._state_names = state_names  # By the id of the array.
        self._bindings: dict[int, tuple[weakref.ref[Array], Binding]] = {}
        self._watched: list[weakref.ref[VarBase]] = []
        self._from_inputs: set[str] = set()
        self._from_sizes: set[str] = set()
        self._tasks: tuple[int, ...] = ()
        self._numbers = itertools.count()

    @contextmanager
    def recording(self, inputs: Mapping[str, VarBase]) -> Iterator[None]:
        for name, variable in inputs.items():
            self.vars[name] = VarDesc(name, variable.dtype.name, variable.array.shape)
            self._bind(variable.array, Binding(name))
            self._from_inputs.add(name)
            self.dependent.add(variable.version)
            self.watch(variable)
        on_write = tracer_mode("write_listeners", (*tracer.write_listeners, self.note_write))
        on_read = tracer_mode("read_listeners", (*tracer.read_listeners, refuse_reading))
        try:
            with tracer_mode("recorder", self), on_write, on_read:
                yield
        finally:
            for reference in self._watched:
                if (watched := reference()) is not None:
                    watched.__class__ = VarBase

    @contextmanager
    def task(self) -> Iterator[None]:
        outer = self._tasks
        self._tasks = (*self._tasks, next(self._numbers))
        try:
            yield
        finally:
            self._tasks = outer

    def watch(self, variable: Any) -> None:
        if type(variable) is VarBase:
            variable.__class__ = Watched
            self._watched.append(weakref.ref(variable))

    def note_measured(self, variable: VarBase) -> None:
        self.measured.add(self._binding_of(variable).name)

    def __call__(
        self, op: Operator, inputs: Sequence[Any], outputs: Sequence[VarBase], attributes: Mapping[str, Any]
    ) -> None:
        if outputs[0].place.is_gpu_place():
            raise refusal(
                f"{op.name} at {user_line()} runs on the GPU. Move the model and its inputs to the CPU first."
            )
        if draws_a_mask(op, attributes):
            raise refusal(f"dropout at {user_line()} is in training mode. Call eval() on the model first.")
        operands = [self.name_of(x) if isinstance(x, VarBase | np.ndarray) else plain(x) for x in inputs]
        if any(isinstance(value, str) for value in inputs):
            raise refusal(f"{op.name} at {user_line()} takes text as an input. Make it a keyword-only attribute.")
        results = [(output.dtype.name, output.array.shape) for output in outputs]
        described = self._emit(op.name, operands, results, **{key: plain(value) for key, value in attributes.items()})
        for position, (name, output) in enumerate(zip(described.outputs, outputs, strict=True)):
            is_view = op.view and output.version is getattr(inputs[0], "version", None)
            binding = Binding(name, self._binding_of(inputs[0]), described, position) if is_view else Binding(name)
            self._bind(output.array, binding)
            if name in self._from_inputs:
                self.dependent.add(output.version)
            elif name in self._from_sizes and op.name in COMPARISONS and output.array.size == 1:
                left, right = (np.asarray(getattr(x, "array", x)).item() for x in inputs)
                self.compared[output.version] = true_condition(left, COMPARISONS[op.name], right)
        for variable in (*inputs, *outputs):
            self.watch(variable)

    def note_write(self, target: VarBase, index: Any, values: Any) -> None:
        if index is not Ellipsis or np.shape(values) != target.array.shape:
            raise refusal(f"the in-place write at {user_line()} bypasses the operators")
        name = self.name_of(values)
        value = self._binding_of(target)
        if name in self._from_inputs:
            self.dependent.add(target.version)
        self.watch(target)
        self.written[target.version] = user_line()
        if self.vars[name].dtype != (dtype := target.dtype.name):
            name = self._emit("cast", [name], [(dtype, target.array.shape)], dtype=dtype).outputs[0]
        owner = value
        while owner.parent is not None:
            owner = owner.parent
        owner.name = name if owner is value else self._scatter(owner, value, name)

    def name_of(self, tensor: Array) -> str:
        return self._current_name(self._binding_of(tensor))

    def _current_name(self, value: Binding) -> str:
        if value.parent is not None and value.view is not None:
            source = self._current_name(value.parent)
            if source != value.view.inputs[0]:
                value.view = self._view_again(value.view, source)
                value.name = value.view.outputs[value.position]
        return value.name

    def _view_again(self, view: OpDesc, source: str) -> OpDesc:
        results = [(self.vars[source].dtype, self.vars[name].shape) for name in view.outputs]
        return self._emit(view.type, [source, *view.inputs[1:]], results, **view.attributes)

    def _scatter(self, owner: Binding, view: Binding, values: str) -> str:
        """The owner with `values` at the view's elements. The same views of their numbers tell which those are."""
        whole = self.vars[owner.name]
        shape: Any = whole.shape

        def positions(value: Binding) -> str:
            if value.parent is None or value.view is None:
                ramp = self._emit("ramp", [], [("int64", shape)], shape=shape, start=0, step=1, dtype="int64")
                return ramp.outputs[0]
            return self._view_again(value.view, positions(value.parent)).outputs[value.position]

        row = [(whole.dtype, (int(np.prod(shape)),))]
        (flat,) = self._emit("reshape", [owner.name], row, shape=(-1,)).outputs
        (flat,) = self._emit("set_item", [flat, values, positions(view)], row, pattern=("array",)).outputs
        return self._emit("reshape", [flat], [(whole.dtype, shape)], shape=shape).outputs[0]

    def _emit(self, kind: str, inputs: Sequence[Any], results: Sequence[Any], /, **attributes: Any) -> OpDesc:
        variables = [VarDesc(f"{kind}_{next(self._numbers)}", dtype, shape) for dtype, shape in results]
        self.vars.update((variable.name, variable) for variable in variables)
        op = OpDesc(kind, tuple(inputs), tuple(variable.name for variable in variables), attributes)
        if kind in MEASURING:
            self.measured.update(op.input_names())
        if kind in MEASURING or self._from_sizes.intersection(op.input_names()):
            self._from_sizes.update(op.outputs)
        if kind not in MEASURING and self._from_inputs.intersection(op.input_names()):
            self._from_inputs.update(op.outputs)
        self.steps.append(RecordedOp(op, self._tasks, user_line()))
        return op

    def _bind(self, array: Array, value: Binding) -> Binding:
        self._bindings[id(array)] = weakref.ref(array), value
        return value

    def _binding_of(self, tensor: Array) -> Binding:
        """Arrays are the keys, since a detached tensor has the same one."""
        array = tensor.array if isinstance(tensor, VarBase) else tensor
        reference, value = self._bindings.get(id(array), (None, None))
        if reference is not None and value is not None and reference() is array:
            return value
        name = self._state_names.get(id(array), "")
        if not name or name in self.vars:
            name = f"constant_{next(self._numbers)}"
        described = VarDesc(name, array.dtype.name, array.shape, persistable=True)
        self.vars[name] = replace(described, trainable=getattr(tensor, "trainable", False))
        captured = tensor if isinstance(tensor, VarBase) else VarBase(array.copy())
        self.constants[name] = CapturedTensor(captured, user_line())
        # A bare array has no version counter, so its values at the next use may be others.
        return self._bind(array, Binding(name)) if isinstance(tensor, VarBase) else Binding(name)
