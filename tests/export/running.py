import numpy as np
import onnx
import onnxruntime

import dist_engine as de


def session_of(path):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def run(session, *arguments):
    parts = [part for x in arguments for part in ((x.values, x.offsets) if isinstance(x, de.LoDTensor) else (x,))]
    return session.run(None, {each.name: np.array(x) for each, x in zip(session.get_inputs(), parts, strict=True)})


def assert_same(found, expected):
    for ours, wanted in zip(found, map(np.asarray, expected), strict=True):
        assert (ours.dtype, ours.shape) == (wanted.dtype, wanted.shape)
        tolerance = 2e-5 * (wanted.dtype.kind == "f")
        np.testing.assert_allclose(ours, wanted, rtol=tolerance, atol=tolerance)
