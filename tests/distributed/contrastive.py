"""A model and losses that gather, for the trainer."""

import dist_engine as de
from dist_engine import nn


def everyones(tensor):
    de.distributed.all_gather(parts := [], tensor, differentiable=True)
    return de.concat(parts)


class Centred(nn.Layer):
    """It gathers only in training. Its noise and its buffer make the engine call it alone, on other rows."""

    def __init__(self):
        self.first, self.second = nn.Linear(4, 3), nn.Linear(3, 2)
        self.register_buffer("running", de.zeros([3]))

    def forward(self, x):
        hidden = self.first(x + 0.1 * de.randn_like(x)).tanh()
        if not self.training:
            return self.second(hidden - self.running)
        self.running = 0.9 * self.running + 0.1 * hidden.mean(0).detach()
        return self.second(hidden - everyones(hidden).mean(0))


def pair_losses(output, y, others, others_y):
    """Samples of one class attract each other."""
    alike = (y[:, None] == others_y).astype(output.dtype)
    return -(nn.functional.log_softmax(output @ others.T) * alike).sum(1) / alike.sum(1)


def own_rows(output, y):
    return pair_losses(output, y, everyones(output), everyones(y))


def whole(output, y):
    batch = everyones(output), everyones(y)
    return pair_losses(*batch, *batch).mean() * len(y), len(y)
