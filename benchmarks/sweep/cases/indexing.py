"""Slices, gathering and scattering."""

from benchmarks.sweep.case import Case
from benchmarks.sweep.inputs import IMAGE, MATRIX, POINTS, TOKENS, ids, image, normal

NODES, EDGES, ENDS = normal(2000, 64), normal(10000, 64), ids(2000, 10000)
COLUMNS = ids(512, 512, 256)
PERMUTED = MATRIX.then(lambda values: values.argsort(1)[:, :256].copy()).constant()
DISTINCT = normal(512).then(lambda values: values.argsort()[:256].copy()).constant()
SCATTERED = "x.new_zeros(2000, 64).scatter_reduce(0, at[:, None].expand(-1, 64), x, '{}', include_self=False)"

CASES = [
    *(
        Case("get_item scatter_items", f"x[{index}]", x=IMAGE)
        for index in (":, :32", "..., 1:-1, 1:-1", "..., ::2, ::2", ":, 0")
    ),
    *(Case("get_item", f"x[{index}]", x=TOKENS) for index in (":, -1", "..., :128", "..., ::2")),
    Case("get_item", "x[:, 0]", x=POINTS),
    Case("get_item", "x[at]", x=NODES, at=ENDS),
    Case("get_item", "x[at]", x=POINTS, at=ids(65536, 65536)),
    Case("get_item", "x[at]", x=normal(65536), at=ids(65536, 262144)),
    Case("get_item", "x.index_select(0, at)", x=NODES, at=ENDS),
    Case("get_item", "x.index_select(1, at)", x=MATRIX, at=ids(512, 256)),
    Case("get_item", "x.index_select(1, at)", x=IMAGE, at=ids(64, 32)),
    Case("get_item", "x[rows, columns]", x=MATRIX, rows=ids(512, 131072), columns=ids(512, 131072)),
    Case("get_item", "x[batch, at]", x=TOKENS, batch=ids(8, 8, 1), at=ids(128, 8, 64)),
    Case("get_item", "x[mask]", x=MATRIX, mask=MATRIX.mask()),
    Case("get_item", "x[mask]", x=TOKENS, mask=normal(8, 128).mask()),
    Case("get_item", "x.masked_select(mask)", x=IMAGE, mask=IMAGE.mask()),
    *(Case("take_along_axis", f"x.gather({axis}, at)", x=MATRIX, at=ids(512, 512, 512)) for axis in (0, 1)),
    Case("take_along_axis", "x.gather(1, at)", x=MATRIX, at=ids(512, 512, 1)),
    Case(
        "take_along_axis",
        "x.take_along_axis(at, 1)",
        "x.gather(1, at.expand(-1, -1, 256))",
        x=TOKENS,
        at=ids(128, 8, 64, 1),
    ),
    Case("put_along_axis surviving_writes", "x.scatter(1, at, y)", x=MATRIX, at=PERMUTED, y=normal(512, 256)),
    Case("put_along_axis", "x.scatter_add(1, at, y)", x=MATRIX, at=COLUMNS, y=normal(512, 256)),
    Case("scatter_items", "x.index_add(0, at, y)", x=NODES, at=ENDS, y=EDGES),
    Case("scatter_items", "x.index_add(1, at, y)", x=MATRIX, at=ids(512, 256), y=normal(512, 256)),
    Case(
        "scatter_items",
        "x.index_put((rows, columns), y, True)",
        x=MATRIX,
        rows=ids(512, 131072),
        columns=ids(512, 131072),
        y=normal(131072),
    ),
    Case("set_item", "x.index_put((at,), y)", x=MATRIX, at=DISTINCT, y=normal(256, 512)),
    Case("set_item", "x.index_fill(at, 1, 0.0)", "x.index_fill(1, at, 0.0)", x=MATRIX, at=DISTINCT),
    Case("set_item", "(z := x.clone()).__setitem__((slice(None), slice(32)), y) or z", x=IMAGE, y=image(8, 32, 28, 28)),
    Case("set_item", "(z := x.clone()).__setitem__(mask, 0.0) or z", x=MATRIX, mask=MATRIX.mask()),
    Case("diagonal_view", "x.diagonal(0, 1, 2)", x=normal(256, 32, 32)),
    Case("", "fw.diag_embed(x)", x=normal(256, 32)),
    Case(
        "segment_sum", "fw.geometric.segment_sum(x, at)", "x.new_zeros(2000, 64).index_add_(0, at, x)", x=EDGES, at=ENDS
    ),
    Case("segment_sum", "fw.geometric.segment_mean(x, at)", SCATTERED.format("mean"), x=EDGES, at=ENDS),
    Case("segment_max", "fw.geometric.segment_max(x, at)", SCATTERED.format("amax"), x=EDGES, at=ENDS),
    Case(
        "neighbour_sum",
        "fw.geometric.send_u_recv(x, sources, at)",
        "fw.zeros_like(x).index_add_(0, at, x.index_select(0, sources))",
        x=NODES,
        sources=ENDS,
        at=ENDS,
    ),
    Case("segment_sum", "fw.bincount(at)", at=ids(1000, 262144)),
]
