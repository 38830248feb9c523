"""Losses."""

from benchmarks.sweep.case import Case
from benchmarks.sweep.inputs import IMAGE, ids, image, normal

CLASSES = {"x": normal(256, 1000), "y": ids(1000, 256)}
PIXELS = {"x": image(4, 21, 64, 64), "y": ids(21, 4, 64, 64)}
TARGETS = {"x": IMAGE, "y": IMAGE.within(0, 1).constant()}
SOFT = normal(256, 1000).within(0, 0.002).constant()

CASES = [
    Case("mean_cross_entropy", "F.cross_entropy(x, y)", **CLASSES),
    Case("mean_cross_entropy", "F.cross_entropy(x, y)", x=normal(32768, 10), y=ids(10, 32768)),
    Case("", "F.cross_entropy(x, y, axis=1)", "F.cross_entropy(x, y)", **PIXELS),
    Case("softmax_cross_entropy", "F.cross_entropy(x, y, reduction='sum')", **CLASSES),
    Case("", "F.cross_entropy(x, y, w)", **CLASSES, w=normal(1000).within(0.5, 2).constant()),
    Case("label_indicators", "F.cross_entropy(x, y, label_smoothing=0.1)", **CLASSES),
    Case("", "F.cross_entropy(x, y, soft_label=True)", "F.cross_entropy(x, y)", x=normal(256, 1000), y=SOFT),
    Case("pick_labels", "F.nll_loss(x, y)", **CLASSES),
    Case("pick_labels", "F.nll_loss(x, y)", "F.nll_loss(x.contiguous(), y)", **PIXELS),  # It fails on channels-last.
    Case("mean_loss", "F.mse_loss(x, y)", **TARGETS),
    Case("", "F.l1_loss(x, y)", **TARGETS),
    Case("huber", "F.smooth_l1_loss(x, y)", **TARGETS),
    Case("sigmoid_cross_entropy", "F.binary_cross_entropy_with_logits(x, y)", **TARGETS),
    Case("probability_cross_entropy", "F.binary_cross_entropy(x, y)", x=IMAGE.within(0.01, 0.99), y=TARGETS["y"]),
    Case("", "F.kl_div(x, y, 'batchmean')", "F.kl_div(x, y, reduction='batchmean')", x=normal(256, 1000), y=SOFT),
]
