"""What the ranks agree on in each step. One small message carries all of it."""

from typing import NamedTuple

import numpy as np

from dist_engine.base.messages import name_ranks
from dist_engine.comm.communicator import Communicator
from dist_engine.train.sums import Sums, added


class Votes(NamedTuple):
    """What the loop is to do next. Each holds for all ranks if any rank asks."""

    stop: bool = False
    save: bool = False
    finish: bool = False  # The run ended with the step before, so this one changes nothing.


class Outcome(NamedTuple):
    loss_sum: float
    items: float  # The terms in that sum: samples, tokens, or the sum of their weights.
    not_finite: str | None  # What kept the step from updating the weights.
    votes: Votes
    values: Sums  # What a step of the user's reports beside its loss.

    @property
    def has_updated(self) -> bool:
        return not self.not_finite and not self.votes.finish


class Ballot:
    """One rank's part of the outcome. Its `message` is summed over the ranks before `outcome` is asked for."""

    def __init__(
        self, group: Communicator, loss_sum: float, items: float, votes: Votes, finite_loss: bool, values: Sums
    ) -> None:
        self._group, self._values = group, values
        self.message = np.zeros(4 + len(votes) + group.size)
        self._totals, self._bad_losses = self.message[: -group.size], self.message[-group.size :]
        self._totals[1:] = loss_sum, items, bool(values), *votes
        self._bad_losses[group.rank] = not finite_loss

    def mark_gradient(self, is_finite: bool) -> None:
        """Before the sum, or after it if all ranks have seen the same."""
        self._totals[0] = not is_finite

    def outcome(self) -> Outcome:
        bad_gradients, loss_sum, items, any_values, *voters = self._totals.tolist()
        not_finite = "the gradient" if bad_gradients else None
        if bad_ranks := self._bad_losses.nonzero()[0].tolist():
            not_finite = f"the loss on {name_ranks(bad_ranks)}"
        # A rank with no samples knows no names, so named values take a collective of their own.
        values = added(self._group.all_gather_object(self._values)) if any_values else {}
        return Outcome(loss_sum, items, not_finite, Votes(*map(bool, voters)), values)
