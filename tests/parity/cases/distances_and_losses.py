import numpy as np

from parity.awkward import both_ways, forward
from parity.inputs import uniform
from parity.layer_probes import state_shapes, through

A, B, C = (uniform(4, 3, seed=seed) for seed in range(3))
P, Q = A[:2] / 2 + 0.5, B[:2] / 2 + 0.5
SIGNS = np.array([1, -1, -1, 1])
REDUCTIONS = ("mean", "sum", "none")


def case_normalize(fw):
    normalize = fw.nn.functional.normalize
    return [
        *(both_ways(fw, normalize, A[:2], p=p, axis=axis) for p, axis in [(2, 1), (1, 0), (3, -1), (np.inf, 1)]),
        both_ways(fw, normalize, 0 * A[:1]),
        forward(fw, normalize, A, epsilon=0.8),
    ]


def case_cosine_similarity(fw):
    cosine = fw.nn.functional.cosine_similarity
    return [
        both_ways(fw, cosine, A[:2, None], B[None, :2], axis=-1),
        both_ways(fw, cosine, A, B[:, :1]),
        both_ways(fw, cosine, 0 * A[:1], B[:1]),
        both_ways(fw, fw.nn.CosineSimilarity(0, 1.0), A, B),
    ]


def case_pairwise_distance(fw):
    return [
        *(both_ways(fw, fw.nn.functional.pairwise_distance, A[:2], B[0], p=p) for p in (1.0, 2.0, np.inf)),
        both_ways(fw, fw.nn.PairwiseDistance(3.0, 0.1, True), A[:2], B[:2]),
    ]


def case_bilinear_and_unflatten(fw):
    layer = fw.nn.Bilinear(3, 2, 2)
    return [
        state_shapes(layer),
        through(fw, layer, A[:2], B[:2, :2]),
        both_ways(fw, fw.nn.functional.bilinear, A[:2], B[:2, :2], uniform(1, 3, 2)),
        forward(fw, fw.nn.Unflatten(-2, [2, -1]), A),
    ]


def case_label_smooth(fw):
    smooth = fw.nn.functional.label_smooth
    return [both_ways(fw, smooth, P), forward(fw, smooth, P, Q[:1], epsilon=0.3)]


def with_labels(fw, loss, x, *others, **options):
    """The output and the gradient of `x`. PaddlePaddle gives most labels none."""
    return both_ways(fw, lambda x: loss(x, *map(fw.to_tensor, others), **options), x)


def case_binary_cross_entropy(fw):
    loss = fw.nn.functional.binary_cross_entropy
    certain, labels = np.array([[0, 1, 0, 1, 0, 1e-20], [1, 0, 0, 1, 0.5, 1]], "float32")
    return [
        *(with_labels(fw, loss, P, Q, Q[0], reduction=reduction) for reduction in REDUCTIONS),
        with_labels(fw, fw.nn.BCELoss(reduction="none"), certain, labels),
    ]


def case_kl_div(fw):
    loss = fw.nn.functional.kl_div
    return [
        *(with_labels(fw, loss, -P, Q, reduction=reduction) for reduction in (*REDUCTIONS, "batchmean")),
        with_labels(fw, loss, -P[0], np.array([0, 0.25, 0.75]), reduction="none"),
        with_labels(fw, fw.nn.KLDivLoss("batchmean", True), -P, -Q),
    ]


def case_sigmoid_focal_loss(fw):
    loss = fw.nn.functional.sigmoid_focal_loss
    return [
        with_labels(fw, loss, A[:2] * 9, Q.round()),
        with_labels(fw, loss, A[:2], Q, Q[0, :1], alpha=0.6, gamma=0.5, reduction="none"),
        with_labels(fw, loss, A[:2], Q, gamma=0.0, reduction="mean"),
    ]


def case_softmax_with_cross_entropy(fw):
    loss, labels = fw.nn.functional.softmax_with_cross_entropy, np.array([[0], [1], [2], [1]])
    return [
        with_labels(fw, loss, A, labels, ignore_index=1),
        with_labels(fw, loss, A, labels[:3].T, axis=0),
        with_labels(fw, loss, A[:2], Q / Q.sum(1, keepdims=True), soft_label=True),
        forward(fw, loss, A, labels, return_softmax=True),
    ]


def case_losses_without_a_reduction(fw):
    F = fw.nn.functional
    return [
        both_ways(fw, F.square_error_cost, P, Q),
        with_labels(fw, F.log_loss, P[:, :1], Q[:, :1], epsilon=0.01),
        with_labels(fw, F.dice_loss, np.stack([P, Q]), np.array([[[0], [2]], [[1], [1]]])),
    ]


def case_losses_of_pairs_and_triplets(fw):
    nn, F, signs = fw.nn, fw.nn.functional, SIGNS.astype("float32")
    return [
        both_ways(fw, F.margin_ranking_loss, A[:, 0], B[:, 0], signs),
        both_ways(fw, nn.MarginRankingLoss(0.3, "none"), A[:, 0], B[:, 0], signs),
        both_ways(fw, F.cosine_embedding_loss, A, B, SIGNS),
        both_ways(fw, nn.CosineEmbeddingLoss(-0.3, "none"), A[0], B[0], SIGNS[1:2]),
        both_ways(fw, F.triplet_margin_loss, A, B, C),
        both_ways(fw, nn.TripletMarginLoss(0.3, 1, 0.01, True, "none"), A, B, C),
    ]
