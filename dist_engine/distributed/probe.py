"""Calling a model again on other rows of its input, to learn how it treats a batch. Such a call leaves no trace."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from dist_engine.base.tree import leaves_of, tree_map
from dist_engine.comm.job.world import alone
from dist_engine.imperative import randomness
from dist_engine.imperative.autograd.rehearsal import rehearsal
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.modes import no_grad
from dist_engine.imperative.core.tracer import full_precision, tracer_mode
from dist_engine.imperative.lod_tensor import LoDTensor
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer
from dist_engine_ops.core.arrays import Array, Shape

# The axis that holds the samples in each random tensor of a model, by its line, its number and the model's mode.
BatchAxes = dict[tuple[str, int, bool], int | None]

probing = ContextVar("probing", default=False)


class Rows:
    """An input that knows its samples, which its tensors' shapes need not show."""

    def __len__(self) -> int:
        raise NotImplementedError

    def picked(self, rows: Array, scales: Array | None) -> "Rows":
        """As for `Probe.call_on`."""
        raise NotImplementedError


def has_rows(value: Any) -> bool:
    return isinstance(value, LoDTensor | Rows) or (isinstance(value, VarBase | np.ndarray) and value.ndim > 0)


class Probe:
    """One call of a model. Its batch is the first input that has rows, and every other of that length."""

    def __init__(self, model: Layer, inputs: Sequence[Any], keywords: Mapping[str, Any], axes: BatchAxes) -> None:
        self.model, self._inputs, self._keywords, self._axes = model, inputs, keywords, axes
        self._samples: dict[str, Any] = {"first": 0, "count": 0, "step": 0}  # As they stood when the call began.
        self.communicated = False

    @cached_property
    def rows(self) -> int:
        return next((len(leaf) for leaf in leaves_of((self._inputs, self._keywords)) if has_rows(leaf)), 0)

    def call(self, rank: int | None = None) -> Any:
        """The call itself. Its random tensors follow the sample along whichever axis grows with the batch."""
        state = randomness.state()
        outer = state.call
        samples = state.open_batches[-1] if state.open_batches else None
        if samples is not None:
            self._samples = vars(samples).copy()
        # A plain function, unlike a method, is shared and not copied by a snapshot of the state.
        state.call = outer or randomness.ModelCall(lambda *draw: self._batch_axis(*draw), rank)
        try:
            return self.model(*self._inputs, **self._keywords)
        finally:
            state.call = outer
            if samples is not None:  # A loader's batch gets its number at its first mask, and trials must repeat those.
                self._samples["step"] = samples.step

    @contextmanager
    def rehearsing(self) -> Iterator[None]:
        """Whatever the block does to the model and to the random state is taken back, and it communicates nothing."""
        with ExitStack() as scopes:
            scopes.callback(probing.reset, probing.set(True))
            for scope in (rehearsal(self.model), randomness.replaying(randomness.snapshot()), alone(), no_grad()):
                scopes.enter_context(scope)
            scopes.enter_context(tracer_mode("recorder", None))
            scopes.enter_context(full_precision())
            yield

    def call_on(self, rows: Array, first: int, scales: Array | None = None) -> Any:
        """Inside `rehearsing`. The rows stand `first` places after the call's own.

        scales: a factor for each row. Of these, integers take only 0.
        """

        def picked(leaf: Any) -> Any:
            if not has_rows(leaf) or len(leaf) != self.rows:
                return leaf
            if isinstance(leaf, Rows):
                return leaf.picked(rows, scales)
            if scales is None or not isinstance(leaf, VarBase) or leaf.dtype.kind == "b":
                return leaf[rows]
            factors = scales if leaf.dtype.kind in "fc" else scales != 0
            return leaf[rows] * factors.reshape(-1, *[1] * (leaf.ndim - 1)).astype(leaf.dtype)

        samples = randomness.Samples(**self._samples)
        randomness.state().open_batches = [replace(samples, first=samples.first + first, count=len(rows))]
        inputs, keywords = tree_map(picked, (self._inputs, self._keywords))
        return Probe(self.model, inputs, keywords, self._axes).call()

    def _batch_axis(self, number: int, shape: Shape) -> int | None:
        key = (user_line(), number, self.model.training)
        if key not in self._axes and number < 0 and self._surely_leads(shape):
            self._axes[key] = 0  # Most models have dropout, nearly always of this form, and are spared a trial.
        if key not in self._axes and self.rows:
            of_two, of_three = self._noise_shapes(2), self._noise_shapes(3)
            for draw in of_two.keys() & of_three.keys():
                lengths = enumerate(zip(of_two[draw], of_three[draw], strict=False))
                self._axes[draw] = next((axis for axis, (two, three) in lengths if two != three), None)
            self._axes.setdefault(key, 0)
        axis = self._axes.get(key, 0)
        return axis if axis is None or axis < len(shape) else None

    def _surely_leads(self, shape: Shape) -> bool:
        """Whether the first axis has an entry a sample, and the tensor looks neither time-first nor like a weight."""
        if shape[:1] != (self.rows,) or (len(shape) == 3 and shape[1] == self.rows):
            return False
        return not any(each.array.shape in (shape, shape[::-1]) for each in self.model.parameters())

    def _noise_shapes(self, rows: int) -> dict[tuple[str, int, bool], Shape]:
        shapes = {}

        def note(number: int, shape: Shape) -> None:
            shapes[user_line(), number, self.model.training] = shape

        try:
            with self.rehearsing():
                randomness.state().call = randomness.ModelCall(note, None)
                self.call_on(np.arange(rows) % self.rows, 0)
        except Exception:  # The model takes no such batch. Its draws are judged by their first axis.
            return {}
        return shapes
