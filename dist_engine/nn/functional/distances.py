"""Lengths, angles and distances of vectors, and the losses that compare them."""

from dist_engine.imperative.core.errors import user_line, warn_user
from dist_engine.imperative.functions.arithmetic import where
from dist_engine.imperative.functions.conversion import as_float, as_tensor
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.activations import relu
from dist_engine.nn.functional.losses import reduced
from dist_engine.nn.functional.mistakes import warn_of_stretched_labels

__all__ = [
    "cosine_embedding_loss",
    "cosine_similarity",
    "margin_ranking_loss",
    "normalize",
    "pairwise_distance",
    "triplet_margin_loss",
]


def normalize(x: VarBase, p: float = 2, axis: int = 1, epsilon: float = 1e-12) -> VarBase:
    """Divide by the `p`-norm along `axis`, or by `epsilon` where that is larger."""
    x = as_float(x)
    return x.divide(x.norm(p, axis, keepdim=True).clip(min=epsilon))


def cosine_similarity(x1: VarBase, x2: VarBase, axis: int = 1, eps: float = 1e-8) -> VarBase:
    """`eps` is the least that the product of the two lengths counts as."""
    x1, x2 = as_float(x1), as_float(x2)
    products = x1 * x2
    first, second = ((x if _spans(x, products, axis) else x.expand_as(products)).norm(2, axis) for x in (x1, x2))
    return products.sum(axis).divide((first * second).clip(min=eps))


def _spans(x: VarBase, broadcast: VarBase, axis: int) -> bool:
    """Whether `axis` of `x` is that of its broadcast, at its full length."""
    return x.ndim == broadcast.ndim > 0 and x.shape[axis] == broadcast.shape[axis]


def pairwise_distance(x: VarBase, y: VarBase, p: float = 2.0, epsilon: float = 1e-6, keepdim: bool = False) -> VarBase:
    """The `p`-norm of `x - y + epsilon` along the last axis."""
    return as_float(x).subtract(y).add(epsilon).norm(p, -1, keepdim)


def _require_one_shape(name: str, *inputs: VarBase) -> None:
    shapes = [as_tensor(x).shape for x in inputs]
    if any(shape != shapes[0] for shape in shapes):
        raise ValueError(f"{name} at {user_line()}: the inputs must have one shape, not {shapes}")


def _warn_of_unsigned(name: str, label: VarBase) -> None:
    if (abs(label.array) != 1).any():
        warn_user(f"{name}'s labels must be 1 or -1, and some are not")


def margin_ranking_loss(
    input: VarBase, other: VarBase, label: VarBase, margin: float = 0.0, reduction: str = "mean"
) -> VarBase:
    """A label is 1 where `input` should be the larger, and -1 where `other` should."""
    input, label = as_float(input), as_tensor(label)
    _warn_of_unsigned("margin_ranking_loss", label)
    items = relu((other - input) * label + margin)
    warn_of_stretched_labels("margin_ranking_loss", input, label, items)
    return reduced(items, reduction)


def cosine_embedding_loss(
    input1: VarBase, input2: VarBase, label: VarBase, margin: float = 0, reduction: str = "mean"
) -> VarBase:
    """A label is 1 for a pair that should be alike, and -1 for one that should not."""
    _require_one_shape("cosine_embedding_loss", input1, input2)
    input1, input2, label = as_float(input1), as_float(input2), as_tensor(label)
    _warn_of_unsigned("cosine_embedding_loss", label)
    first, second = ((x.square().sum(-1) + 1e-11).sqrt() for x in (input1, input2))
    cosines = (input1 * input2).sum(-1) / (first * second)
    items = where(label == 1, 1 - cosines, where(label == -1, (cosines - margin).clip(min=0), 0))
    warn_of_stretched_labels("cosine_embedding_loss", cosines, label, items)
    return reduced(items, reduction)


def triplet_margin_loss(
    input: VarBase,
    positive: VarBase,
    negative: VarBase,
    margin: float = 1.0,
    p: float = 2,
    epsilon: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
) -> VarBase:
    """With `swap`, the negative's distance is to the nearer of the other two."""
    _require_one_shape("triplet_margin_loss", input, positive, negative)
    if margin < 0:
        raise ValueError(f"triplet_margin_loss's margin must not be negative, and is {margin}")
    near = pairwise_distance(input, positive, p, epsilon)
    far = pairwise_distance(input, negative, p, epsilon)
    if swap:
        far = far.minimum(pairwise_distance(positive, negative, p, epsilon))
    return reduced((near - far + margin).clip(min=0), reduction)
