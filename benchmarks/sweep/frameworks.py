"""Running a trial in either framework."""

import functools
import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.sweep.case import Trial
from benchmarks.sweep.inputs import Built, Input, normal


class Engine:
    name, side = "dist_engine", "ours"

    def __init__(self) -> None:
        self.fw = importlib.import_module(self.name)

    def tensor(self, array: np.ndarray, varied: bool = False) -> Any:
        tensor = self.fw.Tensor(array.copy("K"))
        tensor.stop_gradient = not varied
        return tensor

    def array(self, value: Any) -> np.ndarray:
        return (
            value.to_dense() if isinstance(value, self.fw.SelectedRows) else np.asarray(getattr(value, "array", value))
        )

    def is_varied(self, tensor: Any) -> bool:
        return not tensor.stop_gradient

    def fill(self, parameter: Any, array: np.ndarray) -> None:
        parameter.set_value(array)

    def gradients(self, outputs: Sequence[Any], inputs: Sequence[Any], seeds: Sequence[Any]) -> Sequence[Any]:
        """The pass of `backward`, without its copy into each leaf, which an operator inside a model does not pay."""
        found = [None] * len(inputs)
        for number, leaf in enumerate(inputs):
            leaf.accumulator.add = functools.partial(found.__setitem__, number)
        walk = self.fw.imperative.core.engine.BackwardPass([each.edge() for each in outputs], retain_graph=False)
        walk.run([seed.array for seed in seeds])
        return found


class Torch(Engine):
    name, side = "torch", "theirs"

    def tensor(self, array: np.ndarray, varied: bool = False) -> Any:
        return self.fw.from_numpy(array).clone().requires_grad_(varied)

    def array(self, value: Any) -> np.ndarray:
        return value.to_dense().numpy(force=True)

    def is_varied(self, tensor: Any) -> bool:
        return tensor.requires_grad

    def fill(self, parameter: Any, array: np.ndarray) -> None:
        parameter.data.copy_(self.fw.from_numpy(array))

    def gradients(self, outputs: Sequence[Any], inputs: Sequence[Any], seeds: Sequence[Any]) -> Sequence[Any]:
        return self.fw.autograd.grad(outputs, inputs, seeds)


@functools.lru_cache(maxsize=16)
def values_of(source: Input, seed: int) -> np.ndarray:
    return source.draw(np.random.default_rng(seed), source.shape)


def with_channels_last(array: np.ndarray) -> np.ndarray:
    return np.moveaxis(np.moveaxis(array, 1, -1).copy(), -1, 1)


class Run:
    """One trial's inputs in one framework. A call runs it forward and backward, and gives outputs and gradients."""

    def __init__(self, framework: Engine, trial: Trial) -> None:
        self._framework, self._trial = framework, trial
        self._names = {"fw": framework.fw, "nn": framework.fw.nn, "F": framework.fw.nn.functional}
        self._varied: list[Any] = []
        self._seeds: list[Any] = []
        for seed, (name, source) in enumerate(trial.case.inputs.items()):
            self._names[name] = self._built(source) if isinstance(source, Built) else self._input(source, seed)
        self._code = compile(getattr(trial.case, framework.side), "<case>", "eval")

    def __call__(self) -> list[Any]:
        result = eval(self._code, self._names)
        outputs = list(result) if isinstance(result, list | tuple) else [result]
        roots = list(filter(self._framework.is_varied, outputs))
        if not roots or not self._varied:
            return outputs
        self._seeds = self._seeds or [self._seed(root, number) for number, root in enumerate(roots)]
        return [*outputs, *self._framework.gradients(roots, self._varied, self._seeds)]

    def _input(self, source: Input, seed: int) -> Any:
        array = values_of(source, seed)
        if self._trial.channels_last and (source.is_image or (source.is_filter and isinstance(self._framework, Torch))):
            array = with_channels_last(array)
        tensor = self._framework.tensor(array, varied=source.role != "constant")
        if source.role == "varied":
            self._varied.append(tensor)
        elif source.role == "parameter":
            tensor.grad = self._framework.tensor(values_of(source, seed + 1))
        return tensor

    def _built(self, source: Built) -> Any:
        """The parameters of the two sides' layers must have the same order and shapes, for their results to agree."""
        built = eval(getattr(source, self._framework.side) or source.ours, self._names)
        for seed, parameter in enumerate(built.parameters() if hasattr(built, "forward") else []):
            self._framework.fill(parameter, 0.05 * values_of(normal(*parameter.shape), seed))
            self._varied.append(parameter)
        return built

    def _seed(self, output: Any, number: int) -> Any:
        """A dense gradient that lies in memory as the output does."""
        seed = np.empty_like(self._framework.array(output))
        source = normal(*seed.shape)
        seed[...] = values_of(source.complex() if seed.dtype.kind == "c" else source, 100 + number)
        return self._framework.tensor(seed)
