"""Ordinary model code, recorded at one batch size and run from its file at others."""

import threading

import numpy as np
import pytest

import dist_engine as de
from dist_engine import nn
from dist_engine.imperative.lod_tensor import LoDTensor
from dist_engine.program import Executor, go, record, root_scope
from program.replaying import assert_replays, floats, tokens


def heads(x):
    batch, time, width = x.shape
    split = x.reshape([batch, time, 2, width // 2]).transpose([0, 2, 1, 3])
    return split.reshape([batch * 2, time, -1]).reshape([len(x) * time, width])


def writes_through_views(x):
    y = x * 2
    column, flipped = y[:, 1], y.transpose([2, 1, 0])
    column.add_(x[:, 0])
    flipped[0] = -1.0
    y.scale_(3.0)
    y.detach()[1:, 2].zero_()
    return y, column, flipped


def fills_a_buffer(x):
    buffer = de.zeros([x.shape[0], 4])
    left, right = buffer.split(2, axis=1)
    for step in range(x.shape[1]):
        buffer[:, step] = x[:, step].sum(axis=1)
    right.multiply_(left)
    return buffer


def reads_before_and_after_a_write(x):
    scale = de.ones([4])
    before = x * scale
    scale.set_value(np.arange(4.0))
    return before + x * scale * scale.add_(1).max().item()


def overwrites_its_input(x):
    x[x < 0] = 0
    return x


def compares_sizes(x):
    assert x.shape[0] > 0 and x.shape == (x + 1).shape
    return x if x.shape[1] == 3 else -x


def differentiates(x):
    with de.enable_grad():
        x = x.detach()
        x.stop_gradient = False
        return de.grad((x * x).tanh().sum(), [x], create_graph=True)[0]


class Doubled(de.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        return x * 2, x


@de.autograd.operator
def clamped(x, *, limit):
    return np.clip(x, -limit, limit)


FUNCTIONS = {
    "flatten by shape": lambda x: x.reshape([x.shape[0], -1]),
    "heads": heads,
    "zeros": lambda x: de.concat([x[:, 0], de.zeros([x.shape[0], 4])], axis=1),
    "like": lambda x: de.where(x > 0, de.ones_like(x), de.full_like(x, -np.inf)),
    "arange": lambda x: x[de.arange(x.shape[0]), x[:, :, 0].argmax(axis=1)],
    "reversed range": lambda x: x[list(reversed(range(len(x))))],
    "pairs": lambda x: (x[:, 0] @ x[:, 1].T - de.eye(len(x))).reshape([len(x) ** 2]),
    "scalars": lambda x: x.sum(axis=0) / x.shape[0] + x * (1 / len(x)) + x * x.size**-0.5 + de.full([4], len(x)),
    "slices": lambda x: (x[: x.shape[0] - 1], x[::2], x[-1]),
    "mask": lambda x: x[x > 0].sum(),
    "expand": lambda x: de.ones([1, 4]).expand([x.shape[0], 4]) + x[:, 0],
    "detach": lambda x: x.detach().exp().detach() + x,
    "nested outputs": lambda x: {"same": x, "more": [x + 1, None, (x, de.ones([2]))]},
    "pylayer": Doubled.apply,
    "recompute": lambda x: de.autograd.recompute(de.tanh, x),
    "custom operator": lambda x: clamped(x, limit=0.5),
    "statistics": lambda x: (x.var(axis=2), x.topk(2), x.cumsum(1), de.einsum("btw,btv->bwv", x, x), x.tril()),
    **{
        function.__name__: function
        for function in (
            writes_through_views,
            fills_a_buffer,
            reads_before_and_after_a_write,
            overwrites_its_input,
            compares_sizes,
            differentiates,
        )
    },
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_replays(name, tmp_path):
    assert_replays(FUNCTIONS[name], [floats(3, 4)], tmp_path, example=1)


def ragged(batch):
    generator = np.random.default_rng(batch)
    return LoDTensor.from_sequences(generator.integers(20, size=generator.integers(1, 9)) for _ in range(batch))


MODELS = {
    "mlp": (lambda: de.models.MLP([3, 4], 2, [5], 0.5), floats(3, 4)),
    "cnn": (lambda: de.models.CNN([8, 8], 3, [4, 4], [5], 0.5), floats(8, 8)),
    "resnet": (lambda: de.models.ResNet([3, 8, 8], 2, [4, 8], 1), floats(3, 8, 8)),
    "gpt": (lambda: de.models.GPT(20, 8, 8, 2, 1, 0.5), tokens(6, 20)),
    "text classifier": (lambda: de.models.TextClassifier(20, 3, 4), ragged),
    "lstm": (lambda: nn.LSTM(4, 5, direction="bidirect"), floats(3, 4)),
    "gru": (lambda: nn.GRU(4, 5), floats(3, 4)),
    "transformer": (lambda: nn.TransformerEncoderLayer(4, 2, 8), floats(3, 4)),
    "other layers": (
        lambda: nn.Sequential(nn.Conv2DTranspose(2, 4, 3), nn.GroupNorm(2, 4), nn.AdaptiveAvgPool2D(2), nn.RMSNorm(2)),
        floats(2, 3, 3),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_model_replays(name, tmp_path):
    build, make = MODELS[name]
    model = build().eval()
    program = assert_replays(model, [make], tmp_path)
    assert not program.conditions
    assert set(model.state_dict()) & set(program.weights.local_names())


def test_lengths_are_an_input_and_not_a_constant(tmp_path):
    lstm = nn.LSTM(4, 5, direction="bidirect")

    def lengths(batch):
        return de.to_tensor(np.arange(batch) % 3 + 1)

    assert_replays(lambda x, n: lstm(x, sequence_length=n), [floats(3, 4), lengths], tmp_path, example=1)


def test_an_input_of_another_length_has_a_fixed_shape(tmp_path):
    makers = [floats(3), lambda batch: floats(2)(3) * batch, lambda batch: de.to_tensor(float(batch))]
    assert_replays(lambda x, matrix, shift: x @ matrix + shift, makers, tmp_path)


def test_rows_of_a_ragged_input_are_a_size_of_their_own(tmp_path):
    assert_replays(lambda x: x.values.reshape([x.values.shape[0], 1]) + len(x), [ragged], tmp_path)


def test_recording_leaves_the_model_its_example_and_the_random_state_alone():
    class Counting(nn.BatchNorm1D):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return super().forward(x.add_(1))

    model, x = Counting(4), floats(4)(5)
    de.seed(1)
    program = record(lambda x: model(x), x)
    drawn = de.rand([2]).tolist()
    de.seed(1)
    assert drawn == de.rand([2]).tolist() and x.tolist() == floats(4)(5).tolist()
    assert model.training and model.calls == 0 and type(x) is de.Tensor
    assert model._mean.tolist() == [0] * 4 and model._mean.inplace_version == 0
    np.testing.assert_allclose(program(x).numpy(), model(x).numpy())


def test_a_program_shares_memory_with_nothing():
    layer, x = nn.Linear(4, 2), floats(4)(3)
    program = record(lambda x: (layer(x), layer.weight, x[0]), x)
    before = [output.tolist() for output in program(x)]
    for tensor in (*program(x), layer.weight):
        with de.no_grad():
            tensor.zero_()
    assert [output.tolist() for output in program(x)] == before


def test_go_becomes_a_sub_block_that_runs_on_another_thread(tmp_path):
    layer, threads = nn.Linear(4, 4), set()

    @de.autograd.operator
    def noting_thread(x):
        threads.add(threading.current_thread())
        return x

    def function(x):
        first = go(lambda x: layer(noting_thread(x)), x)
        second = go(lambda y: (y * x, go(de.tanh, y).result()), first)
        return x.exp() + sum(second.result())

    program = assert_replays(function, [floats(4)], tmp_path)
    threads.clear()
    program(floats(4)(2))
    assert [op.type for op in program.global_block().ops][:2] == ["go", "go"] and len(program.blocks) == 4
    assert len(threads) == 1 and threading.current_thread() not in threads
    assert not program.weights.children and not root_scope().children


def test_an_error_in_a_sub_block_reaches_the_caller():
    table = nn.Embedding(5, 2)
    program = record(lambda ids: go(table, ids).result(), tokens(3, 5)(2))
    with pytest.raises((IndexError, ValueError), match="embedding"):
        program([[0, 1, 99]])


def test_executor_fetches_any_variable_and_frees_the_rest():
    @de.autograd.operator
    def counting_variables(x):
        alive.append(len(de.program.current_scope().local_names()))
        return x

    alive = []
    program = record(lambda x: counting_variables(((x + 1) * 2 - 3) / 4), floats(2)(2))
    first = program.global_block().ops[0].outputs[0]
    assert Executor().run(program, {"input_0": [[1.0, 2.0]]}, [first])[0].tolist() == [[2, 3]]
    assert alive[-1] == 2


def test_summary_and_listing():
    model = nn.Sequential(nn.Linear(4, 300), nn.ReLU(), nn.Linear(300, 2))
    program = record(model, floats(4)(2))
    lines = program.summary().splitlines()
    assert lines[1].split() == ["linear", "linear_0", "float32[batch,", "300]", "1,500"]
    assert lines[-1] == "3 ops, 2,102 trainable parameters, 0 other weights"
    assert "milliseconds" in program.summary(floats(4)(2))
    assert "linear_0: float32[batch, 300] = linear(input_0, 0.weight, 0.bias)" in str(program)
