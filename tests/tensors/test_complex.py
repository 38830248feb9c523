"""Complex tensors and Fourier transforms, beyond what the operators' and the parity tests show."""

import numpy as np
import pytest

import dist_engine as de
from dist_engine_ops.core.precision import precision
from program.replaying import assert_replays, floats

NUMBERS = np.array([[1 + 2j, -3 + 0.5j, 0.2j], [0.3, -1 - 1j, 2 - 0.1j]])
TRANSFORMS = [name for name in de.fft.__all__ if not name.endswith(("freq", "shift"))]


def leaf(values=NUMBERS):
    return de.to_tensor(values, stop_gradient=False)


def first_part(x):
    return x.real


class Spectral(de.nn.Layer):
    def __init__(self):
        super().__init__()
        self.weight = self.create_parameter([2, 2, 3, 2])
        self.register_buffer("derivative", 1j * de.fft.rfftfreq(8))

    def forward(self, x):
        spectrum = de.zeros([x.shape[0], 2, 5], de.complex64)
        spectrum[:, :, :3] = de.einsum("bix,iox->box", de.fft.rfft(x)[:, :, :3], de.as_complex(self.weight))
        return de.fft.irfft(spectrum * self.derivative * (2 - 1j), n=8)


def test_the_gradient_points_uphill():
    z = leaf()
    (z * z.conj()).real().sum().backward()
    np.testing.assert_allclose(z.grad.numpy(), 2 * NUMBERS)


def test_third_derivatives():
    def function(z, x):
        return de.fft.irfft((1j * x * z).exp(), n=3).abs() + z[:1].angle() + de.polar(x, z.imag()) + (-2) ** z

    assert de.autograd.gradcheck(function, [leaf(NUMBERS[0]), leaf(np.array([0.3, 0.5, 0.1]))], order=3)


def test_gradcheck_notices_a_missing_conjugate():
    class Rotation(de.autograd.PyLayer):
        forward = backward = staticmethod(lambda ctx, z: z * 1j)

    with pytest.raises(RuntimeError, match="derivative 1 for input 0 is wrong"):
        de.autograd.gradcheck(Rotation.apply, [leaf()])


@pytest.mark.parametrize("function", [de.abs, de.angle])
def test_zero_has_no_slope(function):
    z = leaf(0j)
    (slope,) = de.grad(function(z), z, create_graph=True)
    assert slope.item() == 0 and de.isfinite(de.grad(slope.real(), z)[0])


def test_writes_through_views_are_differentiated():
    def function(z):
        result = z * 1
        result[0].multiply_(z[1])
        result[:, 1] = 2j
        return result

    assert de.autograd.gradcheck(function, [leaf()], order=2)


def test_a_python_number_keeps_double_precision():
    z = de.to_tensor([0], "complex128")
    results = [z + 0.1j, z.real() + 0.1j, de.full_like(z, 0.1j), z.masked_fill(z == 0, 0.1j), z + np.complex128(0.1j)]
    assert [result.item() for result in results] == [0.1j] * 5


def test_an_infinite_part_leaves_the_other_alone():
    z = de.complex(de.to_tensor([1.0]), np.inf)
    assert (z.real().item(), z.imag().item()) == (1, np.inf)


def test_functions_that_choose_by_dtype_keep_the_imaginary_part():
    z = de.to_tensor([3j, 4 + 1j])
    assert z.norm().item() == pytest.approx(26**0.5)
    assert de.geometric.segment_mean(z, [0, 0]).tolist() == [2 + 2j]
    assert de.to_tensor(complex(np.nan, 2)).nan_to_num().item() == 2j


def test_the_default_dtype_sets_the_precision():
    de.set_default_dtype("float64")
    try:
        results = [de.to_tensor(1j), 1j * de.arange(2), de.fft.fft(de.arange(2)), 1j * de.fft.fftfreq(2)]
    finally:
        de.set_default_dtype("float32")
    assert {result.dtype for result in results} == {de.complex128}


@pytest.mark.parametrize("cast", [lambda z: z.astype("float64"), lambda z: de.to_tensor(z, "int32")])
def test_losing_the_imaginary_part_warns_once(cast):
    with pytest.warns(UserWarning, match="discards the imaginary part") as caught:
        assert cast(de.to_tensor([2 + 1j])).tolist() == [2]
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("stop_gradient", [False, True])
def test_assigning_into_a_real_tensor_warns(stop_gradient):
    with pytest.warns(Warning, match="discards the imaginary part"):
        de.zeros([1])[:] = de.to_tensor([1j], stop_gradient=stop_gradient)


@pytest.mark.filterwarnings("error")
def test_a_real_leafs_gradient_is_real_with_no_warning():
    x = leaf([1.0])
    (x * (3 + 4j)).abs().backward()
    assert x.grad.dtype == de.float32 and x.grad.item() == pytest.approx(5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda z: de.maximum(z.real(), 1j), r"maximum\(.*takes no complex tensor"),
        (lambda z: de.geometric.segment_min(z, [0, 0]), "segment_max.*takes no complex tensor"),
        (lambda z: z < 1, r"less_than\(.*takes no complex tensor"),
        (lambda z: de.autograd.operator(first_part)(z), r"custom.first_part.*takes no complex tensor"),
        (lambda z: de.complex(z, 1.0), "complex at .* takes real numbers"),
        (lambda z: z.real().imag(), "imag at .* takes a complex tensor"),
        (lambda z: z.real().as_real(), r"as_real\(.* must be complex"),
        (lambda z: z.real().as_complex(), r"as_complex\(.* last axis of length 2"),
        (lambda z: de.fft.rfft2(z), "rfft2 at .* takes a real tensor"),
        (lambda z: de.fft.fft(z, 0), "fft at .* positive length"),
        (lambda z: de.fft.fft(z, axis=2), "fft at .* out of range"),
        (lambda z: de.fft.fft(z, norm="unit"), "fft at .* norm must be"),
        (lambda z: de.fft.fft2(z, axes=[0]), "fft2 at .* two axes"),
        (lambda z: de.fft.fftn(z, axes=[0, -2]), "fftn at .* each once"),
        (lambda z: de.fft.fftn(z[0, 0]), "fftn at .* one or more axes"),
        (lambda z: de.fft.fftn(z, [2], [0, 1]), "fftn at .* length for each"),
        (lambda z: de.fft.irfft(z[:, :0], 4), r"irfft\(.* axis 1 is empty"),
        (lambda z: de.fft.irfft(z[:, :1]), r"irfft\("),
        (lambda z: de.fft.fftfreq(0), "fftfreq at .* positive n"),
        (lambda z: de.nn.Layer().create_parameter([2], dtype="complex64"), "parameter .* use as_complex"),
        (lambda z: de.nn.Linear(1, 1).astype("complex64"), "parameter .* use as_complex"),
        (lambda z: de.optimizer.SGD(0.1, [z]), "SGD takes no complex parameter"),
        (lambda z: de.linalg.cholesky_solve(z, z[:, :2]), "cholesky_solve.*takes no complex tensor"),
        (lambda z: de.distributed.all_reduce(z, de.distributed.ReduceOp.MAX), "maximum or minimum needs real"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        call(leaf())


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_transform_takes_an_empty_batch_and_keeps_single_precision(name, dtype):
    x = de.zeros([0, 2, 3], dtype).requires_grad_()
    result = getattr(de.fft, name)(x, **({"axes": [1, 2]} if name.endswith("n") else {}))
    assert result.shape[:2] == [0, 2] and result.dtype in (de.float32, de.complex64)
    assert de.grad(result, x)[0].shape == x.shape


def test_complex_products_keep_their_precision_under_auto_cast(monkeypatch):
    z = de.to_tensor(NUMBERS, "complex64")
    monkeypatch.setattr(precision, "bfloat16", True)
    np.testing.assert_allclose((z @ z.T).numpy(), NUMBERS @ NUMBERS.T, rtol=1e-6)


def test_recomputation_gives_the_same_gradient():
    z = leaf()
    expected, found = (de.grad(result.abs(), z)[0] for result in (z.exp(), de.autograd.recompute(de.exp, z)))
    assert found.tolist() == expected.tolist()


@pytest.mark.parametrize("nested", [False, True])
def test_save_and_load(tmp_path, nested):
    state = {"double": de.to_tensor(NUMBERS).T, "single": de.to_tensor(1j), "pair": de.ones([2])}
    de.save([state] if nested else state, tmp_path / "state.safetensors")
    loaded = de.load(tmp_path / "state.safetensors")
    loaded = loaded[0] if nested else loaded
    assert loaded.keys() == state.keys()
    for name, tensor in state.items():
        np.testing.assert_array_equal(loaded[name].numpy(), tensor.numpy(), strict=True)


def test_a_fourier_layer_is_recorded_for_any_batch_and_refused_by_onnx(tmp_path):
    program = assert_replays(Spectral(), [floats(2, 8)], tmp_path)
    with pytest.raises(ValueError, match=r"no ONNX form of the operator.* irfft, rfft"):
        de.program.export_onnx(program, tmp_path / "model.onnx")


def test_a_program_with_complex_inputs_outputs_and_constants(tmp_path):
    def function(z):
        steps = de.to_tensor(1j * np.arange(len(z), dtype="float32"))[:, None]
        return de.fft.fftshift(z, 1) * steps + de.zeros_like(z) + de.full_like(z, 2j)

    program = assert_replays(function, [lambda batch: floats(3)(batch) * (1 + 2j)], tmp_path)
    with pytest.raises(ValueError, match="ONNX does not compute with complex numbers"):
        de.program.export_onnx(program, tmp_path / "model.onnx")


@pytest.mark.parametrize("length", [36, 45])
@pytest.mark.parametrize("norm", ["backward", "ortho", "forward"])
def test_a_batch_in_single_precision_has_the_gradients_of_double_and_keeps_nan_to_its_signal(length, norm):
    signals = np.random.default_rng(0).standard_normal((250, length))
    signals[3, 5] = np.nan
    gradients = []
    for dtype in ("float32", "float64"):
        x = de.to_tensor(signals, dtype, stop_gradient=False)
        filtered = de.fft.rfft(x, norm=norm) * (de.arange(length // 2 + 1) / length + 1j)
        de.fft.irfft(filtered, length, norm=norm).square().sum().backward()
        gradients.append(x.grad.numpy())
    assert np.isnan(gradients[0]).any(1).nonzero()[0].tolist() == [3]
    np.testing.assert_allclose(*gradients, atol=1e-5)
