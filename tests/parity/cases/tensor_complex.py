"""Complex tensors and Fourier transforms. A complex result is recorded as its two parts."""

import numpy as np

from parity.inputs import uniform


def numbers(*shape, seed=0):
    return np.asarray(uniform(*shape, seed=seed) + 1j * uniform(*shape, seed=seed + 50), "complex64")


def parts(tensor):
    array = tensor.numpy()
    return [array.real, array.imag] if array.dtype.kind == "c" else array


def with_gradients(fw, function, *arrays):
    inputs = [fw.to_tensor(array, stop_gradient=False) for array in arrays]
    output = function(*inputs)
    weights = numbers if fw.is_complex(output) else uniform
    output.backward(fw.to_tensor(weights(*output.shape, seed=99)).astype(output.dtype))
    return [parts(tensor) for tensor in (output, *(x.grad for x in inputs))]


def case_parts(fw):
    with_zero = np.append(numbers(2), np.complex64(0))
    functions = fw.real, fw.imag, fw.conj, fw.angle, fw.abs, fw.as_real
    return [with_gradients(fw, function, x) for function in functions for x in (with_zero, numbers())]


def case_parts_of_real_numbers(fw):
    return [with_gradients(fw, function, uniform(4)) for function in (fw.conj, fw.angle)]


def case_from_parts(fw):
    made = [with_gradients(fw, function, uniform(2, 1), uniform(3, seed=1)) for function in (fw.complex, fw.polar)]
    return [made, with_gradients(fw, fw.as_complex, uniform(3, 2))]


def case_dtypes(fw):
    single, double = fw.ones([1], fw.complex64), fw.ones([1], fw.complex128)
    reals = [fw.ones([1], dtype) for dtype in ("int64", "float32", "float64")]
    results = [fw.to_tensor(1j), fw.to_tensor([2, 1j]), fw.full([1], 1j), single * double, double.abs()]
    return [parts(x) for x in (*results, *(1j * x for x in reals), *(single * x for x in reals))]


def case_arithmetic(fw):
    functions = [
        lambda x, y: (x - 2j) * y + y,
        lambda x, y: (2 + 1j) / x / y,
        lambda x, y: x**2 * y,
        lambda x, y: fw.where(x.abs() > 0.7, x, x * y).mean(0),
    ]
    return [with_gradients(fw, each, numbers(2, 2), y) for each in functions for y in (numbers(2, seed=1), uniform(2))]


def case_functions(fw):
    return [with_gradients(fw, getattr(fw, name), numbers(2)) for name in ("exp", "log", "sqrt", "sin", "cos", "tanh")]


def case_products(fw):
    functions = [lambda x, y: x @ y.T, lambda x, y: fw.einsum("ij,kj->ki", x, y), fw.dot]
    return [with_gradients(fw, function, numbers(2, 3), numbers(2, 3, seed=1)) for function in functions]


def case_fourier_layer(fw):
    def layer(x, weight):
        spectrum = fw.zeros([2, 1, 4], fw.complex64)
        spectrum[:, :, :2] = fw.einsum("bix,iox->box", fw.fft.rfft(x)[:, :, :2], fw.as_complex(weight))
        return fw.fft.irfft(spectrum, n=6)

    return with_gradients(fw, layer, uniform(2, 2, 6), uniform(2, 1, 2, 2, seed=1))


def transforms(stem, make):
    def case(fw):
        one, two, many = (getattr(fw.fft, stem + suffix) for suffix in ("", "2", "n"))
        calls = [
            (one, make(5)),
            (lambda x: one(x, 4, 0, "ortho"), make(3, 1)),
            (lambda x: one(x, 3, norm="forward"), make(4)),
            (two, make(2, 3)),
            (lambda x: two(x, (1, 3), (1, 0), "ortho"), make(2, 2)),
            (lambda x: many(x, norm="forward"), make(2, 1, 3)),
            (lambda x: many(x, s=[3]), make(2, 2)),
        ]
        return [with_gradients(fw, function, x) for function, x in calls]

    return case


case_fft = transforms("fft", numbers)
case_fft_of_real_numbers = transforms("fft", uniform)
case_ifft = transforms("ifft", numbers)
case_rfft = transforms("rfft", uniform)
case_irfft = transforms("irfft", numbers)
case_hfft = transforms("hfft", numbers)
case_ihfft = transforms("ihfft", uniform)


def case_frequencies(fw):
    functions = fw.fft.fftfreq, fw.fft.rfftfreq
    return [[function(1), function(4, 0.3), function(5, dtype="float64")] for function in functions]


def case_shifts(fw):
    x = fw.to_tensor(uniform(3, 2, 2))
    return [[function(x), function(x, (2, 0))] for function in (fw.fft.fftshift, fw.fft.ifftshift)]
