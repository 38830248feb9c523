"""`de.distributed` in a process that no launcher has started."""

from dist_engine import distributed


def test_it_is_a_group_of_one_that_does_not_count_as_initialized():
    place = distributed.ParallelEnv()
    assert (place.rank, place.local_rank, place.world_size, place.nranks) == (0, 0, 1, 1)
    assert not distributed.is_initialized()
