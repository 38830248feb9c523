"""Losses."""

from benchmarks.sweep.case import Case
from benchmarks.sweep.inputs import IMAGE, ids, image, normal

CLASSES = {"x": normal(256, 1000), "y": ids(1000, 256)}
PIXELS = {"x": image(4, 21, 64, 64), "y": ids(21, 4, 64, 64)}
MASKS = {"x": image(4, 2, 128, 128), "y": ids(2, 4, 128, 128)}
TARGETS = {"x": IMAGE, "y": IMAGE.within(0, 1).constant()}
SOFT = normal(256, 1000).within(0, 0.002).constant()

CASES = [
    Case("mean_cross_entropy", "F.cross_entropy(x, y)", **CLASSES),
    Case("mean_cross_entropy", "F.cross_entropy(x, y)", x=normal(32768, 10), y=ids(10, 32768)),
    Case("", "F.cross_entropy(x, y, axis=1)", "F.cross_entropy(x, y)", **PIXELS),
    Case("", "F.cross_entropy(x, y, axis=1)", "F.cross_entropy(x, y)", **MASKS),
    *(
        Case("", f"F.cross_entropy(x, y, {options}, axis=1)", f"F.cross_entropy(x, y, {options})", **images, **others)
        for images in (PIXELS, MASKS)
        for options, others in (
            ("w, ignore_index=1", {"w": normal(images["x"].shape[1]).within(0.5, 2).constant()}),
            ("label_smoothing=0.1", {}),
        )
    ),
    *(
        Case(
            "",
            "F.cross_entropy(x, y, soft_label=True, axis=1)",
            "F.cross_entropy(x, y)",
            x=x,
            y=x.within(0, 0.1).constant(),
        )
        for x in (PIXELS["x"], MASKS["x"])
    ),
    Case("softmax_cross_entropy", "F.cross_entropy(x, y, reduction='sum')", **CLASSES),
    Case("", "F.cross_entropy(x, y, w)", **CLASSES, w=normal(1000).within(0.5, 2).constant()),
    Case("", "F.cross_entropy(x, y, label_smoothing=0.1)", **CLASSES),
    Case(
        "label_indicators",
        "F.cross_entropy(x, y, use_softmax=False, label_smoothing=0.1)",
        "-(x.log() * (F.one_hot(y, 1000) * 0.9 + 0.0001)).sum(1).mean()",
        x=normal(256, 1000).within(0.0005, 0.0015),
        y=CLASSES["y"],
    ),
    Case(
        "soft_cross_entropy",
        "F.cross_entropy(x, y, soft_label=True)",
        "F.cross_entropy(x, y)",
        x=normal(256, 1000),
        y=SOFT,
    ),
    Case("mean_nll", "F.nll_loss(x, y)", **CLASSES),
    Case("pick_labels", "F.nll_loss(x, y)", "F.nll_loss(x.contiguous(), y)", **PIXELS),  # It fails on channels-last.
    Case("mean_loss", "F.mse_loss(x, y)", **TARGETS),
    Case("", "F.l1_loss(x, y)", **TARGETS),
    Case("huber", "F.smooth_l1_loss(x, y)", **TARGETS),
    Case("sigmoid_cross_entropy", "F.binary_cross_entropy_with_logits(x, y)", **TARGETS),
    Case("probability_cross_entropy", "F.binary_cross_entropy(x, y)", x=IMAGE.within(0.01, 0.99), y=TARGETS["y"]),
    Case("", "F.kl_div(x, y, 'batchmean')", "F.kl_div(x, y, reduction='batchmean')", x=normal(256, 1000), y=SOFT),
]
