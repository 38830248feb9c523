"""Where a variable's memory lives: on the host, or on a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from dist_engine.base.errors import InputError
from dist_engine.base.extras import optional
from dist_engine_ops.core import gpu
from dist_engine_ops.core.arrays import Array

GPU_NAMES = ("gpu", "gpu:0", "cuda", "cuda:0")


@dataclass(frozen=True)
class Place:
    kind: str = "cpu"

    def __post_init__(self) -> None:
        if self.kind in GPU_NAMES:
            require_gpu(self.kind)
            object.__setattr__(self, "kind", "gpu")
        elif self.kind != "cpu":
            raise InputError(
                f"the place {self.kind!r} is not available: there are 'cpu' and 'gpu'. A process uses one GPU, which "
                "CUDA_VISIBLE_DEVICES chooses."
            )

    def is_cpu_place(self) -> bool:
        return self.kind == "cpu"

    def is_gpu_place(self) -> bool:
        return self.kind == "gpu"

    def __repr__(self) -> str:
        return "Place(cpu)" if self.is_cpu_place() else "Place(gpu:0)"


CPU = _current = Place()


def require_gpu(name: str) -> None:
    if gpu.cupy is None:
        try:
            cupy = optional("cupy", "gpu")
            cupy.zeros(1)
        except (InputError, ImportError, RuntimeError) as error:  # CuPy's errors from CUDA are RuntimeErrors.
            raise InputError(f"the place {name!r} is not available: {error}") from None
        gpu.cupy = cupy


def as_place(place: Place | str | None) -> Place:
    """None stands for the current device."""
    return _current if place is None else place if isinstance(place, Place) else Place(place)


def set_device(device: str) -> Place:
    """From now on, new tensors and parameters are made there."""
    global _current
    _current = as_place(device)
    return _current


def get_device() -> str:
    return "cpu" if _current.is_cpu_place() else "gpu:0"


def is_compiled_with_cuda() -> bool:
    """Whether the place "gpu" can be used, which is what programs ask it for."""
    try:
        require_gpu("gpu")
    except InputError:
        return False
    return True


def CPUPlace() -> Place:
    return CPU


@contextmanager
def device_scope(place: Place) -> Iterator[None]:
    """`set_device` for one block."""
    global _current
    previous, _current = _current, place
    try:
        yield
    finally:
        _current = previous


def place_of(array: Array) -> Place:
    return Place("gpu") if isinstance(array, gpu.GpuArray) else CPU


def moved(array: Array, place: Place | str | None = None) -> Array:
    """`array` itself if it is there already."""
    return gpu.to_host(array) if as_place(place).kind == "cpu" else gpu.to_gpu(array)
