"""`de.distributed` in a process that no launcher has started."""

import dist_engine as de
from dist_engine import distributed


def test_it_is_a_group_of_one_that_does_not_count_as_initialized():
    place = distributed.ParallelEnv()
    assert (place.rank, place.local_rank, place.world_size, place.nranks) == (0, 0, 1, 1)
    assert not distributed.is_initialized()


def test_a_differentiable_gather_gives_a_copy_in_the_graph():
    x = de.to_tensor([1.0, 2.0], stop_gradient=False)
    distributed.all_gather(parts := [], x, differentiable=True)
    (only,) = parts
    only *= 3
    only.sum().backward()
    assert (x.tolist(), x.grad.tolist()) == ([1, 2], [3, 3])
