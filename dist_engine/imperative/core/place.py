"""Where a variable's memory lives."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    kind: str = "cpu"

    def __post_init__(self) -> None:
        if self.kind != "cpu":
            raise ValueError(f"the place {self.kind!r} is not available: dist-engine computes on the CPU only")

    def is_cpu_place(self) -> bool:
        return self.kind == "cpu"

    def __repr__(self) -> str:
        return f"Place({self.kind})"


CPU = Place()


def as_place(place: Place | str | None) -> Place:
    return Place(place) if isinstance(place, str) else place or CPU


def set_device(device: str) -> Place:
    """For scripts written for PaddlePaddle. Any device but "cpu" is refused."""
    return as_place(device)
