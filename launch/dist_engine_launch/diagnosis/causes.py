"""Why a config's result depends on the workers: trials on its first batch, one for each exception in the manual."""

import json
import math
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from dist_engine.base.messages import listed
from dist_engine.comm.communicator import Communicator
from dist_engine.comm.job.world import world
from dist_engine.distributed import environment
from dist_engine.distributed.probe import BatchAxes, Probe
from dist_engine.imperative import randomness
from dist_engine.imperative.core.errors import in_engine
from dist_engine.imperative.core.place import device_scope
from dist_engine.imperative.core.tracer import tracer_mode
from dist_engine.imperative.nesting import tensors_in
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer
from dist_engine.nn.layers.batch_normalization import BatchNormBase
from dist_engine.nn.unregistered import buffer_names, hook_counts
from dist_engine.train.data.batch import StepBatch
from dist_engine.train.data.samples import arrays_in
from dist_engine.train.data.splits import Draw, arrays_of
from dist_engine.train.setup import Setup
from dist_engine.train.store.attributes import Attributes, global_generators
from dist_engine.train.task.own_step import StepCall
from dist_engine.train.task.phases import PhasePlan
from dist_engine.train.task.settings import Settings
from dist_engine.train.task.task import Task
from dist_engine_launch.diagnosis.traced_run import Trace
from dist_engine_launch.requests import TrainRequest
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.registry import Operator
from dist_engine_ops.nn.dropout import draws_a_mask

SAMPLES = 8
NO_SUM = (
    "{who} is no sum over the samples. It compares them, or is a mean or a ratio over the batch, and each worker has "
    "only its own. Noise of its own can do the same, if it is not one row a sample in every batch."
)
OTHER_GENERATOR = (
    "{who} gives other values each time, as if it drew from a generator not dist_engine's. Use {use}. A global that "
    "changes can do the same."
)
COLLATE_DRAWS = (
    "`collate` draws random numbers, and each worker collates only its own samples. Draw them in the Dataset."
)
COLLATE_MIXES = "The cause may lie in `collate`, if it scales by the batch, or adds padding that is not masked."


@dataclass(frozen=True)
class CausesRequest(TrainRequest):
    """For one worker. It trains nothing: it tries the weights that a traced run had after `step`, and writes a list."""

    traced: Path
    step: int
    file: Path

    def execute(self) -> int:
        self.file.write_text(json.dumps(find_causes(self.settings, Trace(self.traced).weights(self.step))))
        return 0


def find_causes(settings: Settings, weights: dict[str, Array]) -> list[str]:
    with noting_questions() as lines:
        task = Setup(settings, world()).task
        task.model.set_state_dict(task.model.state_dict() | weights)
        with device_scope(task.place), randomness.replaying(task.random_state):
            causes = list(all_causes(task))
    return [f"{line} asks for the rank or the number of workers." for line in dict.fromkeys(lines)] + causes


def all_causes(task: Task) -> Iterator[str]:
    if not task.config.has_own_step:
        yield from Trials(task).causes()
    else:
        yield from dict.fromkeys(cause for plan in task.phases for cause in StepTrials(task, plan).causes())


@contextmanager
def noting_questions() -> Iterator[list[str]]:
    """The user's lines that call `get_rank` or `get_world_size`."""
    lines = []

    def noted_world() -> Communicator:
        lines.append(users_line())
        return world()

    with mock.patch.object(environment, "world", noted_world):
        yield lines


def users_line() -> str:
    """Unlike the engine's own, it passes over this file."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_code.co_filename != __file__)
    frame = next(frame for frame in frames if not in_engine(frame))
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"


class Pass(NamedTuple):
    output: Any
    layers: list[tuple[str, Array]]  # Each layer's outputs, in the order in which they were finished.
    masks: list[tuple[str, tuple[int, ...]]]  # The line and the shape of each dropout.


def is_close(found: Array, expected: Array) -> bool:
    scale = np.abs(np.nan_to_num(expected.astype(np.float64), posinf=0, neginf=0)).max(initial=0)
    return found.shape == expected.shape and np.allclose(found, expected, 1e-4, 1e-4 * scale, equal_nan=True)


def is_made_of(whole: Array, first: Array, second: Array) -> bool:
    """Whether two parts of a batch give the whole's result, along whichever axis holds the samples."""
    if first.ndim != whole.ndim or second.ndim != whole.ndim:
        return False
    axis = next((axis for axis in range(whole.ndim) if first.shape[axis] != whole.shape[axis]), None)
    if axis is None:
        return is_close(first, whole) and is_close(second, whole)
    return all(map(is_close, (first, second), np.split(whole, [first.shape[axis]], axis)))


class Trials:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._rows = np.arange(min(SAMPLES, len(task.data.train)))
        self._parts = np.split(self._rows, [len(self._rows) * 3 // 8 or 1])
        x, self._y = self._load()
        self._axes: BatchAxes = {}
        self._probe = self._probe_of(x)

    def _probe_of(self, x: Any) -> Probe:
        return Probe(self._task.model, [self._task.as_input(x)], {}, self._axes)

    def _loaded_arrays(self) -> list[Array]:
        x, y = self._load()
        return arrays_of((x, y)) if not isinstance(x, StepBatch) else list(arrays_in(x.fields))

    def _is_divisible(self, whole: Pass, first: Pass, second: Pass) -> bool:
        return is_made_of(whole.output.numpy(), first.output.numpy(), second.output.numpy())

    def _load(self) -> tuple[Any, Array]:
        return self._task.data.train.drawn(self._rows, Draw(self._task.config.seed, 0, 1, range(len(self._rows))))

    def causes(self) -> Iterator[str]:
        if not all(map(np.array_equal, self._loaded_arrays(), self._loaded_arrays())):
            yield OTHER_GENERATOR.format(who="The Dataset", use="de.io.sample_generator()")
        generators = Attributes(global_generators())
        self._run(self._rows)  # The first pass has trial calls of its own inside it, for the axes of its noise.
        whole = self._run(self._rows)
        again = zip(whole.layers, self._run(self._rows).layers, strict=False)
        varying = next((name for (name, one), (_, other) in again if not is_close(one, other)), None)
        if varying or generators.state_dict():
            yield OTHER_GENERATOR.format(who=varying or "The model", use="de.rand and its kin")
        else:
            yield from self._causes_in_the_model(whole)
        yield from self._causes_in_the_loss(whole.output)
        if names := [name for name, _ in self._task.model.named_parameters() if name in hook_counts(self._task.model)]:
            yield (
                f"The gradient hook on {listed(names)} sees each worker's own gradient. Unless it is linear, use "
                "optimizer.clip_norm, or change the parameter in a callback."
            )
        if names := self._attributes_that_a_call_changes():
            yield (
                f"Each call of the model changes {listed(names)}, and each worker makes its own calls. Keep such state "
                "in a buffer, or set it from a callback."
            )

    def _run(self, rows: Array, first: int = 0) -> Pass:
        """BatchNorm is held still, as `verify` has a comparison of its own for that."""
        layers: list[tuple[str, Array]] = []
        masks = []

        def note_layer(name: str, layer: Layer, inputs: Any, output: Any) -> None:
            layers.extend((name, tensor.numpy()) for tensor in tensors_in(output))

        def note_mask(op: Operator, inputs: Any, outputs: Any, attributes: Any) -> None:
            if draws_a_mask(op, attributes):
                masks.append((users_line(), outputs[0].array.shape))

        with self._probe.rehearsing(), tracer_mode("recorder", note_mask), ExitStack() as hooks:
            for path, layer in self._task.model.named_sublayers(include_self=True):
                name = f"{path} ({type(layer).__name__})" if path else f"{type(layer).__name__}.forward"
                hooks.callback(layer.register_forward_post_hook(partial(note_layer, name)).remove)
                if isinstance(layer, BatchNormBase):
                    layer.use_global_stats = True
            return Pass(self._probe.call_on(rows, first), layers, masks)

    def _causes_in_the_model(self, whole: Pass) -> Iterator[str]:
        # One division may hide a dependence, as when both parts have a sequence of the greatest length.
        for some, others in (self._parts, np.split(self._rows, [1]), np.split(self._rows, [len(self._rows) - 1 or 1])):
            first, second = self._run(some), self._run(others, len(some))
            if not self._is_divisible(whole, first, second):
                break
        else:
            return
        outputs = zip(whole.layers, first.layers, second.layers, strict=False)
        unlike = (at for at, each in enumerate(outputs) if not is_made_of(*(array for _, array in each)))
        at = next(unlike, None)
        misplaced = [
            f"The dropout at {line} is over a tensor of shape {list(shape)}, which does not hold the samples one after "
            "another on any axis, as many entries for each."
            for (line, shape), (_, smaller) in zip(whole.masks, first.masks, strict=False)
            if shape != smaller and math.prod(shape) * len(some) != math.prod(smaller) * len(self._rows)
        ]
        yield from dict.fromkeys(misplaced)
        yield from self._causes_in_layer(whole, at, some, bool(misplaced))

    def _causes_in_layer(self, whole: Pass, at: int | None, some: Array, is_explained: bool) -> Iterator[str]:
        layer, _ = whole.layers[-1 if at is None else at]
        if self._mixes(whole, self._run(np.resize(some, len(self._rows))), at, len(some)):
            yield f"{layer} mixes the samples of a batch, and each worker has only its own."
        elif not is_explained:
            draws = dict.fromkeys(Path(line).name for line, *_ in self._axes)
            places = f" The model draws some at {', '.join(draws)}." if draws else ""
            yield (
                f"{layer} depends on the number of samples that it is given, or gets random numbers that are not "
                f"laid out sample after sample.{places}"
            )

    def _mixes(self, whole: Pass, among_others: Pass, at: int | None, kept: int) -> bool:
        return not is_close(among_others.output.numpy()[:kept], whole.output.numpy()[:kept])

    def _causes_in_the_loss(self, output: VarBase) -> Iterator[str]:
        def totals(rows: Array) -> Array:
            with self._probe.rehearsing():
                randomness.begin_samples(int(rows[0]), len(rows), 1)
                loss, count = self._task.objective.loss(output[rows], self._y[rows])
            return np.array([loss.item(), count])

        name = f"The loss {Path(self._task.config.loss or '').name}"
        whole = totals(self._rows)
        if not is_close(totals(self._rows), whole):
            yield OTHER_GENERATOR.format(who=name, use="de.rand and its kin")
        elif not np.allclose(sum(totals(rows) for rows in self._parts if len(rows)), whole, 1e-4):
            yield NO_SUM.format(who=name)

    def _attributes_that_a_call_changes(self) -> list[str]:
        layers = dict(self._task.model.named_sublayers(include_self=True))
        attributes = Attributes(layers, self._task.model)
        with self._probe.rehearsing():
            self._probe.call_on(self._rows, 0)
            changed = [name.rpartition(".") for name in attributes.state_dict()]
        return ["".join(parts) for parts in changed if parts[2] not in buffer_names(layers[parts[0]])]


class StepTrials(Trials):
    """For a step of the user's, whose output is the sum of its losses."""

    def __init__(self, task: Task, plan: PhasePlan) -> None:
        self._plan = plan
        self._name = f"The step {plan.step and plan.step.short}"
        super().__init__(task)

    def _probe_of(self, x: Any) -> Probe:
        self._batch = StepBatch.of(x, self._y)
        call = StepCall(self._task.model, self._task.config)
        return Probe(call, [self._batch, self._plan], {}, self._axes)

    def causes(self) -> Iterator[str]:
        # The other trials collate anew, so they would blame its noise on the model.
        return iter([COLLATE_DRAWS]) if self._collate_draws() else super().causes()

    def _collate_draws(self) -> bool:
        if (collate := self._batch.collate) is None:
            return False
        one, other = (arrays_in(randomness.load_with_key((key,), collate, list(self._batch.samples))) for key in (0, 1))
        return not all(map(np.array_equal, one, other))

    def _is_divisible(self, whole: Pass, first: Pass, second: Pass) -> bool:
        return bool(np.allclose(loss_sums(first) + loss_sums(second), loss_sums(whole), 1e-4))

    def _causes_in_layer(self, whole: Pass, at: int | None, some: Array, is_explained: bool) -> Iterator[str]:
        if at is not None:
            yield from super()._causes_in_layer(whole, at, some, is_explained)
        elif not is_explained:
            yield NO_SUM.format(who=self._name)
        if self._batch.collate is not None:
            yield COLLATE_MIXES

    def _mixes(self, whole: Pass, among_others: Pass, at: int | None, kept: int) -> bool:
        (_, usual), (_, other) = (each.layers[at or 0] for each in (whole, among_others))
        return usual.ndim > 0 and not is_close(other[:kept], usual[:kept])

    def _causes_in_the_loss(self, output: Any) -> Iterator[str]:
        """The model's trials have taken in the whole step."""
        return iter(())


def loss_sums(result: Pass) -> Array:
    _, values = result.output
    return np.array(values.sums["loss"])
