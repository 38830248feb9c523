"""What the comparison with PaddlePaddle and the operators' samples leave out."""

import numpy as np
import pytest

import dist_engine as de
from dist_engine import linalg
from operators.sampling import values

SINGULAR = [[1.0, 2], [2, 4]]
POSITIVE = values(3, 2, 2) / 2 + np.diag([2, 4])
OF_A_BATCH = {
    **{name: getattr(linalg, name) for name in ("inv", "pinv", "det", "cholesky", "eigvalsh", "svdvals", "cond")},
    "matrix_exp": linalg.matrix_exp,
    "slogdet": lambda x: linalg.slogdet(x)[1],
    "solve": lambda x: linalg.solve(x, x[..., :1]),
    "triangular_solve": lambda x: linalg.triangular_solve(x, x, upper=False, transpose=True),
    "cholesky_solve": lambda x: linalg.cholesky_solve(x, x),
    "lstsq": lambda x: linalg.lstsq(x, x[..., :1], driver="gelsd")[0],
    "qr": lambda x: linalg.qr(x)[0],
    "svd": lambda x: linalg.svd(x)[0],
    "eigh": lambda x: linalg.eigh(x)[1],
    "matrix_power": lambda x: linalg.matrix_power(x, -2),
    "matrix_norm": lambda x: linalg.matrix_norm(x, "nuc"),
}


def leaf(data, dtype="float64"):
    return de.to_tensor(data, dtype, stop_gradient=False)


def gradient(function, data):
    x = leaf(data)
    return de.grad(function(x).sum(), x)[0].numpy()


@pytest.mark.parametrize("spoiler", [np.nan, np.inf])
@pytest.mark.parametrize("name", OF_A_BATCH)
def test_a_matrix_that_is_not_finite_gives_nan_and_spoils_no_other(name, spoiler):
    function, spoiled = OF_A_BATCH[name], POSITIVE.copy()
    spoiled[1, 0, 0] = spoiler
    for of in (lambda data: function(leaf(data)).numpy(), lambda data: gradient(function, data)):
        assert np.isnan(of(spoiled)[1]).any()
        np.testing.assert_allclose(of(spoiled)[::2], of(POSITIVE[::2]), atol=1e-12)


@pytest.mark.parametrize("rows", [0, 2])
@pytest.mark.parametrize("name", OF_A_BATCH)
def test_float32_stays_and_a_batch_may_be_empty(name, rows):
    x = leaf(POSITIVE[:rows], "float32")
    result = OF_A_BATCH[name](x)
    result.sum().backward()
    assert (len(result), result.dtype, x.grad.shape) == (rows, de.float32, x.shape)


def test_a_recorded_program_takes_any_batch_and_can_be_saved(tmp_path):
    def model(x):
        x = x @ x.transpose([0, 2, 1]) + de.eye(2)
        results = [function(x) for function in OF_A_BATCH.values()]
        return [*results, linalg.matrix_rank(x), linalg.matrix_power(x, 0), linalg.corrcoef(x.flatten(1), False)]

    de.program.record(model, de.to_tensor(POSITIVE)).save(tmp_path / "program")
    x = de.to_tensor(values(7, 2, 2) / 2 + np.diag([2, 4]))
    for got, wanted in zip(de.program.load(tmp_path / "program")(x), model(x), strict=True):
        np.testing.assert_allclose(got.numpy(), wanted.numpy(), strict=True)


@pytest.mark.parametrize(
    ("function", "data", "expected"),
    [
        (linalg.det, SINGULAR, [[4, -2], [-2, 1]]),
        (linalg.det, np.zeros((3, 3)), np.zeros((3, 3))),
        (linalg.det, [[0.0]], [[1]]),
        (linalg.eigvalsh, np.eye(3), np.eye(3)),
        (linalg.svdvals, np.eye(3, 2), np.eye(3, 2)),
        (linalg.pinv, np.eye(2), -np.ones((2, 2))),
        (linalg.matrix_exp, np.zeros((2, 2)), np.ones((2, 2))),
        (lambda x: linalg.eigh(x)[0], np.eye(3), np.eye(3)),
        (lambda x: linalg.svd(x)[1], np.eye(2, 3), np.eye(2, 3)),
        (lambda x: linalg.svd(x)[1][0], [[1.0, 0], [0, 0], [0, 0]], [[1, 0], [0, 0], [0, 0]]),
        (lambda x: linalg.eigh(x)[1][:, -1].sum() ** 2, np.diag([1.0, 1, 2]), [[0, 0, 1], [0, 0, 1], [1, 1, 0]]),
    ],
)
def test_gradients_are_finite_at_singular_matrices_and_repeated_values(function, data, expected):
    np.testing.assert_allclose(gradient(function, data), expected, atol=1e-12)


def test_a_gradient_that_does_not_exist_is_not_finite():
    assert not np.isfinite(gradient(lambda x: linalg.eigh(x)[1], np.eye(2))).all()
    singular, regular = gradient(lambda x: linalg.slogdet(x)[1], [SINGULAR, np.eye(2)])
    assert np.isnan(singular).all() and (regular == np.eye(2)).all()


@pytest.mark.parametrize("name", ["qr", "svd"])
def test_a_full_basis_has_a_gradient_only_in_the_vectors_that_the_matrix_settles(name):
    function, x = getattr(linalg, name), values(4, 2)
    full = {"qr": "complete", "svd": True}[name]
    reduced = gradient(lambda x: function(x)[0], x)
    np.testing.assert_allclose(gradient(lambda x: function(x, full)[0][:, :2], x), reduced)
    with pytest.raises(NotImplementedError, match=f"gradient of {name}.*only the first 2 vectors"):
        gradient(lambda x: function(x, full)[0], x)


@pytest.mark.parametrize("name", ["cholesky", "eigh", "eigvalsh"])
def test_symmetric_matrices_have_second_derivatives(name):
    def function(x):
        return OF_A_BATCH[name](x + x.transpose([0, 2, 1])) ** 2

    assert de.autograd.gradcheck(function, [leaf(POSITIVE[:2])], order=2)


def test_the_exponential_is_precise_for_large_matrices_and_large_gradients():
    turn = linalg.matrix_exp(leaf([[0, 40], [-40, 0]])).numpy()
    np.testing.assert_allclose(turn, [[np.cos(40), np.sin(40)], [-np.sin(40), np.cos(40)]], 1e-12)
    np.testing.assert_allclose(gradient(lambda x: 1e30 * linalg.matrix_exp(x), [[-50.0]]), 1e30 * np.exp(-50), 1e-12)


@pytest.mark.filterwarnings("ignore:this processor")
def test_auto_cast_rounds_no_product():
    x = de.to_tensor(values(40, 40), "float32")
    with de.amp.auto_cast():
        inside = linalg.matrix_power(x, 3)
    assert inside.equal_all(linalg.matrix_power(x, 3))


def test_cross_warns_if_two_axes_could_be_meant():
    with pytest.warns(UserWarning, match="cross takes axis 0"):
        de.cross(de.eye(3), de.eye(3))


@pytest.mark.parametrize(
    ("name", "arguments", "reason"),
    [
        ("inv", [SINGULAR], "Singular"),
        ("solve", [SINGULAR, [1.0, 1]], "Singular"),
        ("matrix_power", [SINGULAR, -1], "Singular"),
        ("cond", [SINGULAR, 1], "Singular"),
        ("triangular_solve", [[[0.0, 0], [3, 1]], SINGULAR, False], "Singular"),
        ("cholesky_solve", [SINGULAR, [[0.0, 0], [3, 1]]], "Singular"),
        ("cholesky", [[[1.0, 2], [2, 1]]], "not positive definite"),
        *((name, [[[1.0, 2]]], "square") for name in ("inv", "det", "slogdet", "cholesky", "eigh", "matrix_exp")),
        *((name, [[1.0, 2]], "2 dimensions") for name in ("svd", "svdvals", "qr", "pinv", "matrix_rank", "cond")),
        ("solve", [SINGULAR, [1.0, 2, 3]], "2 rows"),
        ("triangular_solve", [SINGULAR, [1.0, 2]], "2 rows"),
        ("lstsq", [SINGULAR, [[1.0]]], "as many rows"),
        ("eigvalsh", [SINGULAR, "X"], "UPLO"),
        ("qr", [SINGULAR, "raw"], "mode"),
        ("matrix_norm", [SINGULAR, 3], "p=3"),
        ("cross", [SINGULAR, SINGULAR], "length 3"),
        ("cov", [SINGULAR, True, True, [1.0, -1]], "not negative"),
        ("cov", [SINGULAR, True, True, [1.0, 0.5]], "whole"),
    ],
)
def test_an_error_names_the_function_and_the_line(name, arguments, reason):
    with pytest.raises(ValueError, match=rf"^{name}\b.*test_linear_algebra.py.*{reason}"):
        getattr(linalg, name)(*(de.to_tensor(each) if isinstance(each, list) else each for each in arguments))
