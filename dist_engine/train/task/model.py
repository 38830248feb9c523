"""Building the model that a config describes, at the sizes that the data gives."""

import copy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from dist_engine import nn
from dist_engine.imperative import randomness
from dist_engine.models.families import FAMILIES
from dist_engine.models.published import Layout, PixelScaling, Published, Sizes, loaded
from dist_engine.nn.sync_batch_norm import SyncBatchNorm
from dist_engine.train.config.document import Document
from dist_engine.train.config.references import anchored, resolve
from dist_engine.train.config.validation import blaming, check_names, keyword_parameters
from dist_engine.train.task.fine_tuning import freeze
from dist_engine.train.task.settings import PRETRAINED, Settings

Arguments = dict[str, Any]


class BuiltModel(NamedTuple):
    model: nn.Layer
    arguments: Arguments  # With these the constructor makes another of its shape, with no download.
    takes_ids: bool


def constructor_of(kind: str, document: Document) -> Callable[..., Any]:
    key = ("model", "type")
    return (
        FAMILIES[kind].constructor
        if kind in FAMILIES
        else resolve(anchored(kind, FAMILIES, document, key), document, key)
    )


def build_model(settings: Settings, sizes: Sizes, scaling: PixelScaling | None, downloaded: Path | None) -> BuiltModel:
    config, document = settings.config, settings.document
    constructor = constructor_of(config.model.type, document)
    family = FAMILIES.get(config.model.type)
    randomness.seed(config.seed)
    if config.model.pretrained and family and family.layout:
        model, arguments = pretrained_model(constructor, family.layout, settings, sizes, scaling, downloaded)
    else:
        model, arguments = new_model(constructor, settings, sizes)
    if not isinstance(model, nn.Layer) or all(parameter.stop_gradient for parameter in model.parameters()):
        raise document.error(("model", "type"), "this must give a de.nn.Layer that has parameters to train")
    if (live := document.live.get(config.model.type)) is not None and live.is_made:
        ready_for_training(model)
    freeze(model, config.model.freeze, document)
    embeds = any(isinstance(layer, nn.Embedding) for layer in model.sublayers(include_self=True))
    if config.train.sync_batch_norm:
        SyncBatchNorm.convert_sync_batchnorm(model)
    if config.train.reproducible and uses_sync_batch_norm(model):
        raise document.error(("train", "reproducible"), "a model with SyncBatchNorm cannot be reproducible")
    takes_ids = embeds or "vocabulary" in keyword_parameters(constructor)[0]
    return BuiltModel(model.astype(config.train.dtype), arguments, takes_ids)


def ready_for_training(model: nn.Layer) -> None:
    """A live model may have been used. Single layers that are in eval mode are meant to be."""
    model.clear_gradients()
    if not model.training:
        model.train()


def new_model(constructor: Callable[..., Any], settings: Settings, sizes: Sizes) -> tuple[Any, Arguments]:
    section = settings.config.model
    document = settings.document
    given = section.arguments | ({"pretrained": section.pretrained} if section.pretrained else {})
    check_names(constructor, given, document, ("model",))
    parameters = keyword_parameters(constructor)[0]
    chosen = {*given, *(constructor.keywords if isinstance(constructor, partial) else ())}
    arguments = {name: size() for name, size in sizes.items() if name in parameters and name not in chosen} | given
    for name, parameter in parameters.items():
        if name not in arguments and parameter.default is parameter.empty:
            raise document.error(("model", name), "this key is required by the model's constructor")
    kept = copy.deepcopy(arguments)  # The constructor may change its own.
    with blaming(document, ("model",)):
        return constructor(**arguments), kept


def pretrained_model(
    constructor: Callable[..., Any],
    layout: type[Layout],
    settings: Settings,
    sizes: Sizes,
    scaling: PixelScaling | None,
    downloaded: Path | None,
) -> tuple[Any, Arguments]:
    section = settings.config.model
    try:
        source = Published(downloaded or section.pretrained or "", layout)
        arguments = source.layout.for_data(source.arguments, section.arguments, sizes, scaling)
        return loaded(constructor, source, arguments).train(), arguments
    except ValueError as error:
        raise settings.document.error(PRETRAINED, str(error)) from None


def uses_sync_batch_norm(model: nn.Layer) -> bool:
    return any(isinstance(layer, SyncBatchNorm) for layer in model.sublayers(include_self=True))
