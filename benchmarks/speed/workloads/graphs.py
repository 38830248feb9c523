"""A graph network."""

from typing import Any

from workloads.kit import CLASSES, Kit, Workload


def graph(kit: Kit, nodes: int, edges: int, width: int, depth: int) -> Workload:
    """In each round, every node sums its neighbours' rows and updates its own."""
    nn = kit.nn
    sources, destinations = map(kit.tensor, kit.random.integers(nodes, size=(2, edges)))

    def heard(x: Any) -> Any:
        if kit.is_torch:
            return kit.framework.zeros_like(x).index_add_(0, destinations, x.index_select(0, sources))
        return kit.framework.geometric.send_u_recv(x, sources, destinations)

    def one_round() -> Any:
        gather = kit.module(lambda _, x: kit.framework.concat([x, heard(x)], 1))
        return kit.residual(gather, nn.Linear(2 * width, width), nn.LayerNorm(width), nn.ReLU())

    model = nn.Sequential(nn.Linear(width, width), *(one_round() for _ in range(depth)), nn.Linear(width, CLASSES))
    return kit.classification(model, nodes, width)
