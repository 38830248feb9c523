"""The data, the model and the loss that a config describes, checked against each other before anything is written."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from dist_engine import amp
from dist_engine.base.limits import require_memory, within_memory
from dist_engine.base.messages import listed
from dist_engine.comm.communicator import Communicator
from dist_engine.distributed.buffers import Buffers
from dist_engine.distributed.gathering import gathering_refused
from dist_engine.distributed.probe import Probe
from dist_engine.imperative import randomness
from dist_engine.imperative.core.modes import no_grad
from dist_engine.imperative.core.place import Place, as_place, device_scope, moved
from dist_engine.imperative.varbase import VarBase
from dist_engine.models.families import FAMILIES
from dist_engine.models.published import Sizes
from dist_engine.nn.layer import Layer
from dist_engine.train.best import Goal
from dist_engine.train.config.document import Key
from dist_engine.train.config.named import Named
from dist_engine.train.config.validation import blaming
from dist_engine.train.data.batch import StepBatch
from dist_engine.train.data.encoding import FIRST_REVISION, LATEST_REVISION, Encoding, InputDescription
from dist_engine.train.data.kinds import source_of
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.splits import Data, Split
from dist_engine.train.store.attributes import Attributes, ModelAttributes, global_generators
from dist_engine.train.store.description import Description
from dist_engine.train.store.own_files import code_checksums
from dist_engine.train.store.signature import ModelSignature
from dist_engine.train.store.stored_model import StoredModel, check_output
from dist_engine.train.task.broadcasts import pairing_warnings
from dist_engine.train.task.evaluation import evaluating
from dist_engine.train.task.metrics import OwnMetrics
from dist_engine.train.task.model import build_model
from dist_engine.train.task.model_calls import find_signature
from dist_engine.train.task.objectives import OBJECTIVES, Objective, OwnLoss, build_objective, usual_loss
from dist_engine.train.task.own_step import NoObjective, StepCall
from dist_engine.train.task.phases import plan_phases, untrained_warnings
from dist_engine.train.task.settings import Settings
from dist_engine.train.task.step_trial import StepTrial
from dist_engine.train.task.targets import OutputKind
from dist_engine.train.task.used_tensors import UsedTensors

SIZES_FROM_DATA = ("input_shape", "outputs", "vocabulary")
GLOBAL_GENERATOR = (
    "the Dataset, the model or the loss draws from np.random or random, so the result depends on the workers. "
    "Use de.io.sample_generator() in a Dataset, and de.rand and its kin elsewhere."
)


def load_data(settings: Settings, scanner: Scanner, revision: int = LATEST_REVISION) -> Data:
    source = source_of(settings.config.data, settings.document)
    with loading(settings, revision):
        data = source.load(settings.document, scanner, revision)
    data.encoding.revision = revision
    return data


def reload_data(settings: Settings, scanner: Scanner, stored: Description) -> Data:
    """Changed data, with the encoding and the model's sizes of the run that goes on with it."""
    source = source_of(settings.config.data, settings.document)
    with loading(settings, stored.encoding.revision):
        data = source.reload(settings.document, scanner, copy.deepcopy(stored.encoding))
    data.encoding = stored.encoding
    for name, split in data.splits().items():
        if misfit := stored.misfit(split):
            raise settings.document.error(("data", name), f"the run's model cannot take the changed data: {misfit}")
    data.sizes |= {name: stored.arguments[name] for name in SIZES_FROM_DATA if name in stored.arguments}
    return data


def loading(settings: Settings, revision: int) -> AbstractContextManager[None]:
    randomness.restart(settings.config.seed, noise_by_sample=revision > FIRST_REVISION)
    return within_memory(settings.document.error(("data",), "it"))


def random_state_after_building(encoding: Encoding) -> randomness.RandomState:
    randomness.state().noise_by_sample = encoding.revision > FIRST_REVISION
    return randomness.snapshot()


def chosen_place(settings: Settings) -> Place:
    options = settings.config.train
    with blaming(settings.document, ("train", "device")):
        place = as_place(options.device)
    if options.reproducible and place.is_gpu_place():
        raise settings.document.error(("train", "reproducible"), "a GPU adds in no fixed order; use train.device: cpu")
    if options.precision == "bfloat16" and place.is_gpu_place():
        raise settings.document.error(("train", "precision"), "bfloat16 is for the CPU; use train.device: cpu")
    return place


class Task:
    def __init__(self, settings: Settings, data: Data, downloaded: Path | None = None) -> None:
        self.config = settings.config
        self.document = settings.document
        self.data = data
        self.lacks_start = False  # The weights of `start_from` are gone, so the run can only be resumed.
        self.value_names = list[str]()  # Those that the user's step reports beside its loss.
        self.place = chosen_place(settings)
        self.source = source_of(self.config.data, self.document)
        self.usual_loss = usual = usual_loss([split.y for split in data.splits().values()])
        self.signature: ModelSignature | None = None
        if not self.config.has_own_step:
            self.config.loss = self.config.loss or Named(usual)
        # The scope is for the tensors that the user's code makes.
        with device_scope(self.place), within_memory(self.document.error(("model",), "it")):
            self.objective = self._build_objective()
            self.metrics = OwnMetrics(self.config, self.document, data.encoding, self.objective)
            built = build_model(settings, self._sizes(), data.pixel_scaling, downloaded)
            self.model, arguments, self._takes_ids = built
            self.model.to(self.place)
            self.random_state = random_state_after_building(data.encoding)
            self.attributes = ModelAttributes(self.model)
            self.phases = plan_phases(self.config, self.document, self.model)
            self.warnings = untrained_warnings(self.phases, self.model)
            generators = Attributes(global_generators())
            with gathering_refused(self.batch_division):
                if self.config.has_own_step:
                    self._try_steps()
                else:
                    self._try_loss()
        if generators.state_dict():
            self.warnings.append(GLOBAL_GENERATOR)
        if self.config.train.precision == "bfloat16" and not amp.is_bfloat16_supported():
            self.warnings.append(f"train.precision: {amp.IMITATED}")
        code = code_checksums(self.config)
        self.description = Description(
            arguments, self._first_input(), data.encoding, self.usual_loss, code, self.signature
        )

    def _build_objective(self) -> Objective:
        if self.config.has_own_step:
            return NoObjective()
        return build_objective(self.config, self.document, self.usual_loss, self.data.encoding, self.data)

    def _first_input(self) -> InputDescription:
        x, _ = self.data.train.first_sample()
        if not isinstance(x, StepBatch):
            return InputDescription.of(self.as_input(x))
        inputs = self.signature.inputs.values() if self.signature else ()
        return next((each.tensor for each in inputs if each.tensor), InputDescription([], self.config.train.dtype))

    @property
    def score_modes(self) -> dict[str, str | None]:
        """Each score of the run, and where it is best if it is built in."""
        modes: dict[str, str | None] = dict.fromkeys([*self.metrics.functions, *self.value_names])
        modes |= {name: Goal.of(name).mode for name in ("loss", self.objective.metric) if name}
        return modes | {name: metric.mode for name, metric in self.metrics.built_in.items()}

    @property
    def batch_division(self) -> str | None:
        """What cuts a worker's share into micro-batches, if anything does."""
        if self.config.train.micro_batch_size is None:
            return None
        key = "reproducible" if self.config.train.reproducible else "micro_batch_size"
        return f"train.{key} computes it in micro-batches. Leave that key out."

    def _sizes(self) -> Sizes:
        if 0 in self.data.train.y.shape[1:]:
            return {"input_shape": self.data.train.sample_shape}
        splits = self.data.splits()
        objective = OBJECTIVES[self.usual_loss] if self.config.has_own_step else self.objective
        outputs = [len(self.data.encoding.classes or ())] * (objective.kind is OutputKind.CLASSES)
        for name, split in splits.items():
            with blaming(self.document, self._key_of(name)):
                outputs.append(objective.outputs(split))
        found: dict[str, Callable[[], Any]] = {
            "input_shape": self.data.train.sample_shape,
            "outputs": lambda: max(outputs),
            "vocabulary": lambda: max(*outputs, *(self._largest_id(split) + 1 for split in splits.values())),
        }
        return found | {name: (lambda value=value: value) for name, value in self.data.sizes.items()}

    def _largest_id(self, split: Split) -> int:
        if type(split.x) is not np.ndarray:
            raise self.document.error(("model", "vocabulary"), "this key is required where the data is not in memory")
        return int(split.x.max())

    def _key_of(self, split: str) -> Key:
        return ("data", split) if self.config.data.arguments.get(split) else ("data", "train")

    def _try_steps(self) -> None:
        call = StepCall(self.model, self.config)
        trial = StepTrial(call, self.phases, self.data.train, self.document)
        self.value_names = trial.value_names
        self._trial_batches = list(trial.batches.values())
        self.signature, output = find_signature(call, self.phases, self._trial_batches)
        self.warnings += trial.warnings
        if trial.scored is not None:
            self.metrics.check(*trial.scored)
        elif self.config.metrics:
            raise self.document.error(("metrics",), "for these, the step's dict must have 'outputs' and 'targets'")
        if taken := [name for name in self.metrics.functions if name in self.value_names]:
            raise self.document.error(("metrics",), f"the step already has a value named {taken[0]}")
        width = self._sizes().get("outputs")
        if width is None or not isinstance(output, VarBase) or output.shape[1:][-1:] != [width()]:
            self.usual_loss = ""  # The outputs are no predictions of the targets.

    def update_constants(self) -> None:
        """A step may pass the model a number that changes as training goes on, such as a temperature."""
        if self.signature is not None and self.signature.constants:
            with device_scope(self.place):
                present, _ = find_signature(StepCall(self.model, self.config), self.phases, self._trial_batches)
            self.signature.constants |= present.constants if present else {}

    def _try_loss(self) -> None:
        x, _ = self.data.train.batch(np.arange(min(2, len(self.data.train))))
        used = UsedTensors(self.model)
        loss = self.objective.function if isinstance(self.objective, OwnLoss) else None
        loss_buffers = Buffers(loss if isinstance(loss, Layer) else Layer(), Communicator.alone())
        with evaluating(self.model), used.watching(), blaming(self.document, ("model",), "it does not fit the data: "):
            output = self.model(self.as_input(x))
        if not isinstance(output, VarBase) or output.shape[:1] != [len(x)]:
            raise self.document.error(("model", "type"), "forward must return one tensor with a row for each sample")
        for name, split in self.data.splits().items():
            own = isinstance(self.objective, OwnLoss)
            key, lead = (("loss",), "") if own else (self._key_of(name), "the targets do not fit the model: ")
            with no_grad(), used.watching(constants=False), blaming(self.document, key, lead):
                self.objective.check(output, split)
        if isinstance(self.objective, OwnLoss):
            self.warnings += self._pairing_warnings(output)
        del x, output
        self.warnings += used.warnings()
        if names := list(loss_buffers.changes(None, 1, with_statistics=True).values):
            self.warnings.append(
                f"the loss changes its buffers {listed(names)}, which are not combined over the workers, so the result "
                "depends on them. Keep such buffers in the model, and update them in its forward."
            )

    def _pairing_warnings(self, output: VarBase) -> list[str]:
        targets = self.data.train.first_targets(len(output))

        def compute(samples: int) -> None:
            rows = np.arange(samples) % len(output)
            self.objective.loss(output[rows], targets[rows])

        if [1] not in (output.shape[1:], list(self.data.train.y.shape[1:])):
            return []
        with Probe(self.model, [], {}, {}).rehearsing():
            return pairing_warnings(compute)

    def require_room_to_train(self) -> None:
        """A lower bound: the weights, their gradients and the optimizer's state, unless that is sharded."""
        options = self.phases[0].optimizer
        states = 0 if self.config.distributed.shard_optimizer else 2 if options.betas else int(bool(options.momentum))
        size = 0
        for parameter in self.model.parameters():
            is_dense = not parameter.stop_gradient and not parameter.sparse
            size += parameter.array.nbytes * (2 + states if is_dense else 1)
        if not self.place.is_gpu_place():
            require_memory(size, str(self.document.error(("model",), "training it")))

    def adopt(self, other: "Task") -> None:
        """Train the other's model, which has the same shape."""
        self.model, self.attributes = other.model, other.attributes

    def load(self, stored: StoredModel) -> None:
        stored.load_into(self.model, self.attributes)

    def extras(self) -> dict[str, Any]:
        """What is stored beside the present weights. A built-in model is always rebuilt alike, and needs no check."""
        extras: dict[str, Any] = {"attributes": attributes} if (attributes := self.attributes.state_dict()) else {}
        if self.config.model.type not in FAMILIES:
            with device_scope(self.place):
                extras["check"] = check_output(self.model, self.description.input, self.random_state)
        if self.signature is not None and self.signature.constants:
            self.update_constants()
            extras["constants"] = dict(self.signature.constants)
        return extras

    def as_input(self, x: Any) -> Any:
        """Integers stay integers only for a model that looks them up."""
        if not isinstance(x, np.ndarray):
            return x
        dtype = "int64" if self._takes_ids and x.dtype.kind in "iu" else self.config.train.dtype
        return VarBase(moved(np.asarray(x, dtype), self.place))
