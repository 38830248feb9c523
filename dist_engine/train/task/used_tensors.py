"""Finding the tensors that a model or a loss uses without having registered them, and saying what becomes of them."""

import weakref
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from dist_engine.base.messages import listed
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.tracer import tracer_mode
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer
from dist_engine.nn.unregistered import NOT_TRAINED, unregistered_tensors
from dist_engine_ops.core.registry import Operator


class UsedTensors:
    """What an operator has read, no operator has made, and is still alive after the pass, was there before it."""

    def __init__(self, model: Layer) -> None:
        self._model = model
        self._first_buffers = model.buffers()  # The pass may put others in their place.
        self._read: dict[int, tuple[weakref.ref[VarBase], str]] = {}  # With the line that read it.
        self._made: weakref.WeakValueDictionary[int, VarBase] = weakref.WeakValueDictionary()

    def watching(self, constants: bool = True) -> AbstractContextManager[None]:
        return tracer_mode("recorder", partial(self._note, constants))

    def _note(self, constants: bool, op: Operator, inputs: Sequence[Any], outputs: Sequence[VarBase], _: Any) -> None:
        for value in inputs:
            if isinstance(value, VarBase) and id(value) not in self._made and (constants or needs_training(value)):
                self._read[id(value)] = weakref.ref(value), user_line()
        self._made.update({id(output): output for output in outputs})

    def warnings(self) -> list[str]:
        model = self._model
        kind = type(model).__name__
        held = {name: tensor for name, tensor in unregistered_tensors(model).items() if id(tensor) not in self._made}
        known = set(map(id, [*model.parameters(), *model.buffers(), *self._first_buffers, *held.values()]))
        alive = [(tensor, line) for reference, line in self._read.values() if (tensor := reference()) is not None]
        foreign = {f"{each.dtype}{each.shape} at {line}": each for each, line in alive if id(each) not in known}
        warnings = []
        if trainable := [name for name, tensor in held.items() if needs_training(tensor)]:
            warnings.append(NOT_TRAINED.format(model=kind, names=listed(trainable)))
        if derived := [name for name, tensor in held.items() if tensor.node is not None]:
            warnings.append(
                f"{kind} computes {listed(derived)} from parameters once, so no update reaches it. Keep the parameter "
                "itself in the attribute, and compute from it in forward."
            )
        if constant := [name for name, tensor in held.items() if tensor.node is None and not needs_training(tensor)]:
            warnings.append(
                f"{kind} has not registered {listed(constant)}. Such tensors are saved beside the weights and not in "
                "them, and changes to them are not combined over the workers. Use register_buffer."
            )
        if untrained := [place for place, tensor in foreign.items() if needs_training(tensor)]:
            warnings.append(
                f"the model or the loss uses parameters that are no part of {kind}, so they are neither trained nor "
                f"saved: {listed(untrained, 3)}. Make them attributes of the model, or set their stop_gradient."
            )
        if outside := [place for place in foreign if place not in untrained]:
            warnings.append(
                f"{kind} uses tensors that it does not hold, so they are not saved with the run: {listed(outside, 3)}. "
                "Unless they are the same in every process, use register_buffer."
            )
        return warnings


def needs_training(tensor: VarBase) -> bool:
    return tensor.is_leaf and not tensor.stop_gradient
