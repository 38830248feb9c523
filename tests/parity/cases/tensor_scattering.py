"""Scatter and its kin, messages on graphs, and accuracy."""

import itertools

import numpy as np

from parity.awkward import CUBE, INTEGERS, MATRIX, SHORTS, VECTOR, both_ways, forward
from parity.inputs import uniform

NODES, EDGES = uniform(3, 2, seed=4), uniform(3, 2, seed=5)
ROWS, SOURCES = np.array([2, 0, 2]), np.array([0, 2, 1])
REDUCTIONS = ("sum", "mean", "max", "min")


def case_gather_nd(fw):
    indices = ([1], [1, 2, 0], [[1, 2], [0, -1], [1, 2]], [[[0], [1]]])
    return [both_ways(fw, fw.gather_nd, CUBE, np.array(index)) for index in indices]


def case_scatter(fw):
    return [
        both_ways(fw, fw.scatter, NODES, SOURCES[:2, None], EDGES[:2]),
        both_ways(fw, fw.scatter, NODES, np.array(1), EDGES[0]),
        both_ways(fw, fw.scatter, NODES, ROWS, EDGES, overwrite=False),
        *(forward(fw, fw.scatter, NODES, index, EDGES) for index in (ROWS, ROWS[:1])),
    ]


def case_scatter_nd(fw):
    index = np.array([[1, 2], [0, 0], [1, 2]])
    return [
        both_ways(fw, fw.scatter_nd_add, CUBE, index, EDGES),
        forward(fw, fw.scatter_nd_add, SHORTS, index, SHORTS[0]),
        both_ways(fw, fw.scatter_nd, ROWS[:, None], EDGES, shape=[4, 2]),
    ]


def case_by_index(fw):
    rows, columns = fw.to_tensor(ROWS), fw.to_tensor([1, 0, 1])
    return [
        both_ways(fw, lambda x, value: fw.index_add(x, rows, -1, value, 2.0), MATRIX, EDGES.T),
        both_ways(fw, lambda x: fw.index_fill(x, rows, 1, 5.0), MATRIX),
        both_ways(fw, lambda x, value: fw.index_put(x, (rows, columns), value, True), NODES, VECTOR),
        forward(fw, lambda x, value: fw.index_put(x, (rows, columns), value), NODES, VECTOR),
        both_ways(fw, fw.index_sample, MATRIX, np.array([[2, 2], [1, 0]])),
    ]


def case_put_along_axis(fw):
    indices = np.array([[0, 0], [2, 1]])
    options = itertools.product(("add", "mul", "mean", "amax", "amin"), (True, False))
    return [
        *(
            both_ways(fw, fw.put_along_axis, MATRIX, indices, EDGES[:2], axis=1, reduce=reduce, include_self=included)
            for reduce, included in options
        ),
        both_ways(fw, fw.put_along_axis, MATRIX, indices[1:], EDGES[:1], axis=-1),
        *(forward(fw, fw.put_along_axis, INTEGERS, indices[1:], values=9, axis=1, broadcast=b) for b in (True, False)),
    ]


def case_axis_first(fw):
    x, index = fw.to_tensor(MATRIX), fw.to_tensor([[2], [0]])
    return [
        x.gather(1, index),
        x.index_select(1, index[:, 0]),
        x.scatter(1, index, -x),
        fw.scatter_add(x, 1, index, x),
        x.index_add(1, index[:, 0], x[:, :2]),
    ]


def case_segments(fw):
    functions = [getattr(fw.geometric, f"segment_{name}") for name in REDUCTIONS]
    return [both_ways(fw, f, x, np.array([0, 0, 2])) for f in functions for x in (NODES, SHORTS[0])]


def case_messages(fw):
    graph = fw.geometric
    pairs = list(zip(("add", "sub", "mul", "div"), REDUCTIONS, strict=True))
    return [
        *(both_ways(fw, graph.send_u_recv, NODES, SOURCES, ROWS, reduce_op=each) for each in REDUCTIONS),
        forward(fw, graph.send_u_recv, VECTOR, SOURCES, ROWS, out_size=4),
        *(both_ways(fw, graph.send_ue_recv, NODES, EDGES, SOURCES, ROWS, message_op=m, reduce_op=r) for m, r in pairs),
        *(forward(fw, graph.send_ue_recv, x, VECTOR, SOURCES, ROWS) for x in (NODES, VECTOR)),
        *(both_ways(fw, graph.send_uv, NODES, EDGES, SOURCES, ROWS, message_op=each) for each, _ in pairs),
        forward(fw, graph.send_uv, VECTOR, VECTOR, SOURCES, ROWS),
    ]


def case_accuracy(fw):
    return [forward(fw, fw.metric.accuracy, uniform(3, 4), ROWS[:, None], k=k) for k in (1, 2, 3)]
