import numpy as np
import pytest

import dist_engine as de
from dist_engine import io

NUMBERS = io.TensorDataset([np.arange(12)])
RANDOM = {
    "permutation": lambda: io.RandomSampler(NUMBERS),
    "replacement": lambda: io.RandomSampler(NUMBERS, True, 11),
    "weighted": lambda: io.WeightedRandomSampler(de.arange(12), 11),
    "subset": lambda: io.SubsetRandomSampler(de.arange(1, 12)),
}


def numbers(loader):
    return [batch.tolist() for (batch,) in loader]


@pytest.mark.parametrize("build", RANDOM.values(), ids=RANDOM)
def test_an_order_follows_the_seed_and_the_epoch_alone(build):
    def passes(seed, drawn_before=0):
        de.seed(seed)
        de.rand([drawn_before])
        sampler, another = build(), build()
        first, second = list(sampler), list(sampler)
        sampler.set_epoch(0)
        assert list(sampler) == first != second and list(another) != first
        return first, second

    assert passes(1) == passes(1, drawn_before=7) != passes(2)


def test_weights_are_chances():
    counts = np.bincount(list(io.WeightedRandomSampler([1, 0, 3], 4000, seed=0)))
    np.testing.assert_allclose(counts / 4000, [0.25, 0, 0.75], atol=0.03)


def divided(build, rank, workers):
    whole = io.BatchSampler(sampler=build(), batch_size=5)
    sampler = io.DistributedBatchSampler(NUMBERS, None, workers, rank, batch_sampler=whole)
    return io.DataLoader(NUMBERS, batch_sampler=sampler)


@pytest.mark.parametrize("build", RANDOM.values(), ids=RANDOM)
def test_divided_batches_and_their_noise_are_one_workers(build):
    def drawn(rank, workers):
        de.seed(0)
        loader = divided(build, rank, workers)
        batches = (x.astype("float32") for _ in range(2) for (x,) in loader)
        return [(de.nn.functional.dropout(x) + de.randn_like(x)).tolist() for x in batches]

    assert drawn(0, 1) == [a + b + c for a, b, c in zip(*(drawn(rank, 3) for rank in range(3)), strict=True)]


@pytest.mark.parametrize(
    "loader",
    [
        lambda: divided(RANDOM["weighted"], 1, 2),
        lambda: io.DataLoader(NUMBERS, batch_sampler=io.BatchSampler(NUMBERS, shuffle=True, batch_size=5)),
    ],
)
def test_a_loader_resumes_its_samplers_seed_and_epoch(loader):
    first, second = loader(), loader()
    list(first)
    next(batches := iter(first))
    second.set_state_dict(first.state_dict())
    assert [numbers(second), numbers(second)] == [numbers(batches), numbers(first)]


def test_a_subclass_with_its_own_batches_is_followed():
    class Strided(io.DistributedBatchSampler):
        def __iter__(self):
            yield list(range(self.local_rank + self.epoch, self.total_size, self.nranks))[: self.batch_size]
            self.epoch += 1

    loader = io.DataLoader(NUMBERS, batch_sampler=Strided(NUMBERS, 2, 5, 1))
    assert [numbers(loader), numbers(loader), loader.epoch] == [[[1, 6]], [[2, 7]], 2]


def test_a_users_sampler_may_index_by_tuples():
    class Scaled(io.Dataset[int]):
        def __getitem__(self, index):
            return np.full(index[0], index[1] + io.sample_generator().integers(1))

    class Sizes(io.Sampler[list]):
        def __iter__(self):
            return iter([[(1, 5), (1, 6)], [(2, 7)]])

    assert [batch.tolist() for batch in io.DataLoader(Scaled(), batch_sampler=Sizes())] == [[[5], [6]], [[7, 7]]]


def test_a_random_split_is_a_partition_that_follows_the_seed():
    def split(engines_seed, drawn_before=0, **options):
        de.seed(engines_seed)
        de.rand([drawn_before])
        return [part.indices for part in io.random_split(NUMBERS, [0.75, 0.25], **options)]

    assert split(1) == split(1, drawn_before=3) != split(2)
    assert split(1, seed=4) == split(2, seed=4)
    assert split(1, generator=np.random.default_rng(0)) == split(2, generator=np.random.default_rng(0))
    assert sorted(np.concatenate(split(1))) == list(range(12))


@pytest.mark.parametrize("rank", [0, 1])
def test_subsets_and_joins_of_arrays_are_read_a_batch_at_a_time(rank, monkeypatch):
    parts = [io.TensorDataset([de.randn([4, 2]), np.arange(4) + first]) for first in (0, 4)]
    data = io.Subset(io.ConcatDataset([parts[0], io.Subset(parts[1], de.to_tensor([3, 0, -2]))]), [6, 0, 4, 1, 5])

    def batches(**options):
        loader = io.DataLoader(data, batch_sampler=io.DistributedBatchSampler(data, 2, 2, rank), **options)
        return [[(field.dtype, field.shape, field.tolist()) for field in batch] for batch in loader]

    expected = batches(collate_fn=io.collation.collate)
    monkeypatch.delattr(io.Subset, "__getitem__")
    assert batches() == expected


@pytest.mark.filterwarnings("ignore:num_workers starts no process")
@pytest.mark.parametrize("lazily", [False, True])
@pytest.mark.parametrize("num_workers", [0, 3])
def test_a_stream_that_shards_by_worker_is_read_whole(num_workers, lazily):
    def own_part():
        info = io.get_worker_info()
        assert (info is None) == (not num_workers)
        return range(5)[info.id :: info.num_workers] if info else range(5)

    class Stream(io.IterableDataset):
        def __iter__(self):
            return (n for _ in "1" for n in own_part()) if lazily else iter(own_part())

    loader = io.DataLoader(Stream(), batch_size=2, num_workers=num_workers)
    assert [(batch.tolist(), io.get_worker_info()) for batch in loader] == [([0, 1], None), ([2, 3], None), ([4], None)]


WHOLE = io.BatchSampler(NUMBERS)
MISUSE = [
    (ValueError, "add up", lambda: io.random_split(NUMBERS, [5, 5])),
    (ValueError, "add up", lambda: io.random_split(NUMBERS, [13, -1])),
    (TypeError, "seed or a generator", lambda: io.random_split(NUMBERS, [6, 6], 42)),
    (TypeError, "not a mask", lambda: io.Subset(NUMBERS, np.arange(12) > 3)),
    (IndexError, "outside", lambda: io.ConcatDataset([NUMBERS])[12]),
    (TypeError, "IterableDataset", lambda: io.ChainDataset([NUMBERS])),
    (ValueError, "one length", lambda: io.ComposeDataset([NUMBERS, [1]])),
    (ValueError, "without replacement", lambda: io.RandomSampler(NUMBERS, num_samples=13)),
    (TypeError, "iterator of indices", lambda: io.RandomSampler(NUMBERS, generator=np.random.default_rng())),
    (ValueError, "finite weight", lambda: io.WeightedRandomSampler([1, np.nan], 1)),
    (ValueError, "at least 2", lambda: io.WeightedRandomSampler([1, 0], 2, False)),
    (ValueError, "either a dataset", lambda: io.BatchSampler(sampler=[1], shuffle=True)),
    (ValueError, "give one of", lambda: io.DistributedBatchSampler(NUMBERS, 2, batch_sampler=WHOLE)),
    (ValueError, "order itself", lambda: io.DistributedBatchSampler(NUMBERS, shuffle=True, batch_sampler=WHOLE)),
]


@pytest.mark.parametrize(("error", "message", "misuse"), MISUSE, ids=[entry[1] for entry in MISUSE])
def test_misuse_is_named(error, message, misuse):
    with pytest.raises(error, match=message):
        misuse()
