"""Attention, and the softmax, dropout and normalisation around it."""

from typing import Any

from benchmarks.sweep.case import Case
from benchmarks.sweep.inputs import (
    IMAGE,
    PHOTO,
    TOKENS,
    normal,
)

HEADS = dict.fromkeys("qkv", normal(8, 128, 4, 64))
PADDING = normal(8, 1, 1, 128).mask(0.8)
SOFTMAX_AXES = [(TOKENS, -1), (normal(32768, 10), -1), (normal(32, 16384), -1), (IMAGE, 1), (PHOTO, 1)]
AFFINE = {"x": TOKENS, "w": normal(256), "b": normal(256)}


def attention(operators: str, options: str, **others: Any) -> Case:
    """PyTorch has the heads before the positions. Models give it views of this layout."""
    views = "q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)"
    ours, theirs = (f"F.scaled_dot_product_attention({inputs}, {options})" for inputs in ("q, k, v", views))
    return Case(operators, ours, f"{theirs}.transpose(1, 2)", **HEADS, **others)


CASES = [
    attention("attention", "is_causal=False"),
    attention("attention causal_mask", "is_causal=True"),
    attention("", "mask", mask=PADDING),
    attention("", "mask, 0.1", mask=PADDING, random=True),
    Case(
        "masked_softmax",
        "F.attention.attention_weights(q, k, k, mask, 0, 0.125, False, False)",
        "(q.transpose(1, 2) * 0.125 @ k.permute(0, 2, 3, 1)).where(mask, -fw.inf).softmax(3)",
        q=HEADS["q"],
        k=HEADS["k"],
        mask=PADDING,
    ),
    attention("", "bias", bias=normal(1, 4, 128, 128)),
    attention("", "dropout_p=0.1", random=True),
    *(Case(name, f"F.{name}(x, {axis})", x=x) for name in ("softmax", "log_softmax") for x, axis in SOFTMAX_AXES),
    *(Case("dropout", "F.dropout(x, 0.1)", x=x, random=True) for x in (TOKENS, IMAGE)),
    Case("filled_after", "F.dropout2d(x, 0.1)", x=IMAGE, random=True),
    Case("layer_norm", "F.layer_norm(x, [256], w, b)", **AFFINE),
    Case("layer_norm", "F.layer_norm(x, [16], w, b)", x=normal(16384, 16), w=normal(16), b=normal(16)),
    Case("layer_norm", "F.layer_norm(x.permute(0, 2, 3, 1), [64], w, b)", x=IMAGE, w=normal(64), b=normal(64)),
    Case("", "F.rms_norm(x, [256], w, 1e-5)", x=TOKENS, w=normal(256)),
]
