"""What must hold for resampling, activations, distances and losses: gradients, empty batches, recording and ONNX."""

import numpy as np
import pytest

import dist_engine as de
from dist_engine.imperative import randomness
from dist_engine.train.task.objectives import OBJECTIVES, OwnLoss
from export.running import assert_same, run, session_of
from operators.sampling import values

nn, F = de.nn, de.nn.functional
IMAGE, VECTOR = (1, 2, 3), (4,)


def warped(x, **options):
    theta = x[:, 0] * 2
    return F.grid_sample(x, F.affine_grid(theta, [x.shape[0], 1, 2, 2]), **options)


def signs(x):
    return de.where(x[:, 0] > 0, 1, -1)


def classes(x):
    return (x[:, :1] > 0).astype("int64")


def of_each(names):
    return lambda x: sum(getattr(F, name)(x * 4) for name in names.split())


# A function of one batch, and the shape of a sample.
FUNCTIONS = {
    "nearest": (nn.Upsample(scale_factor=1.7), IMAGE),
    "bicubic": (lambda x: F.interpolate(x, de.shape(x)[2:] + 1, mode="bicubic"), IMAGE),
    "trilinear": (nn.Upsample([2, 1, 3], mode="trilinear", data_format="NDHWC"), (1, 3, 2, 1)),
    "grid of zeros": (warped, IMAGE),
    "reflected grid": (lambda x: warped(x, padding_mode="reflection", align_corners=False), IMAGE),
    "nearest grid": (lambda x: warped(x, mode="nearest", padding_mode="border"), IMAGE),
    "shuffles": (nn.Sequential(nn.ChannelShuffle(2), nn.PixelShuffle(2), nn.Pad2D(1), nn.PixelUnshuffle(2)), (4, 1, 1)),
    "piecewise": (of_each("relu6 hardswish hardsigmoid hardshrink softshrink thresholded_relu"), VECTOR),
    "smooth": (of_each("selu celu mish log_sigmoid softsign tanhshrink"), VECTOR),
    "gates": (lambda x: F.glu(x) + F.maxout(x, 2) + F.prelu(x[:, :2], de.to_tensor([0.1, 2], x.dtype)), VECTOR),
    "normalize": (F.normalize, VECTOR),
    "distances": (lambda x: F.cosine_similarity(x, x.exp()) + F.pairwise_distance(x, x * x), VECTOR),
    "bilinear": (lambda x: F.bilinear(x, x, de.to_tensor(values(2, 4, 4), x.dtype)), VECTOR),
    "softmax_with_cross_entropy": (lambda x: F.softmax_with_cross_entropy(x, classes(x)), VECTOR),
    "log_loss": (lambda x: F.log_loss(F.sigmoid(x), F.label_smooth((x > 0) * 0.8)), VECTOR),
}
LOSSES = {
    "binary_cross_entropy": lambda x: F.binary_cross_entropy(F.sigmoid(x), (x > 0) * 0.8),
    "kl_div": lambda x: F.kl_div(F.log_softmax(x), F.softmax((x > 0) * 0.8), "batchmean"),
    "sigmoid_focal_loss": lambda x: F.sigmoid_focal_loss(x, x * x, gamma=1.5, reduction="mean"),
    "dice_loss": lambda x: F.dice_loss(F.softmax(x), classes(x)),
    "margin_ranking_loss": lambda x: F.margin_ranking_loss(x[:, 1], x[:, 2], signs(x), 1.0),
    "cosine_embedding_loss": lambda x: F.cosine_embedding_loss(x, x.exp(), signs(x)),
    "triplet_margin_loss": lambda x: F.triplet_margin_loss(x, x * x, x.exp(), 3.0, swap=True),
}
FUNCTIONS |= {name: (loss, VECTOR) for name, loss in LOSSES.items()}


def batch(count, sample, dtype="float32"):
    return de.to_tensor(values(count, *sample), dtype, stop_gradient=False)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_two_derivatives_match_finite_differences(name):
    function, sample = FUNCTIONS[name]
    assert de.autograd.gradcheck(lambda x: function(x).square().sum(), [batch(1, sample, "float64")], order=2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_empty_batch_keeps_its_dtype_and_costs_nothing(name, dtype):
    function, sample = FUNCTIONS[name]
    x = batch(0, sample, dtype)
    output = function(x)
    output.sum().backward()
    assert (output.dtype, output.sum().item(), x.grad.shape) == (dtype, 0, x.shape)
    assert output.shape[1:] == function(batch(2, sample, dtype)).shape[1:]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_saved_program_and_its_onnx_model_fit_another_batch(name, tmp_path):
    function, sample = FUNCTIONS[name]
    de.program.record(function, batch(2, sample)).save(tmp_path / "program.json")
    program, x = de.program.load(tmp_path / "program.json"), batch(5, sample).detach()
    np.testing.assert_array_equal(program(x), function(x))
    de.program.export_onnx(program, tmp_path / "model.onnx")
    assert_same(run(session_of(tmp_path / "model.onnx"), x), [function(x)])


@pytest.mark.parametrize("name", LOSSES)
def test_the_trainer_refuses_a_mean_that_it_cannot_weigh(name):
    objective = OwnLoss(lambda output, _: LOSSES[name](output), OBJECTIVES["mse"])
    for count in (1, 2):
        with pytest.raises(ValueError, match="cannot be weighed"):
            objective.loss(batch(count, VECTOR), np.zeros(count))


def test_the_trainer_does_not_take_a_softmax_for_a_count():
    objective = OwnLoss(lambda x, y: F.softmax_with_cross_entropy(x, y, return_softmax=True), OBJECTIVES["mse"])
    with pytest.raises(ValueError, match="count"):
        objective.loss(batch(2, VECTOR), np.zeros(2, int))


@pytest.mark.parametrize("layer", [nn.BCELoss, nn.KLDivLoss])
def test_the_trainer_weighs_unequal_shards_of_an_unreduced_loss(layer):
    x = de.to_tensor(values(3, 4, low=0.1, high=0.9) * (-1 if layer is nn.KLDivLoss else 1))
    y = values(3, 4, low=0.0)
    objective = OwnLoss(layer(reduction="none"), OBJECTIVES["mse"])
    totals, counts = zip(objective.loss(x[:1], y[:1]), objective.loss(x[1:], y[1:]), strict=True)
    assert (sum(totals) / sum(counts)).item() == pytest.approx(layer()(x, y).item())


DRAWS = [F.dropout2d, lambda x: F.dropout3d(x[:, None], data_format="NDHWC"), F.alpha_dropout, F.gumbel_softmax]


@pytest.mark.parametrize("draw", DRAWS)
def test_a_samples_draws_do_not_depend_on_its_shard(draw):
    x = de.ones([5, 6, 1, 3])

    def rows(first, stop):
        randomness.begin_samples(first, stop - first, 0)
        return draw(x[first:stop]).numpy()

    with randomness.replaying(randomness.snapshot()):
        whole = rows(0, 5)
        np.testing.assert_array_equal(np.concatenate([rows(0, 2), rows(2, 5)]), whole)
    assert (whole != whole[0]).any()


@pytest.mark.parametrize(("data_format", "space"), [("NCHW", (2, 3)), ("NHWC", (1, 2))])
def test_dropout2d_drops_whole_channels(data_format, space):
    output = nn.Dropout2D(0.75, data_format)(de.ones([8, 8, 8, 8])).numpy()
    assert set(output.ravel()) == {0, 4} and not np.ptp(output, space).any()


def test_alpha_dropout_keeps_the_mean_and_the_variance():
    output = nn.AlphaDropout(0.3)(de.randn([200, 200])).numpy()
    assert (output.mean(), output.var()) == pytest.approx((0, 1), abs=0.03)
    assert np.unique(output, return_counts=True)[1].max() / output.size == pytest.approx(0.3, abs=0.02)


def test_a_hard_gumbel_softmax_draws_by_the_probabilities_and_has_the_soft_gradient():
    chances = np.array([0.1, 0.2, 0.7], "float32")
    logits = de.to_tensor(np.log(chances)[:, None].repeat(5000, 1), stop_gradient=False)
    gradients = []
    for hard in (False, True):
        de.seed(0)
        drawn = F.gumbel_softmax(logits, 0.5, hard, axis=0)
        gradients += de.grad(drawn[0].sum(), logits)
    assert set(drawn.numpy().ravel()) == {0, 1} and (drawn.sum(0) == 1).all()
    np.testing.assert_allclose(drawn.mean(1).numpy(), chances, atol=0.03)
    np.testing.assert_array_equal(*gradients)
