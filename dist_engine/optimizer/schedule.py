"""What all learning-rate schedules share: stepping, and their state."""

import functools
from typing import Any, Self

from dist_engine.imperative.attributes.changes import ChangedAttributes, not_restored
from dist_engine.imperative.core.errors import warn_user

CHANGED = "changed_attributes"  # The key in a state dict.


def baseline_of(schedule: "LRScheduler") -> ChangedAttributes:
    return ChangedAttributes({"": schedule}, skipped=("last_epoch", "last_lr", CHANGED))


class LRScheduler:
    """A subclass defines `get_lr` from `base_lr` and `last_epoch`, and sets its own attributes before `__init__`.

    The state holds the attributes that have changed since construction. The others are settings, which a user may
    edit before resuming.
    """

    __slots__ = ("__dict__", "__weakref__", "_baseline")  # Outside vars(), which a subclass may take as its state.
    _baseline: ChangedAttributes
    verbose = False

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        schedule = super().__new__(cls)
        schedule._baseline = baseline_of(schedule)  # The first release's pickles bring none.
        return schedule

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if (construct := vars(cls).get("__init__")) is None:
            return

        @functools.wraps(construct)
        def construct_and_remember(self: LRScheduler, *args: Any, **kwargs: Any) -> None:
            construct(self, *args, **kwargs)
            self._baseline = baseline_of(self)

        cls.__init__ = construct_and_remember  # type: ignore[method-assign]

    def __init__(self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False) -> None:
        if not learning_rate >= 0:
            raise ValueError(f"learning_rate must not be negative, and is {learning_rate}")
        self.base_lr = self.last_lr = float(learning_rate)
        self.last_epoch = last_epoch
        if verbose:
            self.verbose = True
        self._advance(None)
        self._announce()
        self._baseline = baseline_of(self)

    def get_lr(self) -> float:
        raise NotImplementedError

    def __call__(self) -> float:
        return self.last_lr

    def step(self, epoch: int | None = None) -> None:
        self._advance(epoch)
        self._announce()

    def _announce(self) -> None:
        if self.verbose:
            print(f"{type(self).__name__}: the learning rate at step {self.last_epoch} is {self.last_lr}")

    def _advance(self, epoch: int | None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.last_lr = self.get_lr()

    def state_dict(self) -> dict[str, Any]:
        changed = self._baseline.changes()
        return {"last_epoch": int(self.last_epoch), "last_lr": float(self.last_lr), CHANGED: changed}

    def set_state_dict(self, state_dict: dict[str, Any]) -> None:
        keys = self.state_dict().keys() - {CHANGED}
        if missing := sorted(keys - state_dict.keys()):
            raise ValueError(f"the state is another kind of schedule's: it lacks {type(self).__name__}'s {missing}")
        if type(self).set_state_dict is LRScheduler.set_state_dict and (unused := state_dict.keys() - keys - {CHANGED}):
            warn_user(f"the state is another kind of schedule's: {type(self).__name__} has no {sorted(unused)}")
        if CHANGED in state_dict and (lost := self._baseline.restore(state_dict[CHANGED], undo_others=True)):
            warn_user(not_restored(lost))
        for key in keys:
            setattr(self, key, state_dict[key])
