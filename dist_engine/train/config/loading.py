"""Reading a config from a file, a shipped config's name or a dict, and writing it back."""

import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import ruamel.yaml

from dist_engine.base.errors import InputError
from dist_engine.base.messages import nearest
from dist_engine.base.reading import exists
from dist_engine.base.urls import Url, location
from dist_engine.train.config.document import STORED_SCALE, Document
from dist_engine.train.config.live import document_with_live
from dist_engine.train.config.schema import Config

ConfigSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

PACKAGE = Path(__file__).parents[2]


def shipped_configs() -> dict[str, Path]:
    """A wheel has them inside the package, and a checkout beside it."""
    folder = PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read_document(source: ConfigSource, overrides: Iterable[str] = ()) -> Document:
    if isinstance(source, Mapping):
        document = document_with_live(source)
        name = "run"
    else:
        if isinstance(path := location(source), Url):
            raise InputError(f"{path}: a config must be a local file. To resume a run there, repeat its command.")
        path = path.expanduser()
        shipped = shipped_configs()
        if str(source) in shipped and not path.is_file():
            path = shipped[str(source)]
        elif not exists(path):
            known = [*shipped, *map(str, path.parent.glob("*.y*ml"))]
            raise InputError(f"{source}: there is no such file or shipped config. {nearest(str(source), known)}")
        is_stored = path.name == "config.yaml" and exists(path.with_name("run.json"))
        document = Document.read(path, str(source), STORED_SCALE if is_stored else 1)
        name = path.stem
    for assignment in overrides:
        document.override(assignment)
    if document.values.get("output") is None:
        document.values["output"] = f"runs/{document.values.get('name') or name}"
    return document


def as_yaml(config: Config) -> str:
    yaml = ruamel.yaml.YAML(typ="safe", pure=True)
    text = io.StringIO()
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    values = config.model_dump(mode="json")
    values["train"]["time_limit"] = config.train.time_limit and config.train.time_limit.total_seconds()
    yaml.dump(values, text)
    return text.getvalue()
