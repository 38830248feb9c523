"""Each buffer's rule, which all workers agree on and checkpoints keep, and when it is tried again."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dist_engine.distributed.update_rules import Reduction

EXACT = (Reduction.MEAN, Reduction.EXTREME, Reduction.SUM)
FIRST_TRIALS = 10  # A rule is tried in this many steps that change its buffer, and then at each power of two.


class Agreed(NamedTuple):
    rule: Reduction
    steps: int  # That have changed the buffer.


class KnownRules:
    def __init__(self) -> None:
        self._agreed: dict[str, Agreed] = {}
        self._proposed: dict[str, Reduction] = {}  # By this worker's trials in this step.
        self._own: set[str] = set()  # These are never combined, so nothing is agreed about them.
        self._unsteady: set[str] = set()  # Trials have differed, so the rule may change again between two of them.

    def begin_step(self) -> None:
        self._proposed.clear()

    def get(self, name: str) -> Reduction | None:
        if name in self._own:
            return Reduction.OWN
        agreed = self._agreed.get(name)
        return self._proposed.get(name, agreed.rule if agreed else None)

    def needs_trial(self, name: str) -> bool:
        """An update may look like a mean at first and be none, or change its kind, as after a warm-up."""
        if name in self._proposed:
            return False
        if name not in self._agreed:
            return True
        rule, steps = self._agreed[name]
        return rule in EXACT and (steps < FIRST_TRIALS or (steps + 1).bit_count() == 1)

    def propose(self, name: str, rule: Reduction) -> None:
        self._proposed[name] = rule
        if rule is Reduction.OWN:
            self._own.add(name)

    def agree(self, name: str, proposed: Sequence[Reduction]) -> Reduction:
        """On the rule of the first part, which in reproducible mode is the same part on any number of workers."""
        if not proposed:
            return Reduction.UNKNOWN
        before = self._agreed.get(name, Agreed(proposed[0], 0))
        if any(rule is not before.rule for rule in proposed):
            self._unsteady.add(name)
        self._agreed[name] = Agreed(proposed[0], before.steps + 1)
        return proposed[0]

    def is_exact(self, name: str) -> bool:
        return self.get(name) in EXACT and name not in self._unsteady

    def state_dict(self) -> dict[str, Any]:
        return {name: [rule.name, steps] for name, (rule, steps) in self._agreed.items()}

    def set_state_dict(self, state: Mapping[str, Any]) -> None:
        self._agreed = {name: Agreed(Reduction[rule], steps) for name, (rule, steps) in state.items()}
