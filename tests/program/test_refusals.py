"""What a program cannot hold is refused by name, when it is recorded or else when it runs."""

import numpy as np
import pytest

import dist_engine as de
from dist_engine import nn
from dist_engine.program import record
from program.replaying import floats

HERE = r"test_refusals.py:\d+"
STATE = de.zeros([4])


def branches_on_a_buffer(x):
    buffer = de.zeros([4])
    buffer[:2] = x[0, :2]
    return x if buffer.sum() < 1e9 else -x


def keeps_state(x):
    return x + STATE.add_(1)


CASES = {
    "a branch never taken": (lambda x: x if x.sum() < 1e9 else -x, f"truth test at {HERE}"),
    "a branch on a buffer": (branches_on_a_buffer, "truth test"),
    "item": (lambda x: x / x.detach().max().item(), rf"item\(\).* at .*{HERE}"),
    "numpy": (lambda x: de.to_tensor(np.sin(x.detach().numpy())), r"numpy\(\)"),
    "asarray": (lambda x: x * np.asarray(x), "conversion to an array"),
    "array": (lambda x: x * float(x.array.max() > 1e9), r"\.array"),
    "tensor as a size": (lambda x: x[:, : x.argmax() % 2 + 1], "conversion to a number"),
    "loop over samples": (lambda x: de.stack([row * 2 for row in x]), "other things at batch size 3"),
    "branch on a small size": (lambda x: x if x.shape[0] > 4 else -x, f"a comparison at .*{HERE}"),
    "branch on a length": (lambda x: x if len(x) > 500 else -x, "at batch size 1031"),
    "chunks": (lambda x: de.concat([x[i : i + 64] for i in range(0, len(x), 64)]), "at batch size 1031"),
    "half": (lambda x: x[: len(x) // 2], f"get_item at .*{HERE} takes"),
    "fixed batch": (lambda x: x.reshape([4, 4]), "must run at any batch size, and fails at 2: reshape"),
    "dropout": (nn.Dropout(0.5), r"dropout .* Call eval\(\)"),
    "attention's dropout": (
        lambda x: nn.functional.scaled_dot_product_attention(*[x[:, None, None]] * 3, dropout_p=0.5),
        r"dropout .* Call eval\(\)",
    ),
    "noise": (lambda x: x + de.randn([4]), "random numbers"),
    "NumPy's noise": (lambda x: x + de.to_tensor(np.random.rand(4), "float32"), "differs from call to call"),
    "count of a mask": (lambda x: x * x[x > 0].shape[0], "multiply at .* takes"),
    "state": (keeps_state, "keeps no state"),
    "a number": (lambda x: x.shape[0], "returns a"),
}


@pytest.mark.parametrize("name", CASES)
def test_recording_refuses(name):
    function, message = CASES[name]
    with pytest.raises(RuntimeError, match=message.replace("at test_", "at .*test_")):
        record(function, floats(4)(4))
    assert STATE.tolist() == [0] * 4 and de.is_grad_enabled()


@pytest.mark.parametrize(
    ("function", "batch", "message"),
    [
        (lambda x: x if x.shape[0] * 2 < 5000 else -x, 2500, r"only while 2\*batch < 5000"),
        (lambda x: x if x.shape[0] != 32 else -x, 32, "only while batch != 32"),
        (lambda x: x.squeeze(), 1, "only while batch > 1"),
        (lambda x: x if len(x) > 1 else -x, 1, "only while batch > 1"),
        (lambda x: x[:2000], 2001, "get_item gave shape"),
    ],
)
def test_a_size_that_takes_another_branch_is_refused(function, batch, message):
    program = record(function, floats(4)(4))
    assert program(floats(4)(9)).tolist() == function(floats(4)(9)).tolist()
    with pytest.raises(ValueError, match=message):
        program(floats(4)(batch))


@pytest.mark.parametrize("function", [lambda x: x.values * int(x.lengths.max() < 100), lambda x: x[0]])
def test_reading_the_lengths_of_a_ragged_input_is_refused(function):
    with pytest.raises(RuntimeError, match=rf"LoDTensor\.\w+ at .*{HERE}"):
        record(function, de.LoDTensor.from_sequences([[1, 2], [3]]))


def test_a_count_that_looked_like_the_batch_size_is_checked():
    program = record(lambda x: x / x[x < 100].shape[0], floats()(4))
    with pytest.raises(ValueError, match="does not hold for this input"):
        program([1.0, 200.0])


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ([de.ones([2, 5]), de.ones([2, 4])], ValueError, r"input_0: float32\[batch, 4\], not float32\[2, 5\]"),
        ([de.ones([2, 4]), de.ones([1, 4])], ValueError, "input_1"),
        ([de.ones([2, 4], "float64"), de.ones([2, 4])], TypeError, "not float64"),
        ([de.ones([2, 4])], TypeError, "takes 2 input"),
        ([de.ones([2, 4]), "text"], TypeError, "not str"),
    ],
)
def test_inputs_are_checked(inputs, error, message):
    with pytest.raises(error, match=message):
        record(de.add, floats(4)(3), floats(4)(3))(*inputs)


@pytest.mark.parametrize("examples", [[], [de.ones([])], [de.ones([0, 4])]])
def test_an_example_needs_a_batch(examples):
    with pytest.raises(ValueError, match=r"first axis|at least one sample"):
        record(de.tanh, *examples)
