"""Published weights: config.json and safetensors files, in a folder or on the Hugging Face Hub."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np
import safetensors

from dist_engine import nn
from dist_engine.base.bfloat16 import from_bfloat16
from dist_engine.base.errors import InputError
from dist_engine.base.extras import optional
from dist_engine.base.limits import read_json
from dist_engine.base.reading import retried
from dist_engine.nn.initializer import skipping_initializers
from dist_engine_ops.core.arrays import Array

Model = TypeVar("Model", bound=nn.Layer)

CONFIG, WEIGHTS, INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"
FLOATS = {"F16": "<f2", "F32": "<f4", "F64": "<f8"}


class PixelScaling(NamedTuple):
    """What the data has already done to each channel of pixels from 0 to 1."""

    mean: list[float]
    deviation: list[float]


Sizes = Mapping[str, Callable[[], Any]]  # What the data offers a constructor, each worked out only if it is asked for.


class Layout(Protocol):
    """How one family of models is published. Making one checks the config, before any weights are fetched."""

    changeable: ClassVar[tuple[str, ...]]  # The constructor's arguments that the weights do not decide.

    def __init__(self, config: Mapping[str, Any]) -> None: ...

    def state(self, tensors: Mapping[str, Array]) -> dict[str, Array]:
        """The published tensors as our model's state dict."""

    def arguments(self, state: Mapping[str, Array]) -> dict[str, Any]:
        """For our model's constructor."""

    def for_data(
        self, published: Mapping[str, Any], given: Mapping[str, Any], sizes: Sizes, scaling: PixelScaling | None
    ) -> dict[str, Any]:
        """The arguments for fine-tuning. Raises ValueError if the data or the `given` ones do not suit the weights."""

    def fitted(self, state: Mapping[str, Array], model: Any) -> dict[str, Any]:
        """The state for a model that was made with changed arguments."""


class Files:
    def __init__(self, name_or_folder: str | os.PathLike[str]) -> None:
        self.name = os.fspath(name_or_folder)
        folder = Path(name_or_folder).expanduser()
        self.folder = folder if folder.is_dir() else None
        if folder.is_file():
            raise InputError(f"{self.name} is a file. Give the folder that holds {CONFIG} and {WEIGHTS}.")
        if self.folder is None and (not isinstance(name_or_folder, str) or self.name.startswith((".", "/", "~"))):
            raise InputError(f"there is no folder {self.name}")

    def find(self, file: str) -> Path | None:
        if self.folder is not None:
            return self.folder / file if (self.folder / file).is_file() else None
        hub, errors = optional("huggingface_hub", "pretrained"), optional("huggingface_hub.errors", "pretrained")
        try:
            return Path(hub.hf_hub_download(self.name, file))
        except Exception as error:  # The client lets the errors of its HTTP library through.
            if isinstance(error, errors.EntryNotFoundError) and not isinstance(error, errors.LocalEntryNotFoundError):
                return None
            cause = " ".join(str(error).split())
            raise InputError(
                f"{self.name} is no folder here, and Hugging Face did not give its {file}: {cause}"
            ) from None

    def has(self, file: str) -> bool:
        try:
            return self.find(file) is not None
        except InputError:
            return False

    def require(self, file: str) -> Path:
        if (path := self.find(file)) is None:
            raise InputError(f"{self.name} has no {file}")
        return path

    def read_json(self, file: str) -> dict[str, Any]:
        path = self.require(file)
        try:
            content = retried(lambda: read_json(path), path)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"cannot read {path}: {error}") from None
        if not isinstance(content, dict):
            raise InputError(f"{path} holds no JSON object")
        return content

    def layout(self, kind: type[Layout]) -> Layout:
        config = self.read_json(CONFIG)
        try:
            return kind(config)
        except ValueError as error:
            raise InputError(f"{self.name}: {error}") from None

    def weights(self) -> list[Path]:
        try:
            whole = self.find(WEIGHTS)
        except InputError:  # Offline, nobody can say that there is no such file, and yet shards may be cached.
            if not self.has(INDEX):
                raise
            whole = None
        if whole is not None:
            return [whole]
        if self.find(INDEX) is None:
            raise InputError(
                f"{self.name} has no {WEIGHTS}. Pickled weights, such as pytorch_model.bin, are never loaded, since a "
                "pickle can run code. Convert them to safetensors."
            )
        if not (shards := self.read_json(INDEX).get("weight_map")) or not isinstance(shards, dict):
            raise InputError(f"{self.name}: {INDEX} has no weight_map")
        return [self.require(name) for name in sorted({Path(str(shard)).name for shard in shards.values()})]


def download(name_or_folder: str, layout: type[Layout]) -> Path:
    """A folder on this host that holds the model."""
    files = Files(name_or_folder)
    files.layout(layout)
    return files.weights()[0].parent


def read_tensors(path: Path) -> dict[str, Array]:
    """The floating-point ones; others are counters and masks. Raw bytes are read because NumPy has no bfloat16."""
    try:
        entries = safetensors.deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is not a whole safetensors file ({error}). Download it again.") from None
    tensors = {}
    for name, entry in entries:
        if entry["dtype"] == "BF16":
            tensors[name] = from_bfloat16(np.frombuffer(entry["data"], "<u2")).reshape(entry["shape"])
        elif entry["dtype"] in FLOATS:
            tensors[name] = np.frombuffer(entry["data"], FLOATS[entry["dtype"]]).reshape(entry["shape"])
    return tensors


class Published:
    def __init__(self, name_or_folder: str | os.PathLike[str], layout: type[Layout]) -> None:
        files = Files(name_or_folder)
        self.name = files.name
        self.layout = files.layout(layout)
        tensors = {name: tensor for path in files.weights() for name, tensor in read_tensors(path).items()}
        try:
            self.state = self.layout.state(tensors)
            self.arguments = self.layout.arguments(self.state)
        except KeyError as error:
            raise InputError(f"{self.name} has no floating-point tensor {error}") from None
        except (ValueError, IndexError) as error:
            raise InputError(f"{self.name}: {error}") from None


def loaded(constructor: Callable[..., Model], source: Published, arguments: Mapping[str, Any]) -> Model:
    with skipping_initializers():
        model = constructor(**arguments)
    state = source.layout.fitted(source.state, model)
    own = model.state_dict()
    if missing := own.keys() - state.keys():
        raise InputError(f"{source.name} has no floating-point tensor {min(missing)!r}")
    if unused := state.keys() - own.keys():
        raise InputError(f"{source.name} has a tensor {min(unused)!r}, for which {type(model).__name__} has no place")
    try:
        model.set_state_dict(state)
    except ValueError as error:
        raise InputError(f"{source.name} is of another architecture: in {type(model).__name__}, {error}") from None
    return model.eval()


def require_settings(config: Mapping[str, Any], supported: Mapping[str, tuple[Any, ...]]) -> None:
    """For settings that change what a model computes without showing in its weights."""
    for key, values in supported.items():
        if key in config and config[key] not in values:
            raise ValueError(f"{CONFIG} sets {key} to {config[key]!r}, and only {values[0]!r} is supported")


def architecture(config: Mapping[str, Any]) -> str:
    if "architecture" in config:
        return f"timm's {config['architecture']!r}"
    return f"Transformers' {config['model_type']!r}" if "model_type" in config else f"not named in {CONFIG}"
