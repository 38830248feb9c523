"""A model's buffers through a step: what has changed them, combining that over the workers, and taking it back."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dist_engine.base.messages import warn
from dist_engine.base.ranges import parts_of
from dist_engine.comm.communicator import Communicator
from dist_engine.distributed.known_rules import KnownRules
from dist_engine.distributed.probe import Probe
from dist_engine.distributed.update_rules import Reduction, Update, combined, find_rules
from dist_engine.imperative.core.place import moved
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import STRUCTURE, Layer, joined
from dist_engine.nn.layers.batch_normalization import BatchNormBase
from dist_engine.nn.parameter import Parameter
from dist_engine.nn.unregistered import buffer_names
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.gpu import to_host

STATISTICS = ("_mean", "_variance")
NO_RULE = (
    "the buffer {name} is updated by no mean, sum, maximum or minimum over the samples, or not always by the same, so "
    "its value depends on how the batch is divided among workers and micro-batches"
)


class Held:
    """A layer's attribute that holds a tensor, and what it held when the step began."""

    def __init__(self, layer: Layer, attribute: str) -> None:
        self.layer, self.attribute = layer, attribute
        self.registered = attribute in buffer_names(layer)
        self.saved = buffer_names(layer).get(attribute, False)
        self.is_statistic = isinstance(layer, BatchNormBase) and attribute in STATISTICS
        self.assigned = False  # Whether the model puts new tensors there, in place of writing into one.
        self.remember()

    @property
    def tensor(self) -> Any:
        """None for a buffer that the model has yet to fill."""
        tensor = vars(self.layer).get(self.attribute)
        return tensor if isinstance(tensor, VarBase) else None

    def mark(self) -> Any:
        """Equal for as long as nothing changes the attribute."""
        tensor = self.tensor
        return None if tensor is None else (id(tensor), tensor.version, tensor.version.count)

    def remember(self) -> None:
        self._tensor = self.tensor
        self._mark = self.paused_at = self.mark()
        self._start = None if self._tensor is None else self._tensor.numpy()

    def has_changed(self) -> bool:
        self.assigned |= self.tensor is not self._tensor
        return bool(self.mark() != self._mark)

    def has_kept_its_form(self) -> bool:
        return self._start is self.start_for(self.tensor.array)

    def start_for(self, value: Array) -> Array:
        """A buffer that takes a new shape starts from zero."""
        fits = self._start is not None and (self._start.shape, self._start.dtype) == (value.shape, value.dtype)
        return self._start if fits else np.zeros(value.shape, value.dtype)

    def is_finite(self) -> bool:
        """A maximum or a mask may hold infinity from the start."""
        values = to_host(self.tensor.array)
        if np.isfinite(values).all():
            return True
        allowed = values == self._start if self.has_kept_its_form() else np.isinf(values)
        return bool((np.isfinite(values) | allowed).all())

    def put_back(self) -> None:
        vars(self.layer)[self.attribute] = self._tensor
        if self.mark() != self._mark:
            self._tensor.set_value(self._start)

    def roll_back(self) -> None:
        self.put_back()
        self._mark = self.mark()

    def set(self, value: Array) -> None:
        tensor = self.tensor
        if tensor is not None and not self.assigned and tensor.array.shape == value.shape:
            tensor.set_value(value)
        else:  # What the model has assigned may share its memory with an activation or a weight.
            vars(self.layer)[self.attribute] = VarBase(moved(np.array(value), None if tensor is None else tensor.place))


class Changes(NamedTuple):
    """What one part of a batch has done to the buffers, by their names."""

    samples: int
    values: dict[str, Array]
    unmoved: set[str]  # Written, with the value that they had.
    rules: dict[str, Reduction]
    assigned: set[str]
    untried: bool  # A buffer is not finite, so no rule could be found. The step will be taken back.


class Buffers:
    """The tensors in a model's attributes, but for parameters. Those that are not registered are never combined."""

    def __init__(self, model: Layer, group: Communicator) -> None:
        self._model, self._group = model, group
        self._held: dict[str, Held] = {}
        self.rules = KnownRules()
        self._reported: set[str] = set()
        self._structure = -1
        self._look_again()

    def _look_again(self) -> None:
        if self._structure != STRUCTURE.count:
            self._structure = STRUCTURE.count
            self._held = dict(self._find())
            self._statistics = [held for held in self._held.values() if held.is_statistic]
            self.any_registered = any(held.registered for held in self._held.values())

    def _find(self) -> Iterator[tuple[str, Held]]:
        for path, layer in self._model.named_sublayers(include_self=True):
            registered = buffer_names(layer)
            for attribute, value in vars(layer).items():
                if (isinstance(value, VarBase) or attribute in registered) and not isinstance(value, Parameter):
                    known = self._held.get(name := joined(path, attribute))
                    yield name, known if known is not None and known.layer is layer else Held(layer, attribute)

    def remember(self) -> None:
        """The step begins."""
        self.rules.begin_step()
        self._look_again()
        for held in self._held.values():
            if held.has_changed():
                held.remember()

    def pause(self) -> None:
        """What changes until `resume` is no part of the step, as when the program resets a total."""
        for held in self._held.values():
            held.paused_at = held.mark()

    def resume(self) -> None:
        self._look_again()
        for held in self._held.values():
            if held.mark() != held.paused_at:
                held.remember()

    def _changed(self) -> dict[str, Held]:
        """One that is not saved and takes a new shape is a cache. It stays, as the model may know its size."""
        changed = {name: held for name, held in self._held.items() if held.has_changed() and held.tensor is not None}
        return {name: held for name, held in changed.items() if held.saved or held.has_kept_its_form()}

    def are_finite(self) -> bool:
        return all(held.is_finite() for held in self._changed().values() if held.registered)

    def roll_back(self) -> None:
        for held in self._changed().values():
            held.roll_back()

    def changes(self, probe: Probe | None, samples: int, with_statistics: bool = False) -> Changes:
        """Since the step began. A buffer whose rule is due for a trial gets one by `probe`, the latest call."""
        values, unmoved, statistics = {}, set(), {}
        for name, held in self._changed().items():
            if held.is_statistic and with_statistics:
                statistics[name] = held.tensor.numpy()
            elif held.registered and not held.is_statistic and self.rules.get(name) is not Reduction.OWN:
                value = held.tensor.numpy()
                if held.has_kept_its_form() and np.array_equal(value, held.start_for(value)):
                    unmoved.add(name)
                else:
                    values[name] = value
        due = {name: value for name, value in values.items() if self.rules.needs_trial(name)}
        untried = bool(due) and not self.are_finite()
        if due and probe is not None and probe.rows and not untried:
            self._find_rules(probe, due)
        rules = {name: rule for name in values if (rule := self.rules.get(name))}
        values = {name: value for name, value in values.items() if rules.get(name) is not Reduction.OWN} | statistics
        return Changes(samples, values, unmoved, rules, {name for name in values if self._held[name].assigned}, untried)

    def take_changes(self, probe: Probe | None, samples: int, with_statistics: bool = False) -> Changes:
        """`changes`, which are then taken back, so that the next micro-batch starts where this one did."""
        changes = self.changes(probe, samples, with_statistics)
        for name in (*changes.values, *changes.unmoved):
            # Unless the probe has seen the model fill a buffer afresh, it may believe that it has done so for good.
            if self._held[name].has_kept_its_form() or changes.rules.get(name) not in (None, Reduction.UNKNOWN):
                self._held[name].roll_back()
        return changes

    def _find_rules(self, probe: Probe, values: dict[str, Array]) -> None:
        def updated_by(*arguments: Any) -> dict[str, Array]:
            with probe.rehearsing():
                for held in self._changed().values():
                    held.put_back()
                probe.call_on(*arguments)
                return {name: self._held[name].tensor.numpy() for name in values}

        starts = {name: self._held[name].start_for(value) for name, value in values.items()}
        earlier = {name: rule for name in values if (rule := self.rules.get(name))}
        for name, rule in find_rules(probe, values, starts, updated_by, earlier).items():
            self.rules.propose(name, rule)
            if rule is Reduction.OWN and self._held[name].saved:
                self._report(name)

    def apply(self, parts: Sequence[Changes]) -> None:
        """Give the buffers what the whole batch would have made of them. Every rank passes the same parts."""
        for name in dict.fromkeys(name for part in parts for name in part.values):
            self._apply_to(name, parts)

    def _apply_to(self, name: str, parts: Sequence[Changes]) -> None:
        held = self._held.get(name)
        is_statistic = held is not None and held.is_statistic
        proposed = [part.rules[name] for part in parts if name in part.rules]
        rule = Reduction.MEAN if is_statistic else self.rules.agree(name, proposed)
        updates = [Update(max(part.samples, 1), part.values[name]) for part in parts if name in part.values]
        others = [part for part in parts if part.samples and name not in part.values]
        unmoved = [part for part in others if name in part.unmoved]
        first = updates[0].value
        fitting = all(update.value.shape == first.shape for update in updates)
        alike = fitting and not unmoved and all(np.array_equal(update.value, first) for update in updates)
        finite = not any(np.isnan(update.value).any() for update in updates)  # Else the step is taken back.
        if fitting and held is not None:
            held.assigned |= any(name in part.assigned for part in parts)  # Also on a rank with no samples.
            start = held.start_for(first)
            if rule is Reduction.MEAN:  # A rate of 0 stays 0 where the event is absent, and those samples count too.
                updates += [Update(part.samples, start) for part in unmoved]
            with np.errstate(all="ignore"):
                held.set(combined(rule, start, updates))
        if is_statistic or not finite or any(part.untried for part in parts):
            return
        # Whether the samples of a part that never wrote the buffer belong in its mean, only the model knows.
        skipped = rule is Reduction.MEAN and len(others) > len(unmoved)
        if skipped or not (alike or (fitting and self.rules.is_exact(name))):
            self._report(name)

    def _report(self, name: str) -> None:
        if name not in self._reported and self._group.rank == 0:
            warn(NO_RULE.format(name=name))
            self._reported.add(name)

    def terms(self, own_parts: list[Changes], samples: int) -> Array:
        """To be summed over the ranks for `combine`. BatchNorm's statistics are many, and always averaged."""
        statistics = self._statistics if self._group.size > 1 else []
        weights = np.array([max(samples, 1) * held.has_changed() for held in statistics], np.float64)
        terms = [
            to_host(held.tensor.array).reshape(-1) * weight for held, weight in zip(statistics, weights, strict=True)
        ]
        return np.concatenate([[any(part.values for part in own_parts)], weights, *terms], dtype=np.float64)

    def combine(self, own_parts: list[Changes], summed_terms: Array) -> None:
        """A collective, if any rank has changed other buffers than those statistics."""
        if self._group.size == 1:
            self.apply(own_parts)
            return
        statistics = self._statistics
        anyone, weights, *sums = parts_of(
            summed_terms, [1, len(statistics), *(held.tensor.size for held in statistics)]
        )
        for held, weight, total in zip(statistics, weights, sums, strict=True):
            if weight:
                held.tensor.set_value(total.reshape(held.tensor.shape) / weight)
        if anyone[0]:
            self.apply([part for parts in self._group.all_gather_object(own_parts) for part in parts])
