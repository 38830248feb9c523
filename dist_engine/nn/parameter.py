"""Trainable leaves, and the settings that layers accept for them."""

from dataclasses import dataclass

from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.initializer import Initializer
from dist_engine_ops.core.arrays import Array


class Parameter(VarBase):
    persistable = True
    sparse = False  # Its gradient is expected as SelectedRows, so it is kept out of the dense allreduce.
    need_clip = True
    learning_rate = 1.0  # A factor on the optimizer's.

    def __init__(self, array: Array) -> None:
        super().__init__(array)
        self.stop_gradient = False

    @property
    def trainable(self) -> bool:
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self.stop_gradient = not trainable


@dataclass(kw_only=True)
class ParamAttr:
    name: str | None = None
    initializer: Initializer | None = None
    learning_rate: float = 1.0
    trainable: bool = True
    need_clip: bool = True
