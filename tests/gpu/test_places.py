"""Tensors and layers between the CPU and the GPU."""

import copy
import pickle
import sys

import numpy as np
import pytest

import dist_engine as de
from dist_engine_ops.core import gpu
from nn.test_every_layer import LAYERS, batch, output_of


def test_without_cupy_the_place_is_refused_with_what_to_install(monkeypatch):
    monkeypatch.setattr(gpu, "cupy", None)
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ValueError, match=r"'gpu' is not available.*pip install '.\[gpu\]'"):
        de.set_device("gpu")
    assert de.get_device() == "cpu" and not de.is_compiled_with_cuda()
    assert de.zeros([1]).place.is_cpu_place()


def test_new_tensors_and_layers_go_to_the_current_device(device):
    assert de.set_device("gpu:0") == device
    assert de.get_device() == "gpu:0" and de.is_compiled_with_cuda()
    made = [de.zeros([2]), de.arange(3), de.randn([2]), de.eye(2), de.to_tensor(1.0), de.randperm(3)]
    made += de.models.ResNet([3, 8, 8], 2, mean=[0.5] * 3, std=[1] * 3).buffers()
    assert {tensor.place for tensor in made} == {device}
    assert de.to_tensor([1.0], place="cpu").place.is_cpu_place()
    assert "place=Place(gpu:0)" in repr(made[0])


def test_a_gradient_comes_back_through_each_copy(device):
    x = de.to_tensor([1.0, 2.0], stop_gradient=False)
    y = (x.cuda() ** 3).cpu().sum()
    (slope,) = de.grad(y, [x], create_graph=True)
    slope.sum().backward()
    assert (slope.tolist(), x.grad.tolist()) == ([3, 12], [6, 12])
    assert slope.place == x.grad.place == x.place


def test_an_input_on_the_cpu_is_copied_unless_it_needs_a_gradient(device):
    x = de.arange(4.0).to(device)
    with pytest.raises(ValueError, match=r"add\(float32\[4\], float32\[4\]\) at .*input 1 is on Place\(cpu\)"):
        x + de.to_tensor([1.0] * 4, stop_gradient=False)
    assert (x[de.to_tensor([3, 0])] * de.to_tensor(2.0)).tolist() == [6, 0]
    assert (x * (de.arange(4) > 1) * np.ones(4, "float32") + [1, 1, 1, 1]).tolist() == [1, 1, 3, 4]


@pytest.mark.parametrize(
    "loss",
    [
        lambda x, y: de.nn.functional.cross_entropy(x, y, weight=de.arange(3.0), label_smoothing=0.1),
        de.nn.functional.nll_loss,
        lambda x, y: de.nn.functional.binary_cross_entropy_with_logits(x[:, 0], y),
        lambda x, y: de.nn.functional.mse_loss(x[:, 0], y),
    ],
)
def test_labels_may_stay_on_the_cpu(device, loss):
    x, labels = de.randn([2, 3]), de.to_tensor([0, 1])
    assert loss(x.to(device), labels).item() == pytest.approx(loss(x, labels).item(), rel=1e-5)


def test_a_gradient_stays_in_its_place_through_a_hook_and_a_users_optimizer(device):
    class Normalized(de.optimizer.Optimizer):
        def _update(self, values, grad, state, rate, step, settings):
            values -= rate * grad / np.linalg.norm(grad)

    x = de.to_tensor([3.0, 4.0], place=device, stop_gradient=False)
    x.register_hook(lambda grad: de.to_tensor(grad.numpy() * 2))
    (x * x).sum().backward()
    assert (x.grad.place, x.grad.tolist()) == (device, [12, 16])
    Normalized(5.0, [x]).step()
    assert x.tolist() == pytest.approx([0, 0], abs=1e-6)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: x[[0, 4]],
        lambda x: x[:, [-4]],
        lambda x: x.__setitem__(de.to_tensor([9]).cuda(), 1.0),
        lambda x: x.take_along_axis(de.to_tensor([[3]]), 1),
        lambda x: de.nn.functional.embedding(de.to_tensor([4]).cuda(), x),
        lambda x: de.nn.functional.cross_entropy(x, de.to_tensor([0, 1, 2, 3]).cuda()),
    ],
)
def test_an_index_out_of_range_does_not_wrap_around(device, misuse):
    with pytest.raises(IndexError):
        misuse(de.ones([4, 3]).cuda())


def test_the_last_of_several_writes_to_an_element_wins(device):
    x = de.zeros([3]).cuda()
    x[de.arange(3000) % 3] = de.arange(3000.0).cuda()
    assert x.tolist() == [2997, 2998, 2999]


def test_a_write_to_a_view_reaches_its_base_and_the_graph(device):
    leaf = de.to_tensor(np.ones((2, 3)), place=device, stop_gradient=False)
    x = leaf * 1
    x[:, 1].multiply_(5.0)
    x.sum().backward()
    assert x.tolist() == leaf.grad.tolist() == [[1, 5, 1]] * 2


def test_state_is_saved_copied_and_pickled(device):
    layer = de.nn.Linear(2, 3).to("gpu")
    de.save(layer.state_dict(), "weights")
    other = de.nn.Linear(2, 3).to("gpu")
    other.set_state_dict(de.load("weights"))
    for twin in (other, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert (twin.weight.place, twin.weight.tolist()) == (device, layer.weight.tolist())
    de.optimizer.SGD(parameters=layer.parameters())
    with pytest.raises(RuntimeError, match=r"move a layer before.*deepcopy"):
        layer.to("cpu")
    assert copy.deepcopy(layer).to("cpu").weight.place.is_cpu_place()


@pytest.mark.parametrize("count", [0, 3])
@pytest.mark.parametrize("name", LAYERS)
def test_a_moved_layer_computes_what_it_did_on_the_cpu(device, name, count):
    def results_on(place):
        de.seed(0)
        build, sample = LAYERS[name]
        layer = build().to(place, "float64")
        x = de.to_tensor(batch(sample, count, "float64"), place=place, stop_gradient=False)
        output = de.autograd.recompute(output_of, layer, x)
        de.nn.functional.mse_loss(output, 1.0).backward()
        return [output, *(parameter.grad for parameter in layer.parameters()), *layer.buffers()]

    for got, wanted in zip(results_on(device), results_on("cpu"), strict=True):
        assert got.place == device
        np.testing.assert_allclose(got.numpy(), wanted.numpy(), rtol=1e-7, atol=1e-9)


def test_a_users_operator_gets_numpy_arrays(device):
    @de.autograd.operator
    def cubed(x):
        assert isinstance(x, np.ndarray)
        return x**3

    @cubed.gradient
    def slope(grad, x):
        return 3 * grad * x * x

    x = de.to_tensor([1.0, 2.0], place=device, stop_gradient=False)
    assert cubed(x).place == device
    assert de.autograd.gradcheck(cubed, [x], order=2)


def test_a_gpt_generates_the_same_tokens(device):
    model = de.models.GPT(11, 8, 8, 2, 1).astype("float64").eval()
    expected = model.generate([[1, 2]], 9, seed=0).tolist()
    assert model.to(device).generate([[1, 2]], 9, seed=0).tolist() == expected


def test_programs_are_refused(device):
    layer = de.nn.Embedding(3, 2).to(device)
    for example in (de.arange(2), de.arange(2).cuda()):
        with pytest.raises(RuntimeError, match="on the GPU"):
            de.program.record(layer, example)
    with pytest.raises(ValueError, match="CPU only"):
        de.program.Executor(device)
