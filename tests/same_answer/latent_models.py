"""Every worker of a job runs this script. A model that draws from distributions must train as on one worker."""

import numpy as np

import dist_engine as de
from dist_engine.comm.job.world import alone, world
from dist_engine.distribution import Bernoulli, Categorical, MultivariateNormal, Normal, kl_divergence

DRAWS = 4  # As many as a worker's share, so that no length tells the axes apart.


class Autoencoder(de.nn.Layer):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = de.nn.Linear(3, 8), de.nn.Linear(4, 3)

    def forward(self, x):
        mean, log_scale = self.encoder(x).chunk(2, 1)
        posterior = Normal(mean, log_scale.exp())
        code = posterior.rsample() + posterior.sample([DRAWS]).mean(0) + Categorical(mean).sample([DRAWS]).T
        code = code + MultivariateNormal(mean, de.eye(4)).rsample([2]).mean(0)
        code = code * Bernoulli(0.8).sample([len(x), 4]) + Normal(self.decoder.weight, 0.1).rsample().sum()
        return self.decoder(code) + kl_divergence(posterior, Normal(0, 1)).mean(1, keepdim=True)


def loss(output, target):
    """Outside the model, where no trial finds the batch's axis."""
    drawn = Normal(output, 0.5).sample([DRAWS]).mean(0) + Categorical(output).sample([1]).T
    return (drawn - target).square().mean(1)


def data():
    x = np.random.default_rng(0).normal(size=(21, 3))  # The last batch is split unevenly.
    return de.io.TensorDataset([x, x])


def trained(output):
    config = {
        "output": output,
        "model": {"type": f"{__file__}:Autoencoder"},
        "data": {"type": f"{__file__}:data"},
        "loss": f"{__file__}:loss",
        "optimizer": {"lr": 0.05},
        "train": {"max_steps": 4, "batch_size": 8, "dtype": "float64"},
        "report": {"html": False},
    }
    trainer = de.Trainer(config)
    trainer.fit()
    return trainer.model


def trained_in_own_loop():
    de.seed(0)
    model = de.DataParallel(Autoencoder().astype("float64"))
    optimizer = de.optimizer.Adam(0.05, parameters=model.parameters())
    sampler = de.io.DistributedBatchSampler(data(), global_batch_size=8, shuffle=True)
    for x, target in de.io.DataLoader(data(), batch_sampler=sampler):
        de.distributed.global_mean(loss(model(x), target).sum(), len(x)).backward()
        optimizer.step()
        optimizer.clear_grad()
    return model


if __name__ == "__main__":
    de.distributed.init_parallel_env()
    several, workers = [trained("several"), trained_in_own_loop()], world().size
    if world().rank == 0:
        with alone():
            for model, lone in zip(several, [trained("one"), trained_in_own_loop()], strict=True):
                for found, expected in zip(model.parameters(), lone.parameters(), strict=True):
                    np.testing.assert_allclose(found.numpy(), expected.numpy(), 1e-8, 1e-8)
        print(f"{workers} workers agree with one")
