"""`model.pretrained`, `model.freeze`, and the patterns that name parts of a model."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from dist_engine import nn
from dist_engine.base.messages import nearest
from dist_engine.comm.communicator import Communicator
from dist_engine.imperative.varbase import VarBase
from dist_engine.models.families import FAMILIES
from dist_engine.models.published import download
from dist_engine.nn.layers.batch_normalization import BatchNormBase
from dist_engine.train.config.document import Document, Key
from dist_engine.train.task.settings import PRETRAINED, Settings


def download_on_each_host(settings: Settings, group: Communicator) -> Path | None:
    """The folder of the pretrained weights. The first rank of each host fetches them for the others."""
    section = settings.config.model
    family = FAMILIES.get(section.type)
    if not (name := section.pretrained) or family is None or (layout := family.layout) is None:
        return None
    hosts = group.monitor.hosts
    first = hosts.index(hosts[group.rank])

    def fetch() -> str:
        try:
            return str(download(name, layout)) if group.rank == first else ""
        except ValueError as error:
            raise settings.document.error(PRETRAINED, str(error)) from None

    return Path(group.all_gather_object(group.agreeing(fetch))[first])


def matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")


def matching(model: nn.Layer, pattern: str, document: Document, key: Key) -> list[VarBase]:
    """A pattern names parameters and buffers, or layers with all that is in them."""
    state = model.state_dict()  # Unlike named_parameters, it has a tied parameter under each of its names.
    if not (found := [tensor for name, tensor in state.items() if matches(name, pattern)]):
        names = [name for name, layer in model.named_sublayers() if layer.state_dict()] or list(state)
        raise document.error(key, f"{pattern!r} matches nothing. {nearest(pattern, names)}")
    return found


def matching_parameters(model: nn.Layer, patterns: Sequence[str], document: Document, key: Key) -> list[str]:
    """Their names, in the model's order."""
    parameters = dict(model.named_parameters())
    chosen = set[int]()
    for index, pattern in enumerate(patterns):
        found = set(map(id, matching(model, pattern, document, (*key, index))))
        if found.isdisjoint(map(id, parameters.values())):
            raise document.error((*key, index), f"{pattern!r} matches only buffers, which no optimizer trains")
        chosen |= found
    return [name for name, parameter in parameters.items() if id(parameter) in chosen]


def freeze(model: nn.Layer, patterns: Sequence[str], document: Document) -> None:
    frozen = set[int]()
    for index, pattern in enumerate(patterns):
        for tensor in matching(model, pattern, document, ("model", "freeze", index)):
            tensor.stop_gradient = True
            frozen.add(id(tensor))
    if all(parameter.stop_gradient for parameter in model.parameters()):
        raise document.error(("model", "freeze"), "this freezes every parameter, and leaves nothing to train")
    for layer in model.sublayers():
        if isinstance(layer, BatchNormBase) and frozen.issuperset(map(id, layer.parameters() or layer.buffers())):
            layer.use_global_stats = True  # As in eval mode, whatever calls train().
