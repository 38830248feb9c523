"""Parts of a checkpoint for the state that no `state_dict` holds."""

import random
from collections.abc import Callable, Collection, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from dist_engine.base.messages import warn
from dist_engine.comm.job.world import joined_rank
from dist_engine.imperative.attributes.changes import ChangedAttributes, not_restored
from dist_engine.imperative.serialization import split_state
from dist_engine.nn.layer import STRUCTURE, Layer
from dist_engine.nn.parameter import Parameter
from dist_engine.nn.unregistered import buffer_names, registered_parts


class Attributes(ChangedAttributes):
    """The owners may refer to `model`, whose `state_dict` is saved elsewhere."""

    def __init__(self, owners: Mapping[str, Any], model: Layer | None = None, skipped: Collection[str] = ()) -> None:
        self.model = model
        super().__init__(owners, skipped)

    def _saved_elsewhere(self) -> Mapping[str, Any]:
        return {**self.owners, **({} if self.model is None else registered_parts(self.model))}

    def state_dict(self) -> dict[str, Any]:
        return self.changes()

    def set_state_dict(self, state: Mapping[str, Any]) -> None:
        if (lost := self.restore(state)) and joined_rank() == 0:
            warn(not_restored(lost))


class ModelAttributes(Attributes):
    """Also which parameters are frozen, and every array that is not registered, as it may have been drawn at random.

    It is restored before the weights, since it gives a buffer the shape that it has taken during the run.
    """

    model: Layer

    def __init__(self, model: Layer, skipped: Collection[str] = ()) -> None:
        self._layers = dict(model.named_sublayers(include_self=True))  # A wrapper gives way to what it wraps.
        self._shapes = {name: tensor.shape for name, tensor in model.state_dict().items()}
        self._pinned: set[str] = set()
        parameters = SimpleNamespace(frozen=FrozenParameters(model), settings=ParameterSettings(model))
        super().__init__(self._layers | {"(model)": parameters}, model, skipped)

    def _saved_elsewhere(self) -> Mapping[str, Any]:
        buffers = dict(self.model.named_buffers())
        reshaped = {name for name, buffer in buffers.items() if buffer.shape != self._shapes.get(name)}
        return {name: part for name, part in super()._saved_elsewhere().items() if name not in reshaped}

    def _values(self) -> dict[str, Any]:
        """Without the tensors that the weights' file holds."""
        saved = self._saved_elsewhere().keys() & self.model.state_dict().keys()
        return {name: value for name, value in super()._values().items() if name not in saved}

    def _is_saved(self, name: str, description: Any) -> bool:
        path, _, attribute = name.rpartition(".")
        is_unregistered = path in self._layers and attribute not in buffer_names(self._layers[path])
        holds_arrays = is_unregistered and bool(split_state(description)[0])
        return holds_arrays or name in self._pinned or super()._is_saved(name, description)

    def pin_changes(self) -> None:
        """What has changed by now is saved even if it later takes its first value again."""
        self._pinned |= self.changes().keys()

    def restore(self, changes: Mapping[str, Any], undo_others: bool = False) -> list[str]:
        STRUCTURE.bump("restoring attributes")
        return super().restore(changes, undo_others)


class FrozenParameters:
    def __init__(self, model: Layer) -> None:
        self._model = model

    def state_dict(self) -> list[str]:
        return [name for name, parameter in self._model.named_parameters() if parameter.stop_gradient]

    def set_state_dict(self, frozen: list[str]) -> None:
        for name, parameter in self._model.named_parameters():
            parameter.stop_gradient = name in frozen


class ParameterSettings:
    """A parameter's own rate and clipping, and whatever the user has attached to it, such as a pruning mask."""

    def __init__(self, model: Layer) -> None:
        self._model = model

    def state_dict(self) -> dict[str, dict[str, Any]]:
        def is_setting(name: str) -> bool:
            return name in ("learning_rate", "need_clip") or not (
                hasattr(Parameter, name) or name in ("array", "version")
            )

        return {
            path: settings
            for path, parameter in self._model.named_parameters()
            if (settings := {name: value for name, value in vars(parameter).items() if is_setting(name)})
        }

    def set_state_dict(self, state: Mapping[str, Mapping[str, Any]]) -> None:
        for path, parameter in self._model.named_parameters():
            for name, value in state.get(path, {}).items():
                setattr(parameter, name, value)


class GlobalGenerator:
    def __init__(self, state_dict: Callable[[], Any], set_state_dict: Callable[[Any], None]) -> None:
        self._get, self._set = state_dict, set_state_dict

    def state_dict(self) -> Any:
        return self._get()

    def set_state_dict(self, state: Any) -> None:
        self._set(state)


def global_generators() -> dict[str, Any]:
    """NumPy's and Python's, as an owner of attributes. They are saved only if the run has drawn from them."""
    numpy = GlobalGenerator(np.random.get_state, np.random.set_state)
    return {"(global)": SimpleNamespace(numpy=numpy, python=GlobalGenerator(random.getstate, random.setstate))}
