"""All of a wrapped model that is not its gradients: its buffers, its noise, and changes to its structure."""

from collections.abc import Mapping, Sequence
from typing import Any

from dist_engine.base.messages import listed, warn
from dist_engine.distributed.buffers import Buffers, Changes
from dist_engine.distributed.pace import Pace, Remedies
from dist_engine.distributed.probe import BatchAxes, Probe, probing
from dist_engine.distributed.reducer import Reducer
from dist_engine.distributed.replicas import reconcile
from dist_engine.imperative.core.engine import BackwardPass
from dist_engine.imperative.core.graph import Accumulator
from dist_engine.imperative.core.modes import is_grad_enabled
from dist_engine.nn.layer import STRUCTURE, Layer
from dist_engine.nn.parameter import Parameter
from dist_engine.nn.sync_batch_norm import number_layers
from dist_engine.nn.unregistered import NOT_TRAINED, unregistered_tensors
from dist_engine_ops.core.arrays import Array

COMPARED_EVERY = 256  # Reductions, and at each power of two before that.
DRIFT = (
    "the workers' models have drifted apart: {unlike}. Look for code that changes a parameter or a gradient in each "
    "worker's own way. Noise for one must be randn_like(parameter), as randn(shape) may be taken for the batch's."
)
REMEDIES = Remedies(
    "DataParallel's bucket_hook=de.distributed.LowRank(8) sends far fewer bytes, and a lower rank fewer still.",
    "A larger batch gives each worker more to do between messages.",
)


def without_reducer(model: Layer) -> dict[str, Parameter]:
    return {name: each for name, each in model.named_parameters() if each.dtype.kind == "f" and not Reducer.of(each)}


class Replica:
    """One worker's copy of the model."""

    def __init__(self, model: Layer, reducer: Reducer) -> None:
        self._model, self._reducer, self._group = model, reducer, reducer.group
        self._buffers: Buffers | None = None
        self._axes: BatchAxes = {}
        self._structure = -1
        self._added: dict[str, Parameter] = {}  # Since the last reduction.
        self._samples = 0  # Likewise.
        self._reductions = 0
        self._drifted = False
        self._numbered = False
        self._combining: tuple[list[Changes], Array] | None = None  # From `to_sum` until `after_reduction`.
        self._pace = None if reducer.followers else Pace(reducer, REMEDIES)
        self.latest_call: Probe | None = None
        reducer.followers.append(self)

    def call(self, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        probe = Probe(self._model, inputs, keywords, self._axes)
        if not self._reducer.average and not probing.get():
            self.latest_call = probe  # The trainer combines the buffers itself.
            return self._call(probe)
        if self._group.size == 1 or not is_grad_enabled() or probing.get():
            return self._call(probe)
        self.follow()
        buffers = self._resumed_buffers()
        output = self._call(probe)
        if buffers.any_registered:
            if not self._samples:
                buffers.changes(probe, probe.rows)  # Rules are found by the first call, whose start is known.
            self._samples += probe.rows
            buffers.pause()
        return output

    def _call(self, probe: Probe) -> Any:
        if self._group.size == 1:
            return probe.call()
        collectives = self._group.monitor.begun.get(self._group.channel)
        output = probe.call(self._group.rank)
        probe.communicated = self._group.monitor.begun.get(self._group.channel) != collectives
        return output

    def _resumed_buffers(self) -> Buffers:
        self._buffers = self._buffers or Buffers(self._model, self._group)
        self._buffers.resume()
        return self._buffers

    def follow(self) -> None:
        if self._structure != STRUCTURE.count:
            self._structure = STRUCTURE.count
            added = without_reducer(self._model)
            self._reducer.add(added)
            self._added |= added
            self._numbered = False

    def to_sum(self) -> list[Array]:
        self._combining = None
        if self._group.size == 1 or not (buffers := self._resumed_buffers()).any_registered:
            return []
        changes = [buffers.changes(None, self._samples)]
        terms = buffers.terms(changes, self._samples)
        self._combining = changes, terms
        return [terms]

    def after_reduction(self, backward_pass: BackwardPass | None) -> None:
        if not self._numbered:  # Only here, where all ranks are: `follow` also meets a copy that one rank keeps.
            self._numbered = True
            number_layers(self._model, only_new=True)
        added, self._added = self._added, {}
        if added and (unlike := reconcile(added, self._group)):
            raise RuntimeError(
                f"the model has changed since DataParallel wrapped it, and {unlike}. Wrap it again after the change, "
                "which copies rank 0's values, or call de.seed before making the new part."
            )
        self._reductions += 1
        if self._reductions == 1:
            self._name_strays(backward_pass)
        elif self._group.size > 1 and (self._reductions.bit_count() == 1 or self._reductions % COMPARED_EVERY == 0):
            self._name_drift()
        if self._buffers is not None and self._combining is not None:
            self._buffers.combine(*self._combining)
            self._buffers.remember()
            self._samples = 0
        if self._pace is not None:
            self._pace.count_step()

    def _name_drift(self) -> None:
        """A collective. It only warns, as a program may keep some parameters apart on purpose."""
        if not self._drifted and (unlike := reconcile(dict(self._model.named_parameters()), self._group)):
            self._drifted = True
            if self._group.rank == 0:
                warn(DRIFT.format(unlike=unlike))

    def _name_strays(self, backward_pass: BackwardPass | None) -> None:
        """Leaves that get a gradient which no reducer averages."""
        hidden = unregistered_tensors(self._model)
        reached = () if backward_pass is None else backward_pass.dependencies
        strays = {leaf for leaf in reached if isinstance(leaf, Accumulator) and not Reducer.of(leaf)}
        named = {name: each.accumulator for name, each in hidden.items() if each.accumulator in strays}
        optimized = [leaf.storage for leaf in strays - set(named.values()) if leaf.storage is not None]
        if self._group.rank > 0:
            return
        if named:
            warn(NOT_TRAINED.format(model=type(self._model).__name__, names=listed(list(named))))
        if optimized and self._group.size > 1:
            warn(
                f"an optimizer holds a parameter of shape {list(optimized[0].shape)} that is in no DataParallel, so "
                "each worker trains its own. Make it part of a wrapped Layer."
            )
