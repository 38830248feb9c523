"""Small models drawn from a seed, out of the features that have made results depend on the workers or on a resume.

A block reads its buffer before it updates it, so a wrong buffer shows in the weights too.
"""

import numpy as np

import dist_engine as de

nn, F = de.nn, de.nn.functional
WIDTH, CLASSES, SAMPLES = 4, 3, 23


class Noise(nn.Layer):
    def __init__(self, draw):
        self.draw = draw
        self.weight = self.create_parameter([WIDTH, WIDTH])

    def forward(self, h):
        return (h + 0.3 * NOISES[self.draw](h, self.weight).astype(h.dtype)) @ self.weight


NOISES = {
    "like": lambda h, weight: de.randn_like(h),
    "by length": lambda h, weight: de.rand([len(h), 1]),
    "integers": lambda h, weight: de.randint(0, 3, [len(h), WIDTH]),
    "two for each": lambda h, weight: de.randn([2 * len(h), WIDTH])[1::2],
    "on the second axis": lambda h, weight: de.randn([WIDTH, len(h)]).T,
    "shared": lambda h, weight: de.rand([1]) + de.randn([WIDTH]) + de.randperm(WIDTH),
    "on a weight": lambda h, weight: h @ de.randn_like(weight.exp()),
    "bernoulli": lambda h, weight: de.bernoulli(F.sigmoid(h)),
    "categories": lambda h, weight: de.multinomial(F.softmax(de.where(h.isnan(), 0, h)), 2)[:, :1],
}

# The first value, and the next one from the present one and a batch.
UPDATES = {
    "mean": (np.zeros(WIDTH), lambda held, h: 0.7 * held + 0.3 * h.mean(0)),
    "total": (np.zeros(WIDTH), lambda held, h: held + h.sum(0)),
    "maximum": (np.full(WIDTH, -np.inf), lambda held, h: de.maximum(held, h.max(0))),
    "minimum": (np.zeros(WIDTH), lambda held, h: de.minimum(held, h.min(0))),
    "steps": (np.array(0), lambda held, h: held + 1),
    "samples": (np.array(0, "int32"), lambda held, h: held + len(h)),
    "histogram": (
        np.zeros(WIDTH, "int64"),
        lambda held, h: held + F.one_hot(h.argmax(1), WIDTH).sum(0).astype("int64"),
    ),
    "flags": (np.zeros(WIDTH, bool), lambda held, h: held | (h > 0.9).any(0)),
    "filled late": (None, lambda held, h: h.sum(0) if held is None else held + h.sum(0)),
}


class Tracked(nn.Layer):
    def __init__(self, update, in_place, persistable):
        self.update, self.in_place = update, in_place
        first = UPDATES[update][0]
        self.register_buffer("held", None if first is None else de.to_tensor(first), persistable or first is None)

    def forward(self, h):
        shift = 0 if self.held is None else 0.2 * (0.1 * self.held.astype(h.dtype)).tanh()
        if self.training:
            new = UPDATES[self.update][1](self.held, h.detach())
            if self.in_place and self.held is not None:
                self.held.set_value(new)
            else:
                self.held = new
        return h + shift


class Projection(nn.Layer):
    """Neither its matrix nor its temperature, which a callback changes, is registered."""

    def __init__(self):
        self.matrices = {"fixed": de.randn([WIDTH, WIDTH], "float64")}
        self.temperature = 1.0

    def forward(self, h):
        return (h @ self.matrices["fixed"] / self.temperature).sin()


class Tied(nn.Layer):
    def __init__(self):
        self.first, self.second, self.unused = (nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.second.weight = self.first.weight

    def forward(self, h):
        return self.second(self.first(h).tanh())


def frozen_layer():
    layer = nn.Linear(WIDTH, WIDTH)
    layer.weight.stop_gradient = True
    return layer


def random_block(rng):
    makers = [
        lambda: Noise(str(rng.choice(list(NOISES)))),
        lambda: Tracked(str(rng.choice(list(UPDATES))), *map(bool, rng.integers(2, size=2))),
        lambda: [Projection, Tied, frozen_layer, lambda: nn.Dropout(0.3)][rng.integers(4)](),
    ]
    return makers[rng.choice(3, p=[0.3, 0.35, 0.35])]()


class Net(nn.Sequential):
    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        blocks = [random_block(rng) for _ in range(rng.integers(3, 7))]
        super().__init__(nn.Linear(WIDTH, WIDTH), nn.Tanh(), *blocks, nn.Linear(WIDTH, CLASSES))


def arrays(count, seed):
    x = np.random.default_rng(seed).normal(size=(count, WIDTH))
    return x, x[:, :CLASSES].argmax(1)


class Spoiled(de.io.Dataset):
    """One sample is sometimes NaN, so that some steps are skipped."""

    def __init__(self):
        self.x, self.y = arrays(SAMPLES, 0)

    def __len__(self):
        return SAMPLES

    def __getitem__(self, index):
        chance = de.rand([]).item()
        return self.x[index] + (np.nan if index == 5 and chance < 0.6 else 0.1 * chance), self.y[index]


def data(spoiled):
    return {"train": Spoiled() if spoiled else arrays(SAMPLES, 0), "valid": arrays(11, 1)}


def weighted_loss(output, y):
    weights = de.to_tensor([0.1, 0.25, 0.7], output.dtype)[y]
    return (F.cross_entropy(output, y, reduction="none") * weights).sum(), weights.sum()


class Anneal(de.Callback):
    """It keeps a count of its own, cools the model, and thaws what is frozen."""

    def on_start(self, run):
        self.steps = 0

    def after_step(self, run):
        self.steps += 1
        for layer in run.model.sublayers():
            if isinstance(layer, Projection):
                layer.temperature = 1 + 1 / self.steps
        if self.steps == 3:
            for parameter in run.model.parameters():
                parameter.stop_gradient = False


def describe(seed):
    settings = ("draw", "update", "in_place")
    return [
        (type(block).__name__, *(vars(block)[key] for key in settings if key in vars(block))) for block in Net(seed)
    ]
