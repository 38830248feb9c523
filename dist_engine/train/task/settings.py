"""Checking a config against the built-in models, kinds of data and losses. It imports none of the user's code."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from dist_engine.base.urls import Location, resolved
from dist_engine.distributed.low_rank import WHOLE_WEIGHTS
from dist_engine.models.families import FAMILIES
from dist_engine.train.config.document import Document, Key
from dist_engine.train.config.optimizers import OPTIMIZERS, RESERVED_ARGUMENTS, OptimizerSection
from dist_engine.train.config.references import anchored
from dist_engine.train.config.schedules import (
    PLAIN_SCHEDULES,
    RATE_FUNCTION,
    SCHEDULE_CLASSES,
    SCHEDULES,
    ScheduleSection,
)
from dist_engine.train.config.schema import Config, ModelSection, TypedSection
from dist_engine.train.config.validation import keyword_parameters, typed_arguments, unknown_key, validated
from dist_engine.train.data.kinds import SOURCES, source_of
from dist_engine.train.task.metrics import METRICS
from dist_engine.train.task.objectives import OBJECTIVES

PRETRAINED = ("model", "pretrained")
BUILT_IN: dict[str | int, Collection[str]] = {
    "loss": OBJECTIVES,
    "metrics": METRICS,
    "optimizer": OPTIMIZERS,
    "schedule": SCHEDULES,
}


@dataclass
class Settings:
    """A checked config, with every path absolute, and the document through which errors can name a line."""

    config: Config
    document: Document

    @classmethod
    def check(cls, document: Document) -> "Settings":
        config = validated(Config, document.values, document)
        if isinstance(config.output, Path):
            config.output = config.output.expanduser().absolute()
        config.data.type = anchored(config.data.type, SOURCES, document, ("data", "type"))
        source = source_of(config.data, document)
        config.data = TypedSection(type=config.data.type, **source.arguments(document))
        model = dict(config.model)
        config.model = checked_model(ModelSection(**source.model_defaults(model) | model), document)
        config.map_references(lambda name, key: anchored(name, built_in_for(key), document, key))
        for key, section in config.update_sections().items():
            require_known_keys(section, document, key)
        if config.reader is not None:
            require_readable(config.data.type, document)
        if config.start_from is not None:
            config.start_from = checked_start(config, document)
        require_usable_wire(config, document)
        return cls(config, document)


def require_usable_wire(config: Config, document: Document) -> None:
    options = config.distributed
    if config.train.reproducible and options.wire != "exact":
        raise document.error(("distributed", "wire"), "a reproducible run needs the exact gradients on the wire")
    if options.wire_rank is not None and options.wire != "low_rank":
        raise document.error(("distributed", "wire_rank"), "it goes with distributed.wire: low_rank")
    if options.wire == "low_rank" and options.shard_optimizer:
        cause = f"low_rank cannot be used with distributed.shard_optimizer, {WHOLE_WEIGHTS}"
        raise document.error(("distributed", "wire"), cause)


def built_in_for(key: Key) -> Collection[str]:
    section = key[-2] if key[-1] == "type" else key[0]
    return () if key[-1] == RATE_FUNCTION else BUILT_IN.get(section, ())


def further_arguments(kind: str) -> list[str] | None:
    """What a built-in optimizer or schedule takes beside its section's own keys. None for one of the user's."""
    if kind in OPTIMIZERS:
        return [name for name in keyword_parameters(OPTIMIZERS[kind].build)[0] if name not in RESERVED_ARGUMENTS]
    if kind in SCHEDULE_CLASSES:
        return [name for name in keyword_parameters(SCHEDULE_CLASSES[kind])[0] if name != "learning_rate"]
    return [] if kind in PLAIN_SCHEDULES else None


def require_known_keys(section: OptimizerSection | ScheduleSection, document: Document, key: Key) -> None:
    further = further_arguments(section.type)
    for name in section.arguments:
        if name == "learning_rate":
            raise document.error((*key, name), "unknown key. Did you mean 'optimizer.lr'?")
        if further is not None and name not in further:
            raise document.error((*key, name), unknown_key(name, [*type(section).model_fields, *further]))


def require_readable(kind: str, document: Document) -> None:
    """By a reader of the user's."""
    if kind in SOURCES and kind != "arrays":
        raise document.error(("reader",), f"it goes with your own data or arrays. {kind} data has a reader already.")


def checked_start(config: Config, document: Document) -> Location:
    assert config.start_from is not None
    path = config.start_from
    if isinstance(path, Path):
        path = document.path(("start_from",), path)
    if Path(resolved(path)).is_relative_to(resolved(config.output)):
        raise document.error(("start_from",), "it lies in this run's own output. Give the new run another output.")
    return path


def checked_model(section: ModelSection, document: Document) -> ModelSection:
    kind = anchored(section.type, FAMILIES, document, ("model", "type"))
    arguments = section.arguments
    if kind in FAMILIES:
        arguments = typed_arguments(FAMILIES[kind].constructor, arguments, document, ("model",))
    if not section.pretrained:
        return ModelSection(type=kind, freeze=section.freeze, **arguments)
    if kind in FAMILIES:
        require_changeable(section, document)
    given = {name: arguments[name] for name in section.arguments}  # The published sizes take the place of defaults.
    return ModelSection(type=kind, pretrained=located(section.pretrained, document), freeze=section.freeze, **given)


def require_changeable(section: ModelSection, document: Document) -> None:
    if (layout := FAMILIES[section.type].layout) is None:
        published = " and ".join(sorted(name for name, family in FAMILIES.items() if family.layout))
        raise document.error(PRETRAINED, f"there are pretrained weights for {published}, not for {section.type}")
    for key in section.arguments:
        if key not in layout.changeable:
            allowed = ", ".join(layout.changeable)
            raise document.error(("model", key), f"the pretrained weights decide this. You may set {allowed}.")


def located(pretrained: str, document: Document) -> str:
    """A folder's absolute path, or a name on Hugging Face."""
    path = document.path(PRETRAINED, pretrained)
    if not path.exists() and pretrained.startswith((".", "/", "~")):
        raise document.error(PRETRAINED, f"there is no folder {path}")
    return str(path) if path.exists() else pretrained
