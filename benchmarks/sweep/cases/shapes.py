"""Operators that rearrange or repeat elements."""

from benchmarks.sweep.case import Case
from benchmarks.sweep.inputs import IMAGE, MATRIX, PHOTO, POINTS, TOKENS, ids, image, normal

CASES = [
    Case("reshape", "x.reshape([8, 128, 4, 64])", x=TOKENS),
    Case("reshape", "x.transpose(1, 2).reshape([8, 128, 256])", x=normal(8, 4, 128, 64)),
    Case("reshape", "x.transpose(1, 2).reshape([-1, 128])", x=TOKENS),
    Case("reshape", "x.permute(0, 2, 3, 1).reshape([-1, 64])", x=IMAGE),
    Case("flatten", "x.flatten(1)", x=IMAGE),
    Case("squeeze", "x.squeeze(1)", x=normal(512, 1, 512)),
    Case("unsqueeze", "x.unsqueeze(1)", x=MATRIX),
    Case("transpose", "x.transpose(1, 2)", x=TOKENS),
    Case("clone", "x.clone()", x=IMAGE),
    # PyTorch's expansion is a view, so it is timed with what reads it.
    Case("expand", "x.expand([8, 64, 28, 28]) * y", x=image(8, 64, 1, 1), y=IMAGE),
    Case("expand", "fw.cat([x.expand([8, 128, 256]), y], 2)", x=normal(1, 128, 256), y=TOKENS),
    Case("expand_as", "x.expand_as(y) * y", x=normal(8, 128, 1), y=TOKENS),
    *(
        Case("concat", f"fw.cat([x, y], {axis})", x=x, y=x)
        for x, axis in ((IMAGE, 1), (TOKENS, 1), (TOKENS, 2), (POINTS, 1))
    ),
    Case("concat", "fw.cat([x, y], 1)", x=PHOTO, y=image(8, 1, 128, 128)),
    Case("concat", "fw.cat([x, y], 1)", x=IMAGE, y=normal(8, 64, 28, 28)),
    *(Case("stack", f"fw.stack([x, y, z], {axis})", x=MATRIX, y=MATRIX, z=MATRIX) for axis in (0, -1)),
    Case("split", "x.split([16, 48], 1)", x=IMAGE),
    *(Case("split_evenly", f"x.chunk(4, {axis})", x=x) for x, axis in ((IMAGE, 1), (TOKENS, 2))),
    *(Case("unbind", "x.unbind(1)", x=x) for x in (normal(32, 50, 256), POINTS)),
    *(Case("flip", f"x.flip([{axis}])", x=x) for x, axis in ((IMAGE, 3), (PHOTO, 3), (TOKENS, 1))),
    Case("roll", "x.roll([3, 3], [2, 3])", x=IMAGE),
    Case("roll", "x.roll(1, 1)", x=TOKENS),
    *(Case("triangle", "x.tril()", x=x) for x in (MATRIX, normal(32, 128, 128))),
    Case("tile", "x.tile([1, 1, 2, 2])", x=image(8, 64, 14, 14)),
    Case("tile", "x.tile([8, 1, 1])", x=normal(1, 128, 256)),
    Case("repeat_interleave", "x.repeat_interleave(4, 1)", x=normal(8, 2, 128, 64)),
    Case("repeat_interleave", "x.repeat_interleave(2, 3)", x=IMAGE),
    Case("repeat_interleave", "x.repeat_interleave(counts, 0)", x=normal(1024, 64), counts=ids(8, 1024)),
]
UNTIMED = {"split_axis": "it is the reshape of layers, and has no public function"}
