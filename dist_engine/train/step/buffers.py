"""Taking back what a step did to a model's buffers, such as BatchNorm's statistics."""

import numpy as np

from dist_engine.nn.layer import Layer
from dist_engine_ops.core.arrays import Array


class Buffers:
    """The model's float buffers as they were when the step began."""

    def __init__(self, model: Layer) -> None:
        self.tensors = [buffer for buffer in model.buffers() if buffer.persistable and buffer.dtype.kind == "f"]
        self._saved = [tensor.numpy() for tensor in self.tensors]
        self._versions = [tensor.inplace_version for tensor in self.tensors]

    def _changed(self) -> list[int]:
        return [index for index, tensor in enumerate(self.tensors) if tensor.inplace_version != self._versions[index]]

    def remember(self) -> None:
        for index in self._changed():
            self._saved[index] = self.tensors[index].numpy()
            self._versions[index] = self.tensors[index].inplace_version

    def are_finite(self) -> bool:
        return all(np.isfinite(self.tensors[index].array).all() for index in self._changed())

    def roll_back(self) -> dict[int, Array]:
        """Returns what each buffer had gained."""
        gains = {index: self.tensors[index].array - self._saved[index] for index in self._changed()}
        for index in gains:
            self.tensors[index].set_value(self._saved[index])
            self._versions[index] = self.tensors[index].inplace_version
        return gains
