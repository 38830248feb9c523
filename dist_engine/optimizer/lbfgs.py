"""Limited-memory BFGS. It works on the host, on all trainable parameters as one vector."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from dist_engine.base.tree import tree_map
from dist_engine.imperative.core.errors import warn_user
from dist_engine.imperative.core.modes import enable_grad
from dist_engine.imperative.core.variable import update_settings
from dist_engine.imperative.varbase import VarBase
from dist_engine.optimizer.agreement import active_reducer, agreed_loss, require_exact_gradients
from dist_engine.optimizer.line_search import LinePoint, WolfeSearch
from dist_engine.optimizer.lr import LRScheduler
from dist_engine.optimizer.optimizer import Optimizer, ParameterEntry
from dist_engine.optimizer.runs import Clip
from dist_engine.optimizer.settings import WeightDecay, has_decay
from dist_engine.regularizer import L2Decay
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.gpu import to_host
from dist_engine_ops.core.selected_rows import SelectedRows

LEAST_CURVATURE = 1e-10  # A step along which the gradient grew less would spoil the estimate.


def dot(x: Array, y: Array) -> float:
    """NumPy's pairwise sum has one order on every processor, which BLAS's has not."""
    return float(np.multiply(x, y, dtype=np.float64).sum())


def largest(vector: Array) -> float:
    return float(np.abs(vector).max(initial=0))


def joined(arrays: Sequence[Array]) -> Array:
    """In float32 at least."""
    return np.concatenate([np.empty(0, np.float32), *(to_host(array).reshape(-1) for array in arrays)])


@dataclass
class CurvatureHistory:
    """The past steps, from which the inverse Hessian is estimated. The names are those of PaddlePaddle's state."""

    shapes: list[list[int] | None] = field(default_factory=list)  # Of the parameters, with None for a frozen one.
    func_evals: int = 0
    n_iter: int = 0
    d: Array | None = None  # The latest direction, the length of the step along it, and the gradient before that.
    alpha: float = 0.0
    prev_flat_grad: Array | None = None
    old_sk: list[Array] = field(default_factory=list)  # Steps, the gradient's changes, and 1 over their products.
    old_yk: list[Array] = field(default_factory=list)
    ro: list[float] = field(default_factory=list)
    H_diag: float = 1.0

    def learn(self, grad: Array, size: int) -> None:
        """From the gradient after the latest step. The oldest steps go, so that `size` are left."""
        if self.d is None:
            return
        step = self.alpha * self.d
        change = grad - self.prev_flat_grad
        if (curvature := dot(change, step)) > LEAST_CURVATURE:
            self.old_sk = [*self.old_sk, step][-size:]
            self.old_yk = [*self.old_yk, change][-size:]
            self.ro = [*self.ro, 1 / curvature][-size:]
            self.H_diag = curvature / dot(change, change)

    def direction(self, grad: Array) -> Array:
        """By the two-loop recursion."""
        past = list(zip(self.old_sk, self.old_yk, self.ro, strict=True))
        direction = -grad
        weights = []
        for step, change, inverse in reversed(past):
            weights.append(dot(step, direction) * inverse)
            direction -= weights[-1] * change
        direction *= self.H_diag
        for step, change, inverse in past:
            direction += (weights.pop() - dot(change, direction) * inverse) * step
        return direction


class ClosureLoss:
    """The closure as a function of one vector, with the same value and gradient on every worker."""

    def __init__(self, closure: Callable[[], Any], entries: Sequence[ParameterEntry]) -> None:
        self._closure = closure
        self._entries = entries
        self.calls = 0
        self.first_result: Any = None

    def position(self) -> Array:
        return joined([entry.parameter.array for entry in self._entries])

    def move_to(self, position: Array) -> None:
        start = 0
        for entry in self._entries:
            parameter = entry.parameter
            parameter.array[...] = position[start : start + parameter.size].reshape(parameter.shape)
            parameter.version.bump("an optimizer step")
            start += parameter.size

    def evaluate(self) -> tuple[float, Array]:
        with enable_grad():
            result = self._closure()
        if not self.calls:
            self.first_result = result
        self.calls += 1
        grad = self._gradient()
        # Only now, as a layer that was added after wrapping gets its reducer in backward.
        require_exact_gradients((entry.accumulator for entry in self._entries), "LBFGS")
        reducer = active_reducer(entry.accumulator for entry in self._entries)
        loss = agreed_loss(None if result is None else float(result), grad, reducer)
        return loss + self._add_penalties(grad), grad

    def _gradient(self) -> Array:
        parts = []
        for entry in self._entries:
            held = entry.accumulator.gradient
            held = held.to_dense() if isinstance(held, SelectedRows) else held
            parts.append(np.zeros(entry.parameter.size, entry.parameter.dtype) if held is None else held)
        return joined(parts)

    def _add_penalties(self, grad: Array) -> float:
        """Returns their value, as the line search needs a loss that fits the gradient."""
        total = 0.0
        start = 0
        for entry in self._entries:
            if has_decay(entry.settings) and entry.accumulator.gradient is not None:
                penalty = entry.settings["penalty"] or L2Decay(entry.settings["weight_decay"])
                values = joined([entry.parameter.array])
                grad[start : start + len(values)] += penalty.gradient(values)
                total += float(penalty.terms(values).sum(dtype=np.float64))
            start += entry.parameter.size
        return total


class LBFGS(Optimizer):
    """`step(closure)` runs up to `max_iter` iterations. The closure clears the gradients, calls backward, and returns
    the loss. Under DataParallel all workers call it equally often, and end with the same bits.
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler = 1.0,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        parameters: Iterable[Any] | None = None,
        weight_decay: WeightDecay = None,
        grad_clip: Clip | None = None,
    ) -> None:
        self.max_iter = max_iter
        self.max_eval = max_iter * 5 // 4 if max_eval is None else max_eval
        self.tolerance_grad = tolerance_grad
        self.tolerance_change = tolerance_change
        self.history_size = history_size
        self.line_search_fn = line_search_fn
        self._history = CurvatureHistory()
        super().__init__(learning_rate, parameters, weight_decay, grad_clip)
        self._check_options()

    def _check_options(self) -> None:
        if self.line_search_fn not in (None, "strong_wolfe"):
            raise ValueError(f"LBFGS's line_search_fn is None or 'strong_wolfe', not {self.line_search_fn!r}")
        if self.history_size < 1:
            raise ValueError(f"LBFGS's history_size must be at least 1, not {self.history_size}")
        if self._clips:
            raise ValueError("LBFGS takes no grad_clip, as it estimates curvature from the true gradients")
        if any(entry.parameter.slot and entry.parameter.slot.bucket.shard for entry in self._entries):
            raise ValueError(
                "LBFGS keeps its whole history on every worker, so it cannot run under shard_optimizer=True"
            )
        if any(entry.settings["learning_rate"] != 1 and not entry.parameter.stop_gradient for entry in self._entries):
            raise ValueError(
                "LBFGS has one step length, so a group or a parameter can have no learning_rate of its own"
            )

    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """Returns what the closure's first call returned."""
        if self._settings_seen != update_settings.count:
            self._prepare()
        self._check_options()
        shapes = [None if entry.parameter.stop_gradient else list(entry.parameter.shape) for entry in self._entries]
        if shapes != self._history.shapes:  # The past steps were those of other parameters.
            self._history = CurvatureHistory(shapes, self._history.func_evals, self._history.n_iter)
        objective = ClosureLoss(closure, [entry for entry in self._entries if not entry.parameter.stop_gradient])
        self._iterate(objective)
        self._history.func_evals += objective.calls
        return objective.first_result

    def minimize(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("LBFGS evaluates the loss many times, so it has no minimize. Write step(closure).")

    def _iterate(self, objective: ClosureLoss) -> None:
        history = self._history
        loss, grad = objective.evaluate()
        self._warn_of_idle_parameters()
        for iteration in range(1, self.max_iter + 1):
            if not math.isfinite(loss + largest(grad)):
                warn_user("LBFGS stops, as the loss or its gradient is not finite")
                return
            if largest(grad) <= self.tolerance_grad:
                return
            direction = self._next_direction(grad)
            start = LinePoint(0.0, loss, dot(grad, direction), grad)
            if start.slope > -self.tolerance_change:
                return
            origin = objective.position()
            if self.line_search_fn is not None:
                history.alpha, loss, _, grad = self._search(objective, origin, direction, start)
            objective.move_to(origin + history.alpha * direction)
            if self.line_search_fn is None and iteration < self.max_iter:
                loss, grad = objective.evaluate()
            moved = history.alpha * largest(direction)
            stalled = moved <= self.tolerance_change or abs(loss - start.loss) < self.tolerance_change
            if stalled or objective.calls >= self.max_eval:
                return

    def _next_direction(self, grad: Array) -> Array:
        """It is noted in the history, with the first length to try."""
        history = self._history
        history.n_iter += 1
        history.learn(grad, self.history_size)
        history.alpha = self.get_lr()
        if history.d is None:  # Nothing is known of the scale yet.
            history.alpha /= max(float(np.abs(grad).sum(dtype=np.float64)), 1)
        history.prev_flat_grad = grad
        history.d = history.direction(grad)
        return history.d

    def _search(self, objective: ClosureLoss, origin: Array, direction: Array, start: LinePoint) -> LinePoint:
        def try_length(length: float) -> LinePoint:
            objective.move_to(origin + length * direction)
            loss, grad = objective.evaluate()
            slope = dot(grad, direction)
            return LinePoint(length, loss if math.isfinite(loss + slope) else math.inf, slope, grad)

        return WolfeSearch(try_length, start, largest(direction)).run(self._history.alpha)

    def _parameter_state(self) -> dict[str, Any]:
        state = tree_map(lambda x: VarBase(x.copy()) if isinstance(x, np.ndarray) else x, vars(self._history))
        return {"state": state}

    def _set_parameter_state(self, state_dict: Mapping[str, Any]) -> None:
        state = tree_map(lambda x: np.array(x) if isinstance(x, VarBase | np.ndarray) else x, state_dict["state"])
        self._history = CurvatureHistory(**state)

    def _check_state(self, state_dict: Mapping[str, Any]) -> None:
        if state_dict.get("state", {}).keys() != vars(self._history).keys():
            raise ValueError("the state is another kind of optimizer's: it lacks LBFGS's history")
        saved = state_dict["state"]["shapes"]
        own = [list(entry.parameter.shape) for entry in self._entries]
        fits = len(saved) == len(own) and all(shape in (None, its) for shape, its in zip(saved, own, strict=True))
        if saved and not fits:
            raise ValueError(f"the state is for parameters of shapes {saved}, and this optimizer's have {own}")
