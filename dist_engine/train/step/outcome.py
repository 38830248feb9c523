"""What the ranks agree on in each step. One small collective carries all of it."""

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


def agree(
    group: Communicator,
    loss_sum: float,
    items: float,
    votes: Votes,
    *,
    finite_loss: bool,
    finite_gradient: bool,
    values: Sums | None = None,
) -> Outcome:
    """The whole group's outcome, from each rank's own part."""
    message = np.zeros(4 + len(votes) + group.size)
    totals, bad_losses = message[: -group.size], message[-group.size :]
    totals[:] = loss_sum, items, not finite_gradient, bool(values), *votes
    bad_losses[group.rank] = not finite_loss
    group.all_reduce(message)
    loss_sum, all_items, bad_gradients, any_values, *voters = totals.tolist()
    not_finite = "the gradient" if bad_gradients else None
    if bad_ranks := bad_losses.nonzero()[0].tolist():
        not_finite = f"the loss on {name_ranks(bad_ranks)}"
    # A rank with no samples knows no names, so named values take a collective of their own.
    all_values = added(group.all_gather_object(values or {})) if any_values else {}
    return Outcome(loss_sum, all_items, not_finite, Votes(*map(bool, voters)), all_values)
