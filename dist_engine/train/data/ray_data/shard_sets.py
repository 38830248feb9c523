"""The shards that stand for a config's Ray Datasets.

Each run of a pipeline gets a new folder, which never changes. It is whole once it has its manifest, and belongs to a
run once that run's config.yaml names it.
"""

import json
import os
import uuid
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from dist_engine.base.errors import InputError
from dist_engine.base.messages import note
from dist_engine.base.reading import ReadError, exists, names_in
from dist_engine.base.tree import leaves_of
from dist_engine.base.urls import Location, Url, location
from dist_engine.train.config.document import STORED_SCALE, parse
from dist_engine.train.config.live import is_ray_dataset, refusal
from dist_engine.train.config.schema import Config
from dist_engine.train.data.files import size_of, under
from dist_engine.train.data.ray_data.pipeline import STARTED, Sizes, pipeline_checksum, store, write_shards
from dist_engine.train.data.text_files import read_bytes

KINDS = ("table", "series", "sentences", "arrays")
MANIFEST = "_manifest.json"


class RayDatasets:
    """Those of a config that has any. Only rank 0 writes or removes shards."""

    def __init__(self, config: Mapping[str, Any], datasets: dict[str, Any]) -> None:
        self._config = config
        self._datasets = datasets
        self._place = config["data"].get("shards")
        if not isinstance(self._place, str | os.PathLike | None):
            raise refusal(("data", "shards"), "should be the path or URL of a folder")

    @classmethod
    def of(cls, config: Any) -> "RayDatasets | None":
        data = config.get("data") if isinstance(config, Mapping) else None
        if not isinstance(data, Mapping) or data.get("type") not in KINDS:
            return None
        datasets = {key: data[key] for key in ("train", "valid") if is_ray_dataset(data.get(key))}
        return cls(config, datasets) if datasets else None

    def config_with(self, folders: Mapping[str, Location] | None) -> dict[str, Any]:
        """Without `folders`, any folder stands in, so that the other keys can be checked before a pipeline runs."""
        data = {key: value for key, value in self._config["data"].items() if key != "shards"}
        return {**self._config, "data": data | dict(folders or dict.fromkeys(self._datasets, Path("/")))}

    def _root(self, output: Location) -> Location:
        root = output.with_name(f"{output.name}.shards") if self._place is None else location(self._place)
        return root if isinstance(root, Url) else root.expanduser().absolute()

    def prepare(self, config: Config, afresh: bool) -> tuple[dict[str, Location], bool]:
        """The folder of each Dataset, and whether any is that of the run in the output, and not new."""
        root = self._root(config.output)
        stored = {} if afresh else stored_data(config.output)
        arrays = array_names(config.data.arguments) if config.data.type == "arrays" else None
        folders = {}
        has_reused = False
        for key, dataset in self._datasets.items():
            pipeline = [pipeline_checksum(dataset), arrays]
            earlier = root / name if (name := Path(str(stored.get(key, ""))).name) else None
            if earlier and not (fault := fault_of(earlier, pipeline)):
                note(
                    f"data.{key}: using the run's shards in {earlier}. The Ray pipeline is not run again, whatever has "
                    "changed in its input. To run it, pass overwrite=True or accept_changed_data=True to fit, or "
                    "delete that folder."
                )
                folders[key] = earlier
                has_reused = True
                continue
            folders[key] = root / f"{key}-{owner_of(config.output)}-{uuid.uuid4().hex[:8]}"
            note(f"data.{key}: running the Ray pipeline into {folders[key]}" + (f", as {fault}" if earlier else ""))
            try:
                write_set(dataset, folders[key], arrays, pipeline)
            except InputError as error:
                raise refusal(("data", key), str(error)) from None
        return folders, has_reused

    def remove_others(self, config: Config) -> None:
        """Those that were written for this output, and that its run does not name."""
        root = self._root(config.output)
        used = {Path(str(config.data.arguments.get(key))).name for key in self._datasets}
        own = tuple(f"{key}-{owner_of(config.output)}-" for key in self._datasets)
        with suppress(ReadError):
            for name in set(names_in(root)) - used:
                if name.startswith(own):
                    remove(root / name)


def array_names(keys: Mapping[str, Any]) -> list[str]:
    return sorted(set(filter(None, leaves_of([keys.get("x") or "x", keys.get("y") or "y", keys.get("split_by")]))))


def owner_of(output: Location) -> str:
    """Several runs may keep their shards in one place."""
    return f"{zlib.crc32(os.fsencode(output)):08x}"


def stored_data(output: Location) -> dict[str, Any]:
    """The `data` section of the run in `output`. A run that cannot be read is refused when it is claimed."""
    file = output / "config.yaml"
    if not exists(file):
        return {}
    text = read_bytes(file)
    with suppress(InputError, LookupError, TypeError, ValueError):
        return dict(parse(text, str(file), STORED_SCALE)[0]["data"])
    return {}


def sizes_in(folder: Location) -> Sizes:
    return {file.name: size_of(file) for file in under(folder)}


def fault_of(folder: Location, pipeline: list[Any]) -> str:
    """Why a run's shards cannot stand for this pipeline. Empty if they can."""
    if not exists(folder / MANIFEST):
        return f"the run's shards are not in {folder}"
    with suppress(json.JSONDecodeError):
        manifest = json.loads(read_bytes(folder / MANIFEST))
        if manifest["pipeline"] != pipeline:
            return "it has changed since the run's shards were written"
        if manifest["sizes"] == sizes_in(folder):
            return ""
    return f"the run's shards in {folder} are damaged"


def write_set(dataset: Any, folder: Location, arrays: list[str] | None, pipeline: list[Any]) -> None:
    try:
        store(folder / STARTED, b"")
        if not (sizes := write_shards(dataset, folder, arrays)):
            raise InputError("the Ray Dataset has no rows")
        if odd := sorted(sizes.items() ^ sizes_in(folder).items()):
            raise InputError(
                f"{folder / odd[0][0]} is not here as Ray's tasks wrote it. Do all nodes share the folder?"
            )
        store(folder / MANIFEST, json.dumps({"pipeline": pipeline, "sizes": sizes}, sort_keys=True).encode())
    except BaseException:
        remove(folder)
        raise


def remove(folder: Location) -> None:
    """Shards that stay behind only take room."""
    with suppress(OSError, ReadError):
        for name in sorted(names_in(folder)):  # The manifest is first, so the rest never passes for whole.
            (folder / name).unlink()
        folder.rmdir()
