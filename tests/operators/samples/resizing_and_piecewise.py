from operators.sampling import Call, values


def resized(shape, axis, new, mode, antialias=False, transposed=False):
    lengths = (new, shape[axis]) if transposed else (shape[axis], new)
    step = lengths[0] / lengths[1]
    sampling = {"mode": mode, "step": step, "start": 0.0 if mode == "nearest" else (step - 1) / 2}
    return Call(values(*shape), axis=axis, lengths=lengths, antialias=antialias, transposed=transposed, **sampling)


SAMPLES = {
    "clipped_line": [
        Call(values(2, 3) * 9, slope=1.0, offset=0.0, low=0.0, high=6.0),
        Call(values(3, 67).T * 4, slope=0.2, offset=0.5, low=0.0, high=1.0),
        Call(values(), slope=-2.0, offset=0.1, low=-3.0, high=3.0),
    ],
    "hardswish": [Call(values(2, 3) * 5), Call(values(3, 67).T * 5), Call(values())],
    "probability_cross_entropy": [Call(values(2, 3, low=0.1, high=0.9), values(2, 3, low=0.0))],
    "resize_axis": [
        resized((2, 1, 3), 2, 5, "linear"),
        resized((1, 2, 2, 3), 3, 7, "nearest"),
        resized((1, 2, 2, 1), 2, 5, "nearest", transposed=True),
        resized((1, 1, 5, 2), 2, 2, "cubic", antialias=True),
        resized((2, 19, 2, 3, 2), 3, 4, "cubic"),
        resized((1, 1, 5), 2, 2, "linear", transposed=True),
    ],
}
