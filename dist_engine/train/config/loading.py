"""From a file, a shipped config's name or a dict to a checked config. It imports none of the user's code."""

import io
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import ruamel.yaml

from dist_engine import models
from dist_engine.base.errors import InputError
from dist_engine.base.messages import nearest
from dist_engine.train.config.document import Document
from dist_engine.train.config.references import anchored
from dist_engine.train.config.schema import Config, ModelSection, TypedSection
from dist_engine.train.config.validation import typed_arguments, validated
from dist_engine.train.data.kinds import SOURCES
from dist_engine.train.task.families import checked_pretrained
from dist_engine.train.task.objectives import OBJECTIVES

Source: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

MODELS: dict[str, type] = {
    "mlp": models.MLP,
    "cnn": models.CNN,
    "resnet": models.ResNet,
    "gpt": models.GPT,
    "text_classifier": models.TextClassifier,
}
PACKAGE = Path(__file__).parents[2]


def shipped_configs() -> dict[str, Path]:
    """A wheel has them inside the package, and a checkout beside it."""
    folder = PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read_document(source: Source, overrides: Iterable[str] = ()) -> Document:
    if isinstance(source, Mapping):
        document = Document.of(source)
        name = "run"
    else:
        path = Path(source).expanduser()
        shipped = shipped_configs()
        if str(source) in shipped and not path.is_file():
            path = shipped[str(source)]
        elif not path.exists():
            known = [*shipped, *map(str, path.parent.glob("*.y*ml"))]
            raise InputError(f"{source}: there is no such file or shipped config. {nearest(str(source), known)}")
        document = Document.read(path, str(source))
        name = path.stem
    for assignment in overrides:
        document.override(assignment)
    if document.values.get("output") is None:
        document.values["output"] = f"runs/{document.values.get('name') or name}"
    return document


@dataclass
class Settings:
    """A checked config, with every path absolute, and the document through which errors can name a line."""

    config: Config
    document: Document

    @classmethod
    def check(cls, document: Document) -> "Settings":
        config = validated(Config, document.values, document)
        config.output = config.output.expanduser().absolute()
        config.data = checked_data(config.data, document)
        config.model = checked_model(with_defaults_for_data(config), document)
        if config.loss is not None:
            config.loss = anchored(config.loss, OBJECTIVES, document, ("loss",))
        for name, references in config.listed_references().items():
            references[:] = [anchored(each, (), document, (name, at)) for at, each in enumerate(references)]
        if config.train.reproducible and config.distributed.wire != "exact":
            raise document.error(("distributed", "wire"), "a reproducible run needs the exact gradients on the wire")
        return cls(config, document)


def with_defaults_for_data(config: Config) -> ModelSection:
    if config.data.type not in SOURCES:
        return config.model
    source = SOURCES[config.data.type].model_validate(config.data.arguments)
    model = dict(config.model)
    return ModelSection(**source.model_defaults(model) | model)


def checked_model(section: ModelSection, document: Document) -> ModelSection:
    kind = anchored(section.type, MODELS, document, ("model", "type"))
    arguments = section.arguments
    if kind in MODELS:
        arguments = typed_arguments(MODELS[kind], arguments, document, ("model",))
    pretrained = section.pretrained and checked_pretrained(section, kind in MODELS, document)
    if pretrained:  # The published sizes take the place of the defaults.
        arguments = {name: arguments[name] for name in section.arguments}
    return ModelSection(type=kind, pretrained=pretrained or None, freeze=section.freeze, **arguments)


def checked_data(section: TypedSection, document: Document) -> TypedSection:
    kind = anchored(section.type, SOURCES, document, ("data", "type"))
    if kind not in SOURCES:
        return TypedSection(type=kind, **section.arguments)
    arguments = dict(validated(SOURCES[kind], section.arguments, document, ("data",)))
    for key, value in arguments.items():
        if isinstance(value, Path):
            arguments[key] = path = document.path(("data", key), value)
            if not path.exists():
                raise document.error(("data", key), f"there is no file or folder {path}")
    if (name := arguments.get("tokenizer")) and (path := document.path(("data", "tokenizer"), name)).exists():
        arguments["tokenizer"] = str(path)
    return TypedSection(type=kind, **arguments)


def as_yaml(config: Config) -> str:
    yaml = ruamel.yaml.YAML(typ="safe", pure=True)
    text = io.StringIO()
    yaml.default_flow_style, yaml.sort_base_mapping_type_on_output = False, False  # type: ignore[assignment]
    values = config.model_dump(mode="json")
    values["train"]["time_limit"] = config.train.time_limit and config.train.time_limit.total_seconds()
    yaml.dump(values, text)
    return text.getvalue()
