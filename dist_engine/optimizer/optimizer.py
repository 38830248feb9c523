"""What all optimizers share: parameter groups, clipping, and stepping over flat storage."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dist_engine.base.messages import listed
from dist_engine.imperative.core.aliases import clear_gradient
from dist_engine.imperative.core.errors import warn_user
from dist_engine.imperative.core.graph import Accumulator
from dist_engine.imperative.core.variable import update_settings
from dist_engine.imperative.storage import ensure_flat
from dist_engine.imperative.varbase import VarBase
from dist_engine.optimizer.lr import LRScheduler
from dist_engine.optimizer.runs import Clip, Run, clip_gradients, is_per_parameter
from dist_engine.optimizer.settings import Settings, WeightDecay, check_ranges, decay_settings, own_settings, penalized
from dist_engine.optimizer.state import FlatState
from dist_engine_ops.core import timeline
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.selected_rows import SelectedRows


@dataclass(slots=True)
class ParameterEntry:
    """One parameter, with the settings of its group and the number of updates that it has had."""

    parameter: VarBase
    accumulator: Accumulator
    group: Settings
    settings: Settings  # The group's, with the parameter's own applied.
    step: int = 0

    def warn_if_replaced(self) -> None:
        place, successors = self.accumulator.replacement or ("", ())
        if any(not each.has_optimizer for each in successors):
            warn_user(
                f"{place} was replaced after this optimizer was made, and no optimizer trains its new parameters. "
                "Make a new optimizer, or change the values in place with set_value or set_state_dict."
            )


class Optimizer:
    """A subclass names its state arrays and defines `_update`.

    `parameters` is a list of tensors, or of groups: dicts with `params` and any of the optimizer's settings. A group's
    `learning_rate` is a factor on the optimizer's. A parameter that is frozen or has no gradient is skipped, weight
    decay included.
    """

    state_names: tuple[str, ...] = ()
    decoupled_decay = False  # Whether `weight_decay` shrinks the weights without passing through the gradient.
    elementwise = True  # Whether one call may update several parameters.

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        parameters: Iterable[Any] | None,
        weight_decay: WeightDecay = None,
        grad_clip: Clip | None = None,
        **settings: Any,
    ) -> None:
        check_rate(learning_rate)
        self._learning_rate = self._constructed_rate = learning_rate
        self._rate_was_set = False
        self._first_epoch = getattr(learning_rate, "last_epoch", None)  # The schedule's, until the first step.
        defaults = {"learning_rate": 1.0, "weight_decay": weight_decay, "grad_clip": grad_clip, **settings}
        check_ranges(defaults | decay_settings(weight_decay, self.decoupled_decay))
        self._entries = [entry for group in as_groups(parameters) for entry in self._group_entries(group, defaults)]
        if len({id(entry.parameter) for entry in self._entries}) < len(self._entries):
            raise ValueError("a parameter appears twice in `parameters`")
        self._lay_out()

    def _lay_out(self) -> None:
        self._clips = any(entry.group["grad_clip"] is not None for entry in self._entries)
        self._settings_seen = -1
        for entry in self._entries:
            entry.accumulator.has_optimizer = True
        self._state = FlatState(self.state_names)
        ensure_flat([entry.parameter for entry in self._entries if not entry.parameter.stop_gradient])

    def _update(
        self, values: Array, grad: Array, state: Sequence[Array], rate: float, step: int, settings: Settings
    ) -> None:
        """Change flat `values` and `state` in place. `step` counts from 1."""
        raise NotImplementedError

    def _updates_rows_alone(self, settings: Settings) -> bool:
        """Whether a sparse gradient changes only its own rows. Otherwise it acts as its dense equal."""
        return False

    def _settings_for(self, parameter: VarBase, group: Settings) -> Settings:
        return group

    def _group_entries(self, group: Mapping[str, Any], defaults: Settings) -> list[ParameterEntry]:
        if unknown := group.keys() - defaults.keys() - {"params"}:
            raise ValueError(
                f"a parameter group takes {['params', *defaults]}, not {sorted(unknown)}. "
                "Its learning_rate is a factor on the optimizer's."
            )
        settings = {name: group.get(name, default) for name, default in defaults.items()}
        settings |= decay_settings(settings["weight_decay"], self.decoupled_decay)
        check_ranges(settings)
        parameters = [group["params"]] if isinstance(group["params"], VarBase) else in_order(group["params"])
        if not all(isinstance(parameter, VarBase) and parameter.is_leaf for parameter in parameters):
            raise TypeError("an optimizer's parameters must be leaf tensors, such as layer.parameters()")
        if any(parameter.dtype.kind == "c" and not parameter.stop_gradient for parameter in parameters):
            raise ValueError(f"{type(self).__name__} takes no complex parameter. Use two real ones in its place.")
        chosen = [(each, self._settings_for(each, settings)) for each in parameters]
        return [ParameterEntry(each, each.gradient_accumulator(), its, its) for each, its in chosen]

    def _check_multi_precision(self, multi_precision: bool) -> None:
        """It asks for float32 copies of float16 parameters, and means nothing for others."""
        if multi_precision and any(entry.parameter.dtype == np.float16 for entry in self._entries):
            raise ValueError("multi_precision is not supported for float16 parameters. Keep them in float32.")

    def get_lr(self) -> float:
        return float(self._learning_rate() if isinstance(self._learning_rate, LRScheduler) else self._learning_rate)

    def set_lr(self, value: float) -> None:
        if isinstance(self._learning_rate, LRScheduler):
            raise RuntimeError("this optimizer's learning rate comes from a schedule, and cannot be set")
        check_rate(value)
        self._learning_rate = float(value)
        self._rate_was_set = True

    def clear_grad(self, set_to_zero: bool = False) -> None:
        """Make every gradient None or, with `set_to_zero`, zeros. The next backward uses the same memory."""
        for entry in self._entries:
            accumulator = entry.accumulator
            if set_to_zero or accumulator.version.aliases:
                clear_gradient(accumulator, set_to_zero)
            else:
                accumulator.gradient = None

    def clear_gradients(self, set_to_zero: bool = False) -> None:
        self.clear_grad(set_to_zero)

    @timeline.spanning(timeline.OPTIMIZER, "optimizer")
    def step(self) -> None:
        if self._settings_seen != update_settings.count:
            self._prepare()
        runs, sparse = self._plan_step()
        if self._clips:
            clip_gradients(runs, [(entry.settings, gradient.values) for entry, gradient in sparse])
        rate = self.get_lr()
        self._update_runs(runs, rate)
        for bucket, shard in {run.bucket: run.bucket.shard for run in runs if run.bucket.shard}.items():
            shard.complete(bucket.values)
        for entry, gradient in sparse:
            self._update_rows(entry, gradient, rate * entry.settings["learning_rate"])

    def minimize(
        self, loss: VarBase, startup_program: None = None, parameters: None = None, no_grad_set: None = None
    ) -> tuple[list[Any], list[tuple[VarBase, Any]]]:
        """`step()`, after the caller's own `loss.backward()`. Returns no operators, and the parameters' gradients."""
        options = {"startup_program": startup_program, "parameters": parameters, "no_grad_set": no_grad_set}
        if given := [name for name, value in options.items() if value is not None]:
            raise ValueError(f"minimize updates all of the optimizer's parameters, and takes no {listed(given)}")
        self.step()
        return [], [(entry.parameter, grad) for entry in self._entries if (grad := entry.parameter.grad) is not None]

    def _update_runs(self, runs: Sequence[Run], rate: float) -> None:
        for run in runs:
            values, grad, state = self._arrays_of(run)
            self._update(values, grad, state, rate * run.settings["learning_rate"], run.step, run.settings)

    def _arrays_of(self, run: Run) -> tuple[Array, Array, list[Array]]:
        """This worker's part of the values, of the gradient with any penalty, and of the state."""
        owned = run.owned()
        values = run.bucket.values[owned]
        return (
            values,
            penalized(run.bucket.gradients[owned], values, run.settings),
            self._state.within(run.bucket, owned),
        )

    def _prepare(self) -> None:
        """Before the first step, and after any parameter was replaced or had its own settings changed."""
        for entry in self._entries:
            entry.settings = own_settings(entry.parameter, entry.group, self.decoupled_decay)
        self._settings_seen = update_settings.count  # Only now, so that a refused setting is refused at every step.
        for entry in self._entries:
            entry.warn_if_replaced()
        if self._first_epoch is not None and getattr(self._learning_rate, "last_epoch", None) == self._first_epoch + 1:
            warn_user("the schedule stepped before the optimizer, so its first rate is never used. Step it afterwards.")
        self._first_epoch = None

    def _warn_of_idle_parameters(self) -> None:
        if all(entry.accumulator.gradient is None for entry in self._entries):
            warn_user(
                "step() does nothing, as none of this optimizer's parameters has a gradient. Call it between "
                "backward() and clear_grad(), and give the optimizer the parameters of the model that is in use."
            )

    def _plan_step(self) -> tuple[list[Run], list[tuple[ParameterEntry, SelectedRows]]]:
        """Count the step for each parameter that has a gradient, and join neighbours into runs."""
        active = [
            entry for entry in self._entries if (held := entry.accumulator).gradient is not None and not held.frozen
        ]
        if not active:
            self._warn_of_idle_parameters()
        if thawed := [entry.parameter for entry in active if entry.parameter.slot is None]:
            ensure_flat(thawed)
        runs: list[Run] = []
        sparse = []
        for entry in reversed(active):
            entry.step += 1
            entry.parameter.version.bump("an optimizer step")
            if isinstance(gradient := entry.accumulator.gradient, SelectedRows):
                if self._updates_rows_alone(entry.settings):
                    sparse.append((entry, gradient.merged()))
                    continue
                entry.accumulator.assign(gradient.to_dense())
            bucket, _, start, stop = self._state.slot_of(entry.parameter)
            last = runs[-1] if runs else None
            alike = last and last.step == entry.step and last.settings == entry.settings
            may_join = self.elementwise and not (self._clips and is_per_parameter(entry.settings["grad_clip"]))
            if last and alike and last.bucket is bucket and last.stop == start and may_join:
                last.stop = stop
            else:
                runs.append(Run(bucket, start, stop, entry.settings, entry.step))
        return runs, sparse

    def _update_rows(self, entry: ParameterEntry, gradient: SelectedRows, rate: float) -> None:
        arrays = [entry.parameter.array, *self._state.views(entry.parameter)]
        values, *state = picked = [array[gradient.rows].reshape(-1) for array in arrays]
        grad = penalized(gradient.values.reshape(-1), values, entry.settings)
        self._update(values, grad, state, rate, entry.step, entry.settings)
        for array, rows in zip(arrays, picked, strict=True):
            array[gradient.rows] = rows.reshape(gradient.values.shape)

    def state_dict(self) -> dict[str, Any]:
        """A copy of the whole state, with parameters known by their position. If sharded, every rank must call it."""
        state = self._parameter_state()
        if isinstance(self._learning_rate, LRScheduler):
            return state | {"LR_Scheduler": self._learning_rate.state_dict()}
        was_set = self._rate_was_set or self._learning_rate is not self._constructed_rate
        return state | {"learning_rate": float(self._learning_rate), "rate_was_set": was_set}

    def _parameter_state(self) -> dict[str, Any]:
        state: dict[str, Any] = {"steps": [entry.step for entry in self._entries]}
        stepped = {index: entry.parameter for index, entry in enumerate(self._entries) if entry.step}
        for index, arrays in zip(stepped, self._state.read(list(stepped.values())), strict=True):
            state |= {f"{index}.{name}": VarBase(array) for name, array in zip(self.state_names, arrays, strict=True)}
        return state

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self._check_state(state_dict)
        self._set_rate_state(state_dict)
        self._set_parameter_state(state_dict)
        self._first_epoch = None

    def _set_rate_state(self, state_dict: Mapping[str, Any]) -> None:
        if isinstance(self._learning_rate, LRScheduler):
            if "LR_Scheduler" in state_dict:
                self._learning_rate.set_state_dict(state_dict["LR_Scheduler"])
            else:
                warn_user("the state comes from an optimizer with no schedule, so this one's schedule is not restored")
        elif "LR_Scheduler" in state_dict:
            warn_user(f"the state holds a schedule's, and this optimizer has none; its rate stays {self.get_lr()}")
        elif state_dict.get("rate_was_set"):
            self.set_lr(state_dict["learning_rate"])
        elif "rate_was_set" in state_dict:  # The constructor's rate is a setting, which the user may have edited.
            self._learning_rate = self._constructed_rate
            self._rate_was_set = False

    def _set_parameter_state(self, state_dict: Mapping[str, Any]) -> None:
        for index, (entry, step) in enumerate(zip(self._entries, state_dict["steps"], strict=True)):
            if step or entry.step:
                ensure_flat([entry.parameter])
                blank = np.zeros(entry.parameter.shape)
                arrays = [np.asarray(state_dict[f"{index}.{name}"]) if step else blank for name in self.state_names]
                self._state.write(entry.parameter, arrays)
            entry.step = step

    def _check_state(self, state_dict: Mapping[str, Any]) -> None:
        steps = state_dict.get("steps", ())
        if len(steps) != len(self._entries):
            raise ValueError(f"the state is for {len(steps)} parameters, and this optimizer has {len(self._entries)}")
        for index, (entry, step) in enumerate(zip(self._entries, steps, strict=True)):
            for key in [f"{index}.{name}" for name in self.state_names if step]:
                if key not in state_dict or list(state_dict[key].shape) != entry.parameter.shape:
                    raise ValueError(f"the state has no {key!r} of shape {entry.parameter.shape}")
        names = {match[1] for key in state_dict if (match := re.fullmatch(r"\d+\.(\w+)", str(key)))}
        if foreign := sorted(names - set(self.state_names)):
            raise ValueError(
                f"the state is another kind of optimizer's: {type(self).__name__} has no {listed(foreign)}"
            )

    def __getstate__(self) -> dict[str, Any]:
        """Copied parameters lie outside flat storage, so a copy holds state by parameter and lays it out again."""
        if any(entry.parameter.slot and entry.parameter.slot.bucket.shard for entry in self._entries):
            raise RuntimeError(
                "an optimizer under shard_optimizer=True cannot be copied or pickled, as each worker holds only a part "
                "of its state. Make a new one and give it state_dict(), on every worker."
            )
        entries = [(e.parameter, e.group, e.accumulator.gradient, e.accumulator.frozen) for e in self._entries]
        return vars(self) | {"_entries": entries, "_state": self._parameter_state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._entries = []
        for parameter, group, gradient, frozen in state["_entries"]:
            accumulator = parameter.gradient_accumulator()
            accumulator.assign(gradient)
            accumulator.frozen = frozen
            self._entries.append(ParameterEntry(parameter, accumulator, group, group))
        self._lay_out()
        self._set_parameter_state(state["_state"])


def check_rate(rate: Any) -> None:
    if not isinstance(rate, LRScheduler) and not hasattr(rate, "__float__"):
        raise TypeError(f"learning_rate must be a schedule or a number, not a {type(rate).__name__}")
    if not isinstance(rate, LRScheduler) and not rate >= 0:
        raise ValueError(f"learning_rate must be a schedule or a number that is not negative, not {rate}")


def as_groups(parameters: Iterable[Any] | None) -> list[Mapping[str, Any]]:
    if isinstance(parameters, VarBase | Mapping):
        raise TypeError("`parameters` must be a list of tensors or of groups")
    given = in_order(parameters or ())
    if not given:
        raise ValueError("an optimizer needs parameters: pass parameters=layer.parameters()")
    return given if isinstance(given[0], Mapping) else [{"params": given}]


def in_order(parameters: Iterable[Any]) -> list[Any]:
    if isinstance(parameters, set | frozenset):
        warn_user("a set's order differs between runs and workers, and an optimizer's state goes by order. Use a list.")
    return list(parameters)
