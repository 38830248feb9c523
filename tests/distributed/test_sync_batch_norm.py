"""Every kind of BatchNorm, synchronised, against one process on the whole batch. The workers run this file."""

import copy
import pickle

import numpy as np
import pytest

import dist_engine as de
from dist_engine import nn


def volume_model():
    de.seed(1)
    layers = nn.Conv3D(2, 3, 1), nn.BatchNorm(3, "tanh"), nn.BatchNorm3D(2, data_format="NDHWC")
    return nn.Sequential(*layers).astype("float64")


def state_and_gradients(model, x):
    model(x).sin().mean().backward()
    return [*model.state_dict().values(), *(parameter.grad for parameter in model.parameters())]


def compare_with_one_process():
    x = de.to_tensor(np.random.default_rng(0).normal(size=(4, 2, 3, 1, 2)))
    model = de.DataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(volume_model()))
    ours = state_and_gradients(model, x[de.distributed.get_rank() :: 2])
    for got, wanted in zip(ours, state_and_gradients(volume_model(), x), strict=True):
        np.testing.assert_allclose(got.numpy(), wanted.numpy(), atol=1e-10)
    print("the same as one process")


@pytest.mark.processes
@pytest.mark.cluster
def test_on_two_workers(tmp_path):
    from jobs import ENGINE, run  # Not on the workers' path.

    assert "the same as one process" in run(ENGINE, "run", "--workers", 2, __file__, cwd=tmp_path)


def test_the_older_layer_keeps_its_activation_and_can_be_pickled():
    layer, x = nn.BatchNorm(2, "relu"), de.randn([4, 2])
    converted = pickle.loads(pickle.dumps(nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(layer))))
    assert isinstance(converted, nn.SyncBatchNorm) and isinstance(converted, nn.BatchNorm)
    np.testing.assert_array_equal(converted(x).numpy(), layer(x).numpy())


if __name__ == "__main__":
    compare_with_one_process()
