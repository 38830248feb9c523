"""Every registered operator either exports and agrees with ONNX Runtime on its samples, or is refused by name."""

import numpy as np
import pytest

from dist_engine.program import Block, OpDesc, Program, Scope, VarDesc, export_onnx
from dist_engine.program.descriptions import Input
from dist_engine.program.onnx.graph import TRANSLATIONS
from dist_engine_ops.core.registry import REGISTRY
from dist_engine_ops.nn.dropout import draws_a_mask
from export.running import assert_same, run, session_of
from operators.sampling import all_samples

OURS = sorted(name for name, op in REGISTRY.items() if op.kernel.__module__.startswith("dist_engine"))
REFUSED = [name for name in OURS if name not in TRANSLATIONS]
SAMPLES = all_samples()


def program_of(name, inputs, attributes, outputs):
    arrays = {f"x{index}": x for index, x in enumerate(inputs) if isinstance(x, np.ndarray)}
    results = {f"y{index}": y for index, y in enumerate(outputs)}
    variables = {key: VarDesc(key, x.dtype.name, x.shape) for key, x in (arrays | results).items()}
    operands = tuple(f"x{index}" if isinstance(x, np.ndarray) else x for index, x in enumerate(inputs))
    block = Block(tuple(arrays), tuple(results), variables, (OpDesc(name, operands, tuple(results), attributes),))
    return Program((block,), tuple(map(Input, arrays)), tuple(results), (), Scope())


def converted(x, dtype):
    if not isinstance(x, np.ndarray | np.generic):
        return x
    return np.array(x * 9 + 10 * (x > 0) - 1 if dtype == "int32" else x, dtype) if x.dtype.kind == "f" else np.array(x)


def check(name, inputs, attributes, path):
    op = REGISTRY[name]
    with np.errstate(all="ignore"):
        outputs = op.kernel(*inputs, **attributes)
    outputs = [np.asarray(y) for y in (outputs if isinstance(outputs, tuple) else [outputs])]
    outputs = outputs[op.with_gradient]
    export_onnx(program_of(name, inputs, attributes, outputs), path)
    assert_same(run(session_of(path), *(x for x in inputs if isinstance(x, np.ndarray))), outputs)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", [name for name in OURS if name not in REFUSED])
def test_an_operator_agrees_with_onnx_runtime(name, dtype, tmp_path):
    for call in SAMPLES[name]:
        if draws_a_mask(REGISTRY[name], call.attributes):
            with pytest.raises(ValueError, match="training mode"):
                check(name, call.inputs, call.attributes, tmp_path / "op.onnx")
            continue
        check(name, [converted(x, dtype) for x in call.inputs], call.attributes, tmp_path / "op.onnx")


ON_INTEGERS = """add subtract multiply divide floor_divide remainder maximum minimum negative absolute sign floor clip
equal less_than where cast concat triangle pad tile flip roll get_item set_item take_along_axis matmul contract cumsum
reduce_sum reduce_max reduce_min reduce_prod reduce_any argmax argsort nonzero isnan isclose round_to_even relu"""


@pytest.mark.parametrize("name", ON_INTEGERS.split())
def test_an_operator_agrees_on_integers(name, tmp_path):
    for call in SAMPLES[name]:
        check(name, [converted(x, "int32") for x in call.inputs], call.attributes, tmp_path / "op.onnx")


@pytest.mark.parametrize("name", REFUSED)
def test_the_others_are_refused_by_name(name, tmp_path):
    call = SAMPLES[name][0]
    with pytest.raises(ValueError, match=f"no ONNX form of the operator.* {name}"):
        export_onnx(program_of(name, call.inputs, call.attributes, [np.zeros(1)]), tmp_path / "op.onnx")
    assert not list(tmp_path.iterdir())


RELEASED_TRANSLATIONS = """
absolute adaptive_avg_pool2d add argmax argmin argsort attention avg_pool2d batch_norm bitwise_and bitwise_not
bitwise_or bitwise_xor broadcast_to cast causal_mask ceil channel_affine clip clone concat contract conv2d
conv2d_transpose cos count_elements cumsum divide embedding equal equal_all erf exp expand expand_as expm1
filled_after flatten flip floor floor_divide full_like gelu get_item huber isclose isfinite isinf isnan
label_indicators layer_norm leaky_relu length_mask less_equal less_than linear log log1p log_softmax logsumexp
main_diagonal matmul max_pool2d maximum mean_cross_entropy mean_loss minimum multiply negative nonzero not_equal
one_hot pad pick_labels positions power ramp reduce_all reduce_any reduce_max reduce_mean reduce_min reduce_prod
reduce_sum relu remainder repeat_interleave reshape roll round_to_even rsqrt scatter_items sequence_pool set_item
sigmoid sigmoid_cross_entropy sign silu sin softmax softmax_cross_entropy softplus span_means split split_axis
split_evenly sqrt squeeze subtract take_along_axis tanh tile transpose triangle unsqueeze variance vector_norm where"""


def test_no_released_translation_is_lost():
    assert set(RELEASED_TRANSLATIONS.split()) <= set(TRANSLATIONS)


@pytest.mark.slow
def test_random_indices_pick_and_write_what_numpy_does(tmp_path):
    generator, x = np.random.default_rng(0), np.arange(108, dtype=np.float32).reshape(3, 3, 4, 3)
    arrays = [np.array([2, -3]), np.array([[1], [0]]), np.array(1), np.array([True, False, True]), np.eye(3) > 0]
    slices = [(None, None, None), (1, None, None), (None, -9, -2), (-9, None, -1), (2, 1, None), (-2, 9, 2)]
    choices, checked = [0, -1, None, "...", *slices, *arrays, *arrays[:2]], 0
    while checked < 150:
        items = [choices[number] for number in generator.integers(len(choices), size=generator.integers(1, 5))]
        pattern = tuple("array" if isinstance(item, np.ndarray) else item for item in items)
        indices = [item for item in items if isinstance(item, np.ndarray)]
        try:
            picked = REGISTRY["get_item"].kernel(x, *indices, pattern=pattern)
        except IndexError:
            continue
        check("get_item", [x, *indices], {"pattern": pattern}, tmp_path / "op.onnx")
        check("set_item", [x, np.asarray(-picked), *indices], {"pattern": pattern}, tmp_path / "op.onnx")
        checked += 1
