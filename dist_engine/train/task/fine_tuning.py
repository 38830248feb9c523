"""`model.pretrained` and `model.freeze`."""

from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from dist_engine import nn
from dist_engine.base.messages import nearest
from dist_engine.comm.communicator import Communicator
from dist_engine.models.published import Published, download, loaded
from dist_engine.nn.layers.batch_normalization import BatchNormBase
from dist_engine.train.config.document import Document
from dist_engine.train.config.loading import Settings
from dist_engine.train.data.encoding import Encoding
from dist_engine.train.task.families import KEY, LAYOUTS


def download_on_each_host(settings: Settings, group: Communicator) -> Path | None:
    """The folder of the pretrained weights. The first rank of each host fetches them for the others."""
    section = settings.config.model
    hosts = group.monitor.hosts
    if not (name := section.pretrained) or section.type not in LAYOUTS:
        return None
    first = hosts.index(hosts[group.rank])

    def fetch() -> str:
        try:
            return str(download(name, LAYOUTS[section.type])) if group.rank == first else ""
        except ValueError as error:
            raise settings.document.error(KEY, str(error)) from None

    return Path(group.all_gather_object(group.agreeing(fetch))[first])


def pretrained_model(
    constructor: Callable[..., nn.Layer],
    settings: Settings,
    downloaded: Path | None,
    sizes: Mapping[str, Callable[[], Any]],
    encoding: Encoding,
) -> tuple[nn.Layer, dict[str, Any]]:
    """The model, and the constructor's arguments that make another of its shape with no download."""
    section = settings.config.model
    document = settings.document
    try:
        source = Published(downloaded or section.pretrained or "", LAYOUTS[section.type])
        arguments = source.arguments | section.arguments
        if section.type == "resnet":
            arguments |= {name: sizes[name]() for name in ("input_shape", "outputs")} | section.arguments
            if settings.config.data.type == "images":
                arguments |= remaining_standardization(arguments, encoding.inputs)
        elif (needed := sizes["vocabulary"]()) > arguments["vocabulary"]:
            raise ValueError(f"it knows {arguments['vocabulary']} tokens and the data has {needed}. Use its tokenizer.")
        elif arguments["context"] > source.arguments["context"]:
            raise ValueError(f"it has {source.arguments['context']} positions, so model.context can be no more")
        return loaded(constructor, source, arguments).train(), arguments
    except ValueError as error:
        raise document.error(KEY, str(error)) from None


def remaining_standardization(wanted: Mapping[str, Any], done: Mapping[str, Any]) -> dict[str, Any]:
    """The model's mean and std are for pixels from 0 to 1, and `images` has already shifted and scaled those."""
    if not wanted["mean"]:
        return {}
    mean = np.subtract(wanted["mean"], done["mean"])
    std = np.array(wanted["std"])
    return {"mean": (mean / done["deviation"]).tolist(), "std": (std / done["deviation"]).tolist()}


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
