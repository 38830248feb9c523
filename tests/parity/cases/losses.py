import numpy as np

from parity.inputs import output_and_gradients, uniform

REDUCTIONS = ("mean", "sum", "none")
WEIGHT = np.array([0.5, 2, 1], "float32")
LABELS = np.array([0, 2, 1, 2])
PROBABILITIES = np.array([[0.2, 0.8, 0], [1, 0, 0], [0.3, 0.3, 0.4], [0, 0.5, 0.5]], "float32")


def each_reduction(fw, function, x, label, **options):
    options = {name: fw.to_tensor(v) if isinstance(v, np.ndarray) else v for name, v in options.items()}
    label = fw.to_tensor(label)
    results = [function(fw.to_tensor(x), label, reduction=reduction, **options) for reduction in REDUCTIONS[1:]]
    return [*results, *output_and_gradients(fw, lambda x: function(x, label, **options), x)]


def cross_entropy(fw, label=LABELS, x=None, **options):
    return each_reduction(fw, fw.nn.functional.cross_entropy, uniform(4, 3) * 4 if x is None else x, label, **options)


def case_cross_entropy_label_shapes(fw):
    return [
        cross_entropy(fw),
        cross_entropy(fw, LABELS[:, None].astype("int32")),
        cross_entropy(fw, LABELS.reshape(2, 2), uniform(2, 2, 3)),
        cross_entropy(fw, np.array(1), uniform(3)),
    ]


def case_cross_entropy_ignored_labels(fw):
    some = np.array([0, -100, 1, 2])
    return [
        cross_entropy(fw, some),
        cross_entropy(fw, some, weight=WEIGHT),
        cross_entropy(fw, ignore_index=2),
        cross_entropy(fw, ignore_index=2, weight=WEIGHT),
        cross_entropy(fw, np.array([1, 1, 1, 1]), ignore_index=1),
        cross_entropy(fw, np.array([0, 255, 1, 2]), ignore_index=255),
    ]


def case_cross_entropy_axis(fw):
    x = uniform(2, 3, 2)
    return [
        cross_entropy(fw, LABELS.reshape(2, 2), x, axis=1),
        cross_entropy(fw, LABELS.reshape(2, 1, 2), x, axis=-2, weight=WEIGHT),
        cross_entropy(fw, PROBABILITIES.reshape(2, 2, 3).transpose(0, 2, 1).copy(), x, axis=1, soft_label=True),
    ]


def case_cross_entropy_soft_labels(fw):
    return [
        cross_entropy(fw, PROBABILITIES, soft_label=True),
        cross_entropy(fw, PROBABILITIES, soft_label=True, weight=WEIGHT),
        cross_entropy(fw, PROBABILITIES, soft_label=True, label_smoothing=0.2),
    ]


def case_cross_entropy_label_smoothing(fw):
    return [cross_entropy(fw, label_smoothing=0.1), cross_entropy(fw, label_smoothing=0.3, weight=WEIGHT)]


def case_cross_entropy_of_probabilities(fw):
    x = PROBABILITIES * 0.7 + 0.1
    return [
        cross_entropy(fw, x=x, use_softmax=False),
        cross_entropy(fw, x=x, use_softmax=False, ignore_index=2),
        cross_entropy(fw, PROBABILITIES, x, use_softmax=False, soft_label=True),
    ]


def case_nll_loss(fw):
    nll_loss = fw.nn.functional.nll_loss
    return [
        each_reduction(fw, nll_loss, uniform(4, 3), np.array([0, -100, 1, 2])),
        each_reduction(fw, nll_loss, uniform(4, 3), LABELS, weight=WEIGHT, ignore_index=0),
        each_reduction(fw, nll_loss, uniform(2, 3, 2), LABELS.reshape(2, 2)),
    ]


def case_binary_cross_entropy(fw):
    function, x = fw.nn.functional.binary_cross_entropy_with_logits, np.array([[1, 3, -60], [60, -1, 0.5]], "float32")
    return [
        each_reduction(fw, function, x, PROBABILITIES[:2], **options)
        for options in ({}, {"weight": WEIGHT}, {"pos_weight": WEIGHT}, {"weight": WEIGHT, "pos_weight": WEIGHT})
    ]


def case_regression(fw):
    F, x, label = fw.nn.functional, np.array([[0, 1, -3], [0.5, 2, 0.1]], "float32"), np.zeros((2, 3), "float32")
    return [
        each_reduction(fw, F.mse_loss, x, WEIGHT),
        each_reduction(fw, F.l1_loss, x, label),
        each_reduction(fw, F.smooth_l1_loss, x, label),
        each_reduction(fw, F.smooth_l1_loss, x, label, delta=0.5),
        each_reduction(fw, F.smooth_l1_loss, x, label, delta=2.0, is_huber=False),
    ]


def case_layers(fw):
    nn, weight = fw.nn, fw.to_tensor(WEIGHT)
    x, labels, targets = fw.to_tensor(uniform(4, 3) * 3), fw.to_tensor(LABELS), fw.to_tensor(PROBABILITIES)
    return [
        nn.CrossEntropyLoss(weight, 1, "sum")(x, labels),
        nn.CrossEntropyLoss(soft_label=True, label_smoothing=0.1)(x, targets),
        nn.NLLLoss(weight, 1, "none")(x, labels),
        nn.BCEWithLogitsLoss(weight, "sum")(x, targets),
        nn.MSELoss("sum")(x, targets),
        nn.L1Loss()(x, targets),
        nn.SmoothL1Loss("sum", 0.5)(x, targets),
    ]
