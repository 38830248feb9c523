"""Each exception to "the same answer" that the manual lists is named by `verify`'s trials."""

import pytest

from dist_engine.train.config.loading import read_document
from dist_engine.train.task.settings import Settings
from dist_engine_launch.diagnosis.causes import find_causes
from runs import write_config

USERS_CODE = """
import numpy as np
import dist_engine as de

F = de.nn.functional


class Odd(de.nn.Layer):
    def __init__(self):
        self.calls, self.generator = 0, np.random.default_rng(0)

    def forward(self, h):
        {forward}
        return h


class Net(de.nn.Layer):
    def __init__(self, input_shape, outputs):
        self.first, self.norm, self.odd = de.nn.Linear(6, 16), de.nn.BatchNorm1D(16), Odd()
        self.last = de.nn.Linear(16, outputs)
        {init}

    def forward(self, x):
        return self.last(self.odd(self.norm(self.first(x))))


def loss(output, y):
    each = F.cross_entropy(output, y, reduction="none")
    return {loss}


class Rows(de.io.Dataset):
    def __len__(self):
        return 20

    def __getitem__(self, index):
        return np.cos(np.arange(6) * index) + {jitter}, index % 3


def data():
    return Rows()
"""


def causes_of(folder, forward="pass", loss="each", jitter="0", init="pass"):
    config = write_config(folder, model={"type": "own.py:Net"}, loss="own.py:loss")
    (folder / "own.py").write_text(USERS_CODE.format(forward=forward, loss=loss, jitter=jitter, init=init))
    return find_causes(Settings.check(read_document(config, [f"data={{type: '{folder}/own.py:data'}}"])), {})


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ({"forward": "h = h - h.mean(0)"}, "odd (Odd) mixes the samples of a batch"),
        ({"forward": "h = h + h[de.randperm(len(h))]"}, "odd (Odd) mixes the samples of a batch"),
        ({"forward": "h = h / len(h)"}, "odd (Odd) depends on the number of samples"),
        ({"forward": "h = h / min(len(h), 3)"}, "odd (Odd) depends on the number of samples"),
        (
            {"forward": "h = F.dropout(de.concat([h[:1], h]))[1:]"},
            "dropout at own.py:13 is over a tensor of shape [9, 16]",
        ),
        ({"forward": "h = de.stack([row + de.randn([16]) for row in h])"}, "The model draws some at own.py:13"),
        ({"init": "self.last.weight.register_hook(de.tanh)"}, "The gradient hook on 'last.weight'"),
        ({"forward": "h = h + de.randn([16 * len(h)]).reshape([16, -1]).T"}, "not laid out sample after sample"),
        ({"forward": "h = h * np.random.rand()"}, "odd (Odd) gives other values each time"),
        ({"forward": "h = h * self.generator.random()"}, "odd (Odd) gives other values each time"),
        ({"forward": "h = h * (1 + de.distributed.get_rank())"}, "own.py:13 asks for the rank"),
        ({"forward": "self.calls += 1"}, "Each call of the model changes 'odd.calls'"),
        ({"loss": "each.mean(), len(y)"}, "The loss own.py:loss is no sum over the samples"),
        ({"loss": "(output @ output.T).logsumexp(1)"}, "The loss own.py:loss is no sum over the samples"),
        ({"loss": "each * de.randn([8]).mean()"}, "The loss own.py:loss is no sum over the samples"),
        ({"loss": "each * np.random.rand()"}, "The loss own.py:loss gives other values each time"),
        ({"jitter": "np.random.rand()"}, "The Dataset gives other values each time"),
    ],
)
def test_each_exception_is_named(tmp_path, code, cause):
    assert cause in causes_of(tmp_path, **code)[0]


def test_code_that_is_no_exception_gets_no_blame(tmp_path):
    forward = "h = F.dropout(h) + F.dropout(h.T).T + de.randn_like(h.T).T * de.rand([16]) + de.randn([len(h), 1])"
    assert not causes_of(tmp_path, forward, "(each * 0.3).sum(), 0.3 * len(y)", "de.rand([6]).numpy()")


COLLATED = """
import numpy as np
import dist_engine as de


class Net(de.nn.Layer):
    def __init__(self):
        self.first = de.nn.Linear(1, 3)

    def forward(self, x):
        return self.first(x[..., None]).tanh()


def collate(samples):
    longest = max(map(len, samples))
    x = np.array([np.pad(sample, (0, longest - len(sample))) for sample in samples])
    return {x}, x != 0


def losses(model, batch):
    x, mask = batch
    return ((model(x) - 1).square().sum(-1) * {mask}).sum(-1)


def data():
    return {{"train": [np.arange(1.0, 2 + index % 7) for index in range(20)], "collate": collate}}
"""


@pytest.mark.parametrize(
    ("x", "mask", "cause"),
    [
        ("x + de.rand(x.shape).numpy()", "mask", "`collate` draws random numbers"),
        ("x + np.random.rand()", "mask", "`collate` draws random numbers"),
        ("x / x.max()", "mask", "may lie in `collate`"),
        ("x", "1", "may lie in `collate`"),
        ("x", "mask", None),
    ],
)
def test_collate_is_named_unless_it_only_adds_masked_padding(tmp_path, x, mask, cause):
    config = write_config(tmp_path, model={"type": "own.py:Net"}, step="own.py:losses")
    (tmp_path / "own.py").write_text(COLLATED.format(x=x, mask=mask))
    causes = find_causes(Settings.check(read_document(config, [f"data={{type: '{tmp_path}/own.py:data'}}"])), {})
    assert cause in causes[-1] if cause else not causes
