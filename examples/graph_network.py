"""A graph network that learns how many edges lie between each node and a marked one, up to 4.

dist-engine run --workers 2 examples/graph_network.py

Breadth-first search gives the true distances. The network trains on graphs of 10 to 20 nodes, and is scored on 40.
"""

import numpy as np

import dist_engine as de
from dist_engine import distributed, nn

FARTHEST, WIDTH, EPOCHS = 4, 16, 15
Graph = tuple[np.ndarray, np.ndarray]  # Its edges as [2, edges], and each node's distance from node 0.


def random_graph(nodes: int, random: np.random.Generator) -> Graph:
    ends = random.integers(nodes, size=[2, 3 * nodes // 2])
    edges = np.concatenate([ends, ends[::-1]], axis=1)
    distances = np.full(nodes, FARTHEST)
    distances[0] = 0
    for distance in range(1, FARTHEST):
        reached = edges[1, distances[edges[0]] == distance - 1]
        distances[reached] = np.minimum(distances[reached], distance)
    return edges, distances


def joined(graphs: list[Graph]) -> list[de.Tensor]:
    """Several graphs as one with no edge between them: marks, edges and distances."""
    starts = np.cumsum([0, *(len(distances) for _, distances in graphs)])
    edges = np.concatenate([edges + start for (edges, _), start in zip(graphs, starts, strict=False)], axis=1)
    distances = np.concatenate([distances for _, distances in graphs])
    return [de.to_tensor(distances[:, None] == 0, "float32"), de.to_tensor(edges), de.to_tensor(distances)]


class Network(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Linear(1, WIDTH)
        self.rounds = nn.LayerList(nn.Linear(2 * WIDTH, WIDTH) for _ in range(FARTHEST - 1))
        self.head = nn.Linear(WIDTH, FARTHEST + 1)

    def forward(self, marks: de.Tensor, edges: de.Tensor) -> de.Tensor:
        nodes = self.encoder(marks)
        for update in self.rounds:
            heard = de.geometric.send_u_recv(nodes, edges[0], edges[1], reduce_op="max")
            nodes = nodes + nn.functional.relu(update(de.concat([nodes, heard], axis=1)))
        return self.head(nodes)


def main() -> None:
    distributed.init_parallel_env()
    de.seed(0)
    random = np.random.default_rng(0)
    model = de.DataParallel(Network())
    optimizer = de.optimizer.Adam(0.01, parameters=model.parameters())
    train = [random_graph(nodes, random) for nodes in random.integers(10, 21, 128)]
    sampler = de.io.DistributedBatchSampler(train, global_batch_size=16, shuffle=True)
    for epoch in range(EPOCHS):
        sampler.set_epoch(epoch)
        for rows in sampler:
            marks, edges, distances = joined([train[row] for row in rows])
            total = nn.functional.cross_entropy(model(marks, edges), distances, reduction="sum")
            # The workers have different numbers of nodes, and each node counts the same.
            distributed.global_mean(total, len(distances)).backward()
            optimizer.step()
            optimizer.clear_grad()
    marks, edges, distances = joined([random_graph(40, random) for _ in range(32)])
    accuracy = de.metric.accuracy(model(marks, edges), distances[:, None])
    if distributed.get_rank() == 0:
        print(f"share of distances that breadth-first search confirms on larger graphs {accuracy.item():.3f}")


if __name__ == "__main__":
    main()
