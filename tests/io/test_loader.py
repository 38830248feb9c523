import threading

import numpy as np
import pytest

import dist_engine as de
from dist_engine.io import DataLoader, DistributedBatchSampler, TensorDataset


class Records(de.io.Dataset):
    def __init__(self):
        self.threads = set()

    def __len__(self):
        return 5

    def __getitem__(self, index):
        self.threads.add(threading.current_thread())
        return {"pair": (index, index / 2), "image": np.full((2, 2), index, "uint8"), "name": f"#{index}"}


def numbers(loader):
    return [batch.tolist() for (batch,) in loader]


def test_fields_are_stacked_and_keep_their_dtypes():
    first, _, last = DataLoader(Records(), batch_size=2)
    assert [(str(field.dtype), field.tolist()) for field in first["pair"]] == [("int64", [0, 1]), ("float32", [0, 0.5])]
    assert (first["image"].shape, first["image"].dtype, first["name"]) == ([2, 2, 2], "uint8", ["#0", "#1"])
    assert last["name"] == ["#4"]


@pytest.mark.parametrize("buffered", [True, False])
def test_without_workers_the_callers_thread_reads(buffered):
    def mode(samples):
        return de.is_grad_enabled()

    loader = DataLoader(records := Records(), batch_size=2, drop_last=True, collate_fn=mode, use_buffer_reader=buffered)
    assert list(loader) == [not buffered] * 2
    assert records.threads == {threading.current_thread()}


def test_an_empty_share_has_the_shapes_of_a_full_one():
    sampler = DistributedBatchSampler(Records(), 2, num_replicas=2, rank=1)
    _, empty = DataLoader(Records(), batch_sampler=sampler)
    assert (empty["image"].shape, empty["pair"][0].shape, empty["name"]) == ([0, 2, 2], [0], [])


def test_global_batches_do_not_depend_on_the_workers():
    def batches(workers):
        options = {"num_replicas": workers, "shuffle": True, "global_batch_size": 7}
        shares = [DistributedBatchSampler(range(16), rank=rank, **options) for rank in range(workers)]
        return [[index for part in parts for index in part] for parts in zip(*shares, strict=True)]

    assert batches(1) == batches(3) == batches(8)


def test_shuffling_follows_the_seed_and_changes_each_pass():
    def passes(seed):
        de.seed(seed)
        loader = DataLoader(TensorDataset([de.arange(12)]), batch_size=12, shuffle=True)
        return numbers(loader), numbers(loader)

    assert passes(1) == passes(1) != passes(2)
    assert passes(1)[0] != passes(1)[1]


def test_a_loader_resumes_within_an_epoch_and_between_epochs():
    def loader():
        return DataLoader(TensorDataset([np.arange(6)]), batch_size=2, shuffle=True)

    first, second, third = loader(), loader(), loader()
    batches = iter(first)
    next(batches)
    second.set_state_dict(first.state_dict())
    assert numbers(second) == numbers(batches)
    third.set_state_dict(first.state_dict())
    assert (third.epoch, numbers(third)) == (1, numbers(first))


def test_a_stream_is_batched_in_order():
    class Stream(de.io.IterableDataset):
        def __iter__(self):
            return ((number,) for number in range(5))

    assert numbers(DataLoader(Stream(), batch_size=2)) == [[0, 1], [2, 3], [4]]
    assert numbers(DataLoader(Stream(), batch_size=2, drop_last=True)) == [[0, 1], [2, 3]]
    with pytest.raises(ValueError, match="decides its own order"):
        DataLoader(Stream(), shuffle=True)


class Graphs:
    def __init__(self, samples):
        self.ids = [sample["pair"][0] for sample in samples]


def empty_share(collate_fn):
    sampler = DistributedBatchSampler(Records(), 2, num_replicas=2, rank=1)
    return list(DataLoader(Records(), batch_sampler=sampler, collate_fn=collate_fn))[1]


def test_an_empty_share_is_cut_along_whichever_axis_holds_the_samples():
    def time_major(samples):
        lengths = [len(sample.pop("name")) for sample in samples]
        return np.stack([sample["image"][0] for sample in samples], 1), lengths, "train"

    steps, lengths, mode = empty_share(time_major)
    assert (steps.shape, lengths, mode) == ([2, 0], [], "train")


@pytest.mark.parametrize("collate_fn", [Graphs, len, lambda samples: np.mean([each["image"] for each in samples], 0)])
def test_an_empty_share_that_would_hold_another_sample_is_none(collate_fn):
    assert empty_share(collate_fn) is None


def test_a_second_loader_leaves_the_first_its_positions():
    def drawn(rank, workers):
        def loader(rows, size):
            data = TensorDataset([de.ones([rows, 16])])
            return DataLoader(
                data, batch_sampler=DistributedBatchSampler(data, None, workers, rank, global_batch_size=size)
            )

        de.seed(0)
        found = []
        for (x,), (other,) in zip(loader(16, 8), loader(12, 6), strict=True):
            list(loader(4, 4))
            found.append([de.nn.functional.dropout(x), de.randn_like(x), de.rand(other.shape)])
        return [tensor.tolist() for step in found for tensor in step]

    assert drawn(0, 1) == [first + second for first, second in zip(drawn(0, 2), drawn(1, 2), strict=True)]


def test_a_position_counts_samples_when_the_global_batch_has_changed(capsys):
    def loader(workers):
        data = TensorDataset([np.arange(24)])
        return DataLoader(data, batch_sampler=DistributedBatchSampler(data, 2, workers, 0))

    next(batches := iter(saved := loader(4)))
    for workers, first in ((2, [8, 9]), (3, [6, 7])):
        (resumed := loader(workers)).set_state_dict(saved.state_dict())
        assert numbers(resumed)[0] == first
    assert capsys.readouterr().err.count("so 2 samples come again") == 1
    batches.close()
