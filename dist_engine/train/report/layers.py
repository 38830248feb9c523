"""The summary of a model. Hooks take its shapes from the first forward pass that the run makes anyway."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from dist_engine.base.messages import aligned, log
from dist_engine.base.tree import leaves_of
from dist_engine.distributed.probe import probing
from dist_engine.imperative.core.hooks import HookHandle
from dist_engine.imperative.lod_tensor import LoDTensor
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer

SCREEN_ROWS = 10
HEADINGS = ("layer", "type", "output", "parameters", "")


class Row(NamedTuple):
    name: str
    kind: str
    output: str
    parameters: int  # With those of its sublayers.
    frozen: int

    def cells(self) -> tuple[str, ...]:
        mark = "frozen" if self.frozen == self.parameters else f"{self.frozen:,} frozen"
        return self.name, self.kind, self.output, f"{self.parameters:,}", mark if self.frozen else ""


def shapes_of(output: Any) -> str:
    tensors = [leaf.values if isinstance(leaf, LoDTensor) else leaf for leaf in leaves_of(output)]
    shapes = [str(list(tensor.shape)) for tensor in tensors if isinstance(tensor, VarBase)]
    return " ".join(shapes[:3] + ["..."] * (len(shapes) > 3))


def as_text(rows: list[Row]) -> list[str]:
    return [f"  {line}" for line in aligned([HEADINGS, *(row.cells() for row in rows)], "<<<><")]


def outline(rows: list[Row]) -> list[Row]:
    """The deepest level of the layers with parameters that fits the screen, or else the top one."""
    rows = [row for row in rows[1:] if row.parameters] or rows[:1]
    levels = []
    for depth in range(max(row.name.count(".") for row in rows) + 1):
        kept = [row for row in rows if row.name.count(".") <= depth]
        parents = {row.name.rpartition(".")[0] for row in kept}
        levels.append([row for row in kept if row.name not in parents])
    return next((level for level in reversed(levels) if len(level) <= SCREEN_ROWS), levels[0])


class LayerSummary:
    def __init__(self, model: Layer, say: Callable[[str], None], ends_with_forward: bool) -> None:
        self._ends_with_forward = ends_with_forward
        self._model, self._say = model, say
        self._outputs: dict[str, str] = {}
        self._hooks: list[HookHandle] = []

    @contextmanager
    def listening(self) -> Iterator[None]:
        """The summary is printed as soon as the model has given its first output, or else by `show`."""
        layers = self._model.named_sublayers(include_self=True)
        self._hooks = [layer.register_forward_post_hook(partial(self._note, name)) for name, layer in layers]
        try:
            yield
        finally:
            self._stop_listening()

    def _stop_listening(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()

    def _note(self, name: str, layer: Layer, inputs: Any, output: Any) -> None:
        if probing.get():  # A trial call has other samples.
            return
        self._outputs.setdefault(name, shapes_of(output))
        if layer is self._model and self._ends_with_forward:
            self.show()

    def show(self) -> None:
        """Once. A step of the user's may call any of the layers, in any order."""
        if self._hooks:
            self._stop_listening()
            self._print()

    def rows(self) -> list[Row]:
        """The whole model first. A layer that was not called, such as a list of layers, has no shape."""
        rows = []
        for name, layer in self._model.named_sublayers(include_self=True):
            sizes = [(parameter.size, parameter.stop_gradient) for parameter in layer.parameters()]
            counts = sum(size for size, _ in sizes), sum(size for size, frozen in sizes if frozen)
            rows.append(Row(name or "(model)", type(layer).__name__, self._outputs.get(name, ""), *counts))
        return rows

    def _print(self) -> None:
        rows = self.rows()
        shown = outline(rows)
        for line in as_text(shown[:SCREEN_ROWS]):
            self._say(line)
        if len(shown) > SCREEN_ROWS:
            self._say(f"  and {len(shown) - SCREEN_ROWS} more, in logs/rank-0.log")
        log.info("all layers:\n%s", "\n".join(as_text(rows)))
