"""The data, the model and the loss that a config describes, checked against each other before anything is written."""

import copy
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dist_engine import nn
from dist_engine.comm.communicator import Communicator
from dist_engine.imperative import randomness
from dist_engine.imperative.core.errors import ENGINE_FOLDERS
from dist_engine.imperative.core.modes import no_grad
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.sync_batch_norm import SyncBatchNorm
from dist_engine.train.config.document import Document, Key
from dist_engine.train.config.loading import MODELS, Settings
from dist_engine.train.config.references import anchored, resolve
from dist_engine.train.config.schema import Config
from dist_engine.train.config.validation import check_names, keyword_parameters
from dist_engine.train.data.encoding import Encoding
from dist_engine.train.data.kinds import SOURCES
from dist_engine.train.data.own import own_data
from dist_engine.train.data.splits import Data, Split
from dist_engine.train.store.description import Description, InputDescription
from dist_engine.train.store.own_files import code_checksums
from dist_engine.train.task.fine_tuning import freeze, pretrained_model
from dist_engine.train.task.metrics import OwnMetrics
from dist_engine.train.task.objectives import OBJECTIVES, Objective, OwnLoss, built_in_objective, usual_loss


@contextmanager
def blaming(document: Document, key: Key, lead: str = "") -> Iterator[None]:
    """What the engine refuses is a fault of the config at `key`. What the user's code raises keeps its traceback."""
    try:
        yield
    except (ValueError, TypeError, IndexError) as error:
        if not traceback.extract_tb(error.__traceback__)[-1].filename.startswith(ENGINE_FOLDERS):
            raise
        raise document.error(key, f"{lead}{error}") from None


def load_data(settings: Settings, group: Communicator) -> Data:
    section = settings.config.data
    document = settings.document
    randomness.seed(settings.config.seed)
    if section.type in SOURCES:
        return SOURCES[section.type].model_validate(section.arguments).load(document, group)
    return own_data(resolve(section.type, document, ("data", "type")), section.arguments, document)


def build_objective(config: Config, document: Document, usual: str, encoding: Encoding) -> Objective:
    name = anchored(config.loss or usual, OBJECTIVES, document, ("loss",))
    if name in OBJECTIVES:
        return built_in_objective(name, encoding.target_scale)
    return OwnLoss(resolve(name, document, ("loss",)), OBJECTIVES[usual])


class Task:
    def __init__(self, settings: Settings, data: Data, downloaded: Path | None = None) -> None:
        self.config = settings.config
        self.document = settings.document
        self.data = data
        usual = usual_loss([split.y for split in data.splits().values()])
        self.config.loss = self.config.loss or usual
        self.objective = build_objective(self.config, self.document, usual, data.encoding)
        self.metrics = OwnMetrics(self.config, self.document, data.encoding)
        self.arguments: dict[str, Any] = {}  # What SavedRun passes to the constructor to make this model again.
        self._takes_ids = False
        self.model = self._model(downloaded)
        self._try_out()
        sample = self.as_input(data.train.first_sample()[0])
        self.description = Description(
            self.arguments, InputDescription.of(sample), data.encoding, usual, code_checksums(self.config)
        )

    def _sizes(self) -> dict[str, Callable[[], Any]]:
        """What the data offers a constructor, each worked out only if it is asked for."""
        splits = self.data.splits()
        outputs = []
        for name, split in splits.items():
            with blaming(self.document, self._key_of(name)):
                outputs.append(self.objective.outputs(split.y))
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

    def _new_model(self, constructor: Callable[..., Any]) -> Any:
        section = self.config.model
        document = self.document
        given = section.arguments | ({"pretrained": section.pretrained} if section.pretrained else {})
        check_names(constructor, given, document, ("model",))
        parameters = keyword_parameters(constructor)[0]
        sizes = self._sizes()
        wanted = [name for name in sizes if name in parameters and name not in given]
        arguments = {name: sizes[name]() for name in wanted} | given
        for name, parameter in parameters.items():
            if name not in arguments and parameter.default is parameter.empty:
                raise document.error(("model", name), "this key is required by the model's constructor")
        self.arguments = copy.deepcopy(arguments)
        randomness.seed(self.config.seed)
        with blaming(document, ("model",)):
            return constructor(**arguments)

    def _model(self, downloaded: Path | None) -> nn.Layer:
        section = self.config.model
        document = self.document
        constructor = MODELS.get(section.type) or resolve(section.type, document, ("model", "type"))
        if section.pretrained and section.type in MODELS:
            settings = Settings(self.config, document)
            sizes = self._sizes()
            randomness.seed(self.config.seed)
            model, self.arguments = pretrained_model(constructor, settings, downloaded, sizes, self.data.encoding)
        else:
            model = self._new_model(constructor)
        if not isinstance(model, nn.Layer) or all(parameter.stop_gradient for parameter in model.parameters()):
            raise document.error(("model", "type"), "this must give a de.nn.Layer that has parameters to train")
        freeze(model, section.freeze, document)
        self._takes_ids = "vocabulary" in keyword_parameters(constructor)[0] or any(
            isinstance(each, nn.Embedding) for each in model.sublayers(True)
        )
        if self.config.train.sync_batch_norm:
            SyncBatchNorm.convert_sync_batchnorm(model)
        if self.config.train.reproducible and uses_sync_batch_norm(model):
            raise document.error(("train", "reproducible"), "a model with SyncBatchNorm cannot be reproducible")
        return model.astype(self.config.train.dtype)

    def _try_out(self) -> None:
        x, _ = self.data.train.batch(np.arange(min(2, len(self.data.train))))
        with evaluating(self.model), blaming(self.document, ("model",), "it does not fit the data: "):
            output = self.model(self.as_input(x))
        if not isinstance(output, VarBase) or output.shape[:1] != [len(x)]:
            raise self.document.error(("model", "type"), "forward must return one tensor with a row for each sample")
        for name, split in self.data.splits().items():
            own = isinstance(self.objective, OwnLoss)
            key, lead = (("loss",), "") if own else (self._key_of(name), "the targets do not fit the model: ")
            with no_grad(), blaming(self.document, key, lead):
                self.objective.check(output, split.y)
        if (best := self.config.checkpoint.best) not in (None, "loss", self.objective.metric):
            raise self.document.error(("checkpoint", "best"), f"the loss {self.config.loss} has no metric {best}")

    def as_input(self, x: Any) -> Any:
        """Integers stay integers only for a model that looks them up."""
        if not isinstance(x, np.ndarray):
            return x
        return VarBase(np.asarray(x, "int64" if self._takes_ids and x.dtype.kind in "iu" else self.config.train.dtype))


def uses_sync_batch_norm(model: nn.Layer) -> bool:
    return any(isinstance(layer, SyncBatchNorm) for layer in model.sublayers(include_self=True))


@contextmanager
def evaluating(model: nn.Layer) -> Iterator[None]:
    """Afterwards each layer is back in its own mode, also one that its model keeps in eval."""
    modes = [(layer, layer.training) for layer in model.sublayers(include_self=True)]
    model.eval()
    try:
        with no_grad():
            yield
    finally:
        for layer, training in modes:
            layer.training = training
