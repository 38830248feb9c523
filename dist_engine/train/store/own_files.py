"""The user's files that a run refers to: finding them after the project has moved, and noticing edits to them."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dist_engine.base.messages import warn
from dist_engine.base.reading import if_present
from dist_engine.base.tree import tree_map
from dist_engine.base.urls import Location, Url
from dist_engine.comm.job.world import joined_rank
from dist_engine.train.config.schema import Config


def follow_project(values: dict[str, Any], run: Location) -> None:
    """If a run is no longer where its config says, prefer the files that lie beside it as the originals did."""
    written = Path(str(values.get("output")))
    if isinstance(run, Url) or not written.is_absolute() or written.resolve() == run.resolve():
        return

    def moved(value: Any) -> Any:
        if not isinstance(value, str) or not value.startswith("/"):
            return value
        path, colon, name = value.rpartition(":") if ".py:" in value else (value, "", "")
        beside = Path(os.path.normpath(run.absolute() / os.path.relpath(path, written)))
        return f"{beside}{colon}{name}" if beside.exists() else value

    values.update({key: tree_map(moved, value) for key, value in values.items() if key != "output"})


def code_checksums(config: Config) -> dict[str, str]:
    """Of the files that define the model and the loss or steps, by name. What they import is not followed."""
    references = [config.model.type, config.loss, config.step, *(phase.step for phase in config.phases)]
    paths = [Path(reference.rpartition(":")[0]) for reference in references if reference]
    found = {path.name: if_present(path.read_bytes, path) for path in paths if path.suffix == ".py"}
    return {name: hashlib.sha256(content).hexdigest() for name, content in found.items() if content is not None}


def warn_of_edits(config: Config, recorded: Mapping[str, str]) -> None:
    """An edit is not refused: mending a bug and resuming is an ordinary thing to do."""
    for name, checksum in code_checksums(config).items():
        if recorded.get(name, checksum) != checksum and joined_rank() == 0:
            warn(f"{name} has changed since this run was trained with it, so the same weights may give other results")
