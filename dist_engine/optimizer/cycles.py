"""The schedules whose rate rises and falls. `lr` exports them."""

import math
from collections.abc import Callable

from dist_engine.optimizer.schedule import LRScheduler
from dist_engine_ops.core import portable_math


def along_line(start: float, end: float, share: float) -> float:
    return start + (end - start) * share


def along_cosine(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + portable_math.cos(math.pi * share)) / 2


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half a cosine down to `eta_min` in each period. The first is `T_0` long, and each next `T_mult` times that."""

    def __init__(
        self,
        learning_rate: float,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if T_0 < 1 or T_mult < 1:
            raise ValueError(f"T_0 and T_mult must be at least 1, not {T_0} and {T_mult}")
        self.T_0, self.T_mult = T_0, T_mult
        self.eta_min = eta_min
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        period = self.T_0
        elapsed = self.last_epoch % period if self.T_mult == 1 else self.last_epoch
        while elapsed >= period:
            elapsed -= period
            period *= self.T_mult
        return along_cosine(self.base_lr, self.eta_min, elapsed / period)


class OneCycleLR(LRScheduler):
    """Up to `max_learning_rate` for `phase_pct` of the steps, then down to `end_learning_rate` at the last one.

    With `three_phase` it first comes down to where it began, as fast as it rose.
    """

    def __init__(
        self,
        max_learning_rate: float,
        total_steps: int,
        divide_factor: float = 25.0,
        end_learning_rate: float = 0.0001,
        phase_pct: float = 0.3,
        anneal_strategy: str = "cos",
        three_phase: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if total_steps < 1 or divide_factor <= 0:
            raise ValueError(f"total_steps and divide_factor must be positive, not {total_steps} and {divide_factor}")
        if end_learning_rate < 0:
            raise ValueError(f"end_learning_rate must not be negative, and is {end_learning_rate}")
        if not 0 <= phase_pct <= 1 or (three_phase and phase_pct >= 0.5):
            raise ValueError(f"phase_pct must be in [0, 1], and below 0.5 with three_phase, not {phase_pct}")
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"anneal_strategy is cos or linear, not {anneal_strategy!r}")
        self.total_steps = total_steps
        self.anneal_strategy = anneal_strategy
        first_rate = max_learning_rate / divide_factor
        peak = phase_pct * total_steps - 1
        descent = [(2 * peak, first_rate)] if three_phase else []
        self.phase_ends = [(peak, max_learning_rate), *descent, (total_steps - 1, end_learning_rate)]
        super().__init__(first_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch > self.total_steps:
            raise ValueError(f"OneCycleLR has {self.total_steps} total_steps, and was asked for step {self.last_epoch}")
        along = along_cosine if self.anneal_strategy == "cos" else along_line
        start, rate = 0.0, self.base_lr
        for end, end_rate in self.phase_ends:
            if self.last_epoch <= end:
                return along(rate, end_rate, (self.last_epoch - start) / (end - start)) if end > start else end_rate
            start, rate = end, end_rate
        return rate


class CyclicLR(LRScheduler):
    """Triangles between the two rates, with heights scaled by `mode`, or by `scale_fn` of the cycle or the step."""

    def __init__(
        self,
        base_learning_rate: float,
        max_learning_rate: float,
        step_size_up: int,
        step_size_down: int | None = None,
        mode: str = "triangular",
        exp_gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        step_size_down = step_size_up if step_size_down is None else step_size_down
        if step_size_up < 1 or step_size_down < 1:
            raise ValueError(
                f"step_size_up and step_size_down must be at least 1, not {step_size_up} and {step_size_down}"
            )
        if max_learning_rate < 0:
            raise ValueError(f"max_learning_rate must not be negative, and is {max_learning_rate}")
        if scale_fn is None and mode not in ("triangular", "triangular2", "exp_range"):
            raise ValueError(f"mode is triangular, triangular2 or exp_range, not {mode!r}")
        if scale_mode not in ("cycle", "iterations"):
            raise ValueError(f"scale_mode is cycle or iterations, not {scale_mode!r}")
        self.max_lr = max_learning_rate
        self.step_size_up, self.step_size_down = step_size_up, step_size_down
        self.mode, self.gamma = mode, exp_gamma
        self.scale_fn, self.scale_mode = scale_fn, scale_mode
        super().__init__(base_learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        period = self.step_size_up + self.step_size_down
        finished, elapsed = divmod(self.last_epoch, period)
        height = min(elapsed / self.step_size_up, (period - elapsed) / self.step_size_down)
        return along_line(self.base_lr, self.max_lr, height * self._scale(finished))

    def _scale(self, finished_cycles: int) -> float:
        if self.scale_fn is not None:
            return self.scale_fn(finished_cycles + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.mode == "exp_range":
            return portable_math.power(self.gamma, self.last_epoch)
        return portable_math.power(0.5, finished_cycles) if self.mode == "triangular2" else 1.0
