"""Likely mistakes warn at the user's line, and the correct code beside each does not."""

import numpy as np
import pytest

import dist_engine as de

nn, F, initializer = de.nn, de.nn.functional, de.nn.initializer
pytestmark = pytest.mark.filterwarnings("error")

COLUMN, VECTOR, ROWS, IMAGE = de.ones([3, 1]), de.ones([3]), de.full([3, 2], 0.5), de.ones([1, 2, 2, 2])
CAUSAL = np.tri(3, dtype=bool)
bce = F.binary_cross_entropy_with_logits


def attend(mask):
    return nn.MultiHeadAttention(4, 2)(de.ones([2, 3, 4]), attn_mask=mask)


def encoder(**changes):
    layer = nn.TransformerEncoderLayer(4, 2, 8)
    for name, value in changes.items():
        setattr(layer, name, value)
    return nn.TransformerEncoder(layer, 2)


def make_sparse(optimized):
    table = nn.Embedding(3, 2)
    if optimized:
        de.optimizer.SGD(0.1, table.parameters())
    table.sparse = True
    assert table.weight.sparse != optimized


class OwnNorm(nn.LayerNorm):
    pass


# Words of the warning, a call, its mistaken argument and its correct one.
MISTAKES = [
    (r"mse_loss.*\[3, 3\]", lambda y: F.mse_loss(COLUMN, y), VECTOR, COLUMN),
    ("l1_loss", lambda y: nn.L1Loss()(VECTOR, y), np.ones((3, 1)), 0.0),
    ("smooth_l1_loss", lambda y: F.smooth_l1_loss(ROWS, y), COLUMN, ROWS[None]),
    ("labels must be from 0 to 1", lambda y: bce(VECTOR, y), -VECTOR, VECTOR + 1e-6),
    ("broadcasts the logits", lambda w: bce(COLUMN, COLUMN, w), VECTOR, COLUMN),
    ("broadcasts the logits", lambda w: bce(COLUMN, COLUMN, pos_weight=w), VECTOR, [2.0]),
    ("soft labels must", lambda y: F.cross_entropy(ROWS, y, soft_label=True), ROWS * 4, ROWS),
    ("ignore_index", lambda i: F.cross_entropy(ROWS, ROWS, ignore_index=i, soft_label=True), 0, -100),
    ("use_softmax", lambda x: F.cross_entropy(x, [0, 1, 0], use_softmax=False), ROWS * 4, ROWS),
    ("labels must be from 0 to 1", lambda y: F.binary_cross_entropy(VECTOR, y), -VECTOR, VECTOR),
    ("broadcasts the probabilities", lambda w: F.binary_cross_entropy(COLUMN, COLUMN, w), VECTOR, COLUMN),
    ("log-probabilities", lambda x: F.kl_div(x, ROWS), ROWS, ROWS.log()),
    ("kl_div's labels", lambda y: F.kl_div(ROWS.log(), y), ROWS.log(), ROWS),
    (r"kl_div.*\[3, 3\]", lambda y: F.kl_div(-COLUMN, y), VECTOR, COLUMN),
    ("alpha", lambda alpha: F.sigmoid_focal_loss(ROWS, ROWS, alpha=alpha), -1, 0.5),
    ("log_loss's inputs", lambda x: F.log_loss(x, ROWS), -ROWS, ROWS),
    ("dice_loss's inputs", lambda x: F.dice_loss(x, [[0], [1], [0]]), -ROWS, ROWS),
    ("label_smooth's labels", F.label_smooth, [0, 2, 1], [0, 0, 1]),
    ("1 or -1", lambda y: F.cosine_embedding_loss(ROWS, ROWS, y), [0, 1, 1], [-1, 1, 1]),
    ("margin_ranking_loss.*broadcast", lambda y: F.margin_ranking_loss(COLUMN, COLUMN, y), VECTOR, COLUMN),
    ("align_mode", lambda mode: F.interpolate(IMAGE, [3, 3], mode=mode, align_mode=1), "bicubic", "bilinear"),
    ("align_corners", lambda mode: F.interpolate(IMAGE, [1, 1], mode=mode, align_corners=True), "area", "bilinear"),
    ("added to the scores", attend, CAUSAL * 1.0, np.where(CAUSAL, 0, -np.inf)),
    ("integer attention mask", attend, ~CAUSAL * -10000, CAUSAL * 1),
    ("only later keys", attend, ~CAUSAL, CAUSAL.T),
    ("only later keys", lambda mask: attend(mask[None, None]), ~CAUSAL, np.array([[False, True, True]])),
    ("for each head", attend, np.stack([CAUSAL] * 2), np.stack([CAUSAL] * 2)[:, None]),
    ("one value a channel", lambda x: nn.BatchNorm1D(2)(x), ROWS[:1], IMAGE[:, :, 0]),
    ("one value a channel", lambda mode: mode(nn.BatchNorm1D(2))(ROWS[:1]), nn.Layer.train, nn.Layer.eval),
    ("momentum", lambda momentum: nn.BatchNorm1D(2, momentum)(ROWS), 9, 0),
    ("looks like an epsilon", lambda momentum: nn.BatchNorm2D(2, momentum), 1e-5, 0.1),
    ("epsilon", lambda epsilon: F.layer_norm(ROWS, 2, epsilon=epsilon), -1e-5, 1e-5),
    ("value has no effect", lambda mode: F.pad(IMAGE, [1] * 4, mode, 2.0), "reflect", "constant"),
    ("at the channels", lambda sides: F.pad(IMAGE, sides, data_format="NHWC"), [1, 1], [1, 1, 0, 0]),
    ("num_layers is 1", lambda layers: nn.GRU(2, 2, layers, dropout=0.5), 1, 2),
    ("change to activation", lambda changes: encoder(**changes), {"activation": F.gelu}, {"training": False}),
    ("change to norm1", lambda norm: encoder(norm1=norm(4)), nn.RMSNorm, nn.LayerNorm),
    ("first two", lambda count: nn.TransformerEncoderLayer(4, 2, 8, bias_attr=[False] * count), 3, 2),
    ("`sparse`", make_sparse, True, False),
    ("`epsilon`", lambda kind: setattr(kind(2), "eps", 0.1), nn.LayerNorm, OwnNorm),
    (
        "`use_global_stats`",
        lambda name: setattr(nn.BatchNorm2D(2), name, True),
        "track_running_stats",
        "use_global_stats",
    ),
    ("`time_major`", lambda name: setattr(nn.LSTM(2, 2), name, False), "batch_first", "time_major"),
    ("transpose", lambda x: nn.Linear(2, 3, initializer.Assign(x)), ROWS, ROWS.T),
    ("not deviations", lambda mean: nn.Linear(2, 2, initializer.TruncatedNormal(mean)), 5, 1),
    ("negative_slope", lambda name: nn.Linear(2, 2, initializer.KaimingNormal(None, 0.2, name)), "relu", "leaky_relu"),
    ("upper bound", lambda bounds: nn.ClipGradByValue(*bounds)([np.ones(2)], None), (-1, 1), (1, -1)),
    ("`hidden` is empty", lambda kind: kind([4, 4], 2, hidden=(), dropout=0.5), de.models.MLP, de.models.CNN),
    ("at least one block", lambda blocks: de.models.ResNet([4, 4], 2, [2], blocks), 0, 1),
]


@pytest.mark.parametrize(("words", "call", "mistaken", "correct"), MISTAKES, ids=[row[0] for row in MISTAKES])
def test_only_the_mistake_warns(words, call, mistaken, correct):
    call(correct)
    with pytest.warns(UserWarning, match=words) as caught:
        call(mistaken)
    assert {warning.filename for warning in caught} == {__file__}


def test_batch_norm_allows_a_worker_one_sample_now_and_then():
    layer = nn.BatchNorm1D(2)
    data = [np.zeros(1)]
    for _ in de.io.DataLoader(data, batch_sampler=de.io.DistributedBatchSampler(data, 1)):
        for count in (1, 3, 1, 1, 3, 1, 1):
            layer(ROWS[:count])
        with pytest.warns(UserWarning, match="one value a channel"):
            layer(ROWS[:1])


@pytest.mark.parametrize(("shape", "advice"), [([2, 4, 5], "axis=1"), ([2, 3, 4, 5], "soft_label=True")])
def test_labels_that_do_not_fit_name_the_argument_to_pass(shape, advice):
    with pytest.raises(ValueError, match=advice):
        F.cross_entropy(de.ones([2, 3, 4, 5]), de.zeros(shape, "int64"))


def test_assign_of_another_size_names_both_shapes():
    with pytest.raises(ValueError, match=r"Assign has values of shape \[3, 2\] for a parameter of shape \[3\]"):
        de.create_parameter([3], "float32", default_initializer=initializer.Assign(ROWS))
