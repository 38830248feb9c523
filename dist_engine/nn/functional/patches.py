"""Images as their windows, and back."""

from dist_engine.imperative.functions.conversion import as_tensor, integers
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.formats import from_format
from dist_engine.nn.functional.windows import Size, sizes
from dist_engine_ops.nn import patches
from dist_engine_ops.nn.windows import Window

__all__ = ["fold", "unfold"]


def patch_window(kernel_sizes: Size, strides: Size, paddings: Size, dilations: Size) -> Window:
    """Four paddings are top, left, bottom and right, which is not a convolution's order."""
    sides = integers(paddings)
    top, left, bottom, right = sides if len(sides) == 4 else sizes("paddings", sides, 2) * 2
    return Window(
        sizes("kernel_sizes", kernel_sizes, 2),
        sizes("strides", strides, 2),
        ((top, bottom), (left, right)),
        sizes("dilations", dilations, 2),
    )


def unfold(x: VarBase, kernel_sizes: Size, strides: Size = 1, paddings: Size = 0, dilations: Size = 1) -> VarBase:
    """[batch, channels, height, width] as [batch, channels * the window's area, positions]."""
    window = patch_window(kernel_sizes, strides, paddings, dilations)
    return patches.unfold(from_format(x, "NCHW", 4, "unfold"), window=window)


def fold(
    x: VarBase, output_sizes: Size, kernel_sizes: Size, strides: Size = 1, paddings: Size = 0, dilations: Size = 1
) -> VarBase:
    """Add each column of `x` back where `unfold` takes it from."""
    window = patch_window(kernel_sizes, strides, paddings, dilations)
    return patches.fold(as_tensor(x), size=sizes("output_sizes", output_sizes, 2), window=window)
