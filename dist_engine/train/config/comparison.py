"""Which differences between two configs would change the result of a run."""

from pathlib import Path
from typing import Any

from dist_engine.base.tree import leaves_of
from dist_engine.distributed.low_rank import DEFAULT_RANK
from dist_engine.train.config.live import is_live
from dist_engine.train.config.schema import Config

FREE_KEYS: dict[str, Any] = {
    **dict.fromkeys(["name", "output", "reader", "metrics", "callbacks", "early_stopping", "report"], True),
    **dict.fromkeys(["checkpoint", "distributed"], True),
    "train": {
        "device",
        "epochs",
        "max_steps",
        "num_workers",
        "time_limit",
        "on_non_finite",
        "log_every_steps",
        "evaluate_every_steps",
    },
}
# Files may move, under these keys and any other that holds a path. What they hold is compared by its fingerprint,
# which also shows whether any have been skipped.
DATA_LOCATIONS = {"data.train", "data.valid", "data.root", "data.url", "data.tokenizer", "data.skip_bad_images"}


def deciding_values(config: Config) -> dict[str, Any]:
    config = config.model_copy(deep=True)
    config.map_references(lambda name, _: Path(name).name)
    values: dict[str, Any] = {"distributed.wire": config.distributed.wire}
    if config.distributed.wire == "low_rank":
        values["distributed.wire_rank"] = config.distributed.wire_rank or DEFAULT_RANK
    for name, value in config.model_dump(mode="json", exclude=FREE_KEYS).items():
        values |= {f"{name}.{key}": item for key, item in value.items()} if isinstance(value, dict) else {name: value}
    for key in ("model.type", "data.type"):
        values[key] = Path(values[key]).name
    if (start := config.start_from) is not None:  # Every run's weights have the same file name.
        values["start_from"] = str(Path(*Path(start).parts[-2:])) if start.suffix == ".safetensors" else start.name
    return values


def holds_path(value: Any) -> bool:
    return any(isinstance(leaf, Path) for leaf in leaves_of(value))


def differences(stored: Config, given: Config) -> list[str]:
    old, new = deciding_values(stored), deciding_values(given)
    locations = DATA_LOCATIONS | {f"data.{key}" for key, value in given.data if holds_path(value)}
    changed = [key for key in old | new if key not in locations and old.get(key) != new.get(key)]
    return [difference(key, old.get(key), new.get(key)) for key in changed]


def difference(key: str, old: Any, new: Any) -> str:
    if key == "model.type" and is_live(old) and is_live(new) and old.split(":")[-1] == new.split(":")[-1]:
        return "the model has other layers or shapes, or is given in another way"
    return f"{key} was {old!r}, is {new!r}"
