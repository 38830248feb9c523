"""State that no `state_dict` holds: the attributes of a model, a callback or a loss that have changed during a run."""

import random
from collections.abc import Callable, Collection, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from dist_engine.base.messages import listed, warn
from dist_engine.comm.job.world import joined_rank
from dist_engine.imperative.serialization import split_state
from dist_engine.nn.layer import STRUCTURE, Layer, joined
from dist_engine.nn.unregistered import attributes_of, buffer_names, registered_parts
from dist_engine.train.store.plain_values import KEPT, Describer, NotRestorableError, checksum, restored


class Attributes:
    """A part of a checkpoint. What is still as it was when this was made is left out, so an edited setting holds."""

    def __init__(self, owners: Mapping[str, Any], model: Layer | None = None, skipped: Collection[str] = ()) -> None:
        """The owners may refer to `model`, whose `state_dict` is saved elsewhere."""
        self._owners, self._model, self._skipped = owners, model, skipped
        self._pinned: set[str] = set()
        describer = Describer(self._saved_elsewhere(), None)
        described = self._described(describer)
        self._at_first = {name: checksum(each) for name, each in described.items()}
        self._small_at_first = {name: each for name, each in described.items() if not split_state(each)[0]}
        self._known = describer.met

    def _saved_elsewhere(self) -> set[int]:
        return set() if self._model is None else registered_parts(self._model)

    def _described(self, describer: Describer) -> dict[str, Any]:
        return {
            joined(path, name): describer.describe(value)
            for path, owner in self._owners.items()
            for name, value in attributes_of(owner).items()
            if name not in self._skipped
        }

    def _is_saved(self, name: str, description: Any) -> bool:
        return name in self._pinned or checksum(description) != self._at_first.get(name)

    def as_at_first(self) -> dict[str, Any]:
        """The first values of the attributes that have changed since, but for those that held arrays."""
        return {
            name: self._small_at_first[name]
            for name in Attributes.state_dict(self).keys() & self._small_at_first.keys()
        }

    def pin_changes(self) -> None:
        """What has changed by now is saved even if it later takes its first value again."""
        self._pinned |= self.state_dict().keys()

    def state_dict(self) -> dict[str, Any]:
        described = self._described(Describer(self._saved_elsewhere(), self._known))
        return {name: each for name, each in described.items() if each is not KEPT and self._is_saved(name, each)}

    def set_state_dict(self, state: Mapping[str, Any], quiet: bool = False) -> None:
        lost = []
        for name, description in state.items():
            path, _, attribute = name.rpartition(".")
            if (owner := self._owners.get(path)) is not None:
                try:
                    vars(owner)[attribute] = restored(description, vars(owner).get(attribute))
                except NotRestorableError:
                    lost.append(name)
        STRUCTURE.bump("restoring attributes")
        if lost and not quiet and joined_rank() == 0:
            warn(
                f"{listed(lost)} changed during the run and was not saved. If training depends on that, the result "
                "will differ from an unbroken run's. Keep it in a buffer, or behind state_dict and set_state_dict."
            )


class ModelAttributes(Attributes):
    """Also which parameters are frozen, and every array that is not registered, as it may have been drawn at random.

    It is restored before the weights, since it gives a buffer the shape that it has taken during the run.
    """

    def __init__(self, model: Layer, skipped: Collection[str] = ()) -> None:
        self._root = model
        self._layers = dict(model.named_sublayers(include_self=True))  # A wrapper gives way to what it wraps.
        self._buffer_shapes = {name: buffer.shape for name, buffer in model.named_buffers()}
        super().__init__(self._layers | {"(model)": SimpleNamespace(frozen=FrozenParameters(model))}, model, skipped)

    def _saved_elsewhere(self) -> set[int]:
        buffers = self._root.named_buffers()
        return super()._saved_elsewhere() - {
            id(each) for name, each in buffers if each.shape != self._buffer_shapes.get(name)
        }

    def _is_saved(self, name: str, description: Any) -> bool:
        path, _, attribute = name.rpartition(".")
        is_unregistered = path in self._layers and attribute not in buffer_names(self._layers[path])
        return (is_unregistered and bool(split_state(description)[0])) or super()._is_saved(name, description)


class FrozenParameters:
    def __init__(self, model: Layer) -> None:
        self._model = model

    def state_dict(self) -> list[str]:
        return [name for name, parameter in self._model.named_parameters() if parameter.stop_gradient]

    def set_state_dict(self, frozen: list[str]) -> None:
        for name, parameter in self._model.named_parameters():
            parameter.stop_gradient = name in frozen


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
