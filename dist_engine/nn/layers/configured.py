"""The base of layers whose settings are attributes."""

from typing import Any

from dist_engine.imperative.core.errors import warn_user
from dist_engine.nn.layer import Layer

# PyTorch's names for settings. PaddlePaddle's are ours after an underscore.
FOREIGN_NAMES = {
    "batch_first": "time_major",
    "beta": "delta",
    "dim": "axis",
    "end_dim": "stop_axis",
    "eps": "epsilon",
    "norm_first": "normalize_before",
    "start_dim": "start_axis",
    "track_running_stats": "use_global_stats",
}


class Configured(Layer):
    """A setting is read at every call. PaddlePaddle's name for it works too, and assigning PyTorch's warns."""

    _name = None  # Subclasses of PaddlePaddle's layers pass it on as `name`.

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name[1:] in vars(self):
            return vars(self)[name[1:]]
        return self.__getattribute__(name)  # For its error, which may have advice.

    def __setattr__(self, name: str, value: Any) -> None:
        ours = FOREIGN_NAMES.get(name, name.removeprefix("_"))
        # A user's subclass may use any name for something else.
        if ours != name and ours in vars(self) and type(self).__module__.startswith(f"{__package__}."):
            if name in FOREIGN_NAMES:
                warn_user(f"{type(self).__name__} never reads `{name}`. The setting that it has for this is `{ours}`.")
            else:
                name = ours
        super().__setattr__(name, value)
