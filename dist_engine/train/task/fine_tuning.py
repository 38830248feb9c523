"""`model.pretrained` and `model.freeze`."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from dist_engine import nn
from dist_engine.base.messages import nearest
from dist_engine.comm.communicator import Communicator
from dist_engine.models.families import FAMILIES
from dist_engine.models.published import download
from dist_engine.nn.layers.batch_normalization import BatchNormBase
from dist_engine.train.config.document import Document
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


def freeze(model: nn.Layer, patterns: Sequence[str], document: Document) -> None:
    """A pattern names parameters, or layers with all that is in them."""
    state = model.state_dict()  # Unlike named_parameters, it has a tied parameter under each of its names.
    for index, pattern in enumerate(patterns):
        if not (found := [tensor for name, tensor in state.items() if matches(name, pattern)]):
            names = [name for name, layer in model.named_sublayers() if layer.state_dict()]
            raise document.error(("model", "freeze", index), f"{pattern!r} matches nothing. {nearest(pattern, names)}")
        for tensor in found:
            tensor.stop_gradient = True
    if all(parameter.stop_gradient for parameter in model.parameters()):
        raise document.error(("model", "freeze"), "this freezes every parameter, and leaves nothing to train")
    frozen = {id(tensor) for name, tensor in state.items() if any(matches(name, pattern) for pattern in patterns)}
    for layer in model.sublayers():
        if isinstance(layer, BatchNormBase) and frozen.issuperset(map(id, layer.parameters() or layer.buffers())):
            layer.use_global_stats = True  # As in eval mode, whatever calls train().
