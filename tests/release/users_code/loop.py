"""A user's own loop, whose result depends on every part of its checkpoint."""

import numpy as np

import dist_engine as de


def train(folder, stop_after=None):
    """Returns the step that it started from, the losses since, and the model."""
    de.seed(1)
    x = ((np.arange(80).reshape(20, 4) ** 2 % 17 - 8) / 8).astype("float32")
    data = de.io.TensorDataset([x, x.sum(1, keepdims=True)])
    sampler = de.io.DistributedBatchSampler(data, global_batch_size=6, shuffle=True)
    loader = de.io.DataLoader(data, batch_sampler=sampler)
    layers = [de.nn.Linear(4, 5, bias_attr=False), de.nn.BatchNorm1D(5), de.nn.Dropout(0.2), de.nn.Linear(5, 1)]
    model = de.DataParallel(de.nn.Sequential(*layers))
    decay = de.optimizer.lr.StepDecay(0.02, step_size=3, gamma=0.5)
    schedule = de.optimizer.lr.LinearWarmup(decay, warmup_steps=2, start_lr=0.001, end_lr=0.02)
    optimizer = de.optimizer.RMSProp(schedule, momentum=0.5, centered=True, parameters=model.parameters())

    checkpoints = de.Checkpoints(folder, model=model, optimizer=optimizer, loader=loader)
    start = step = checkpoints.restore()
    losses = []
    for _ in range(loader.epoch, 3):
        for inputs, targets in loader:
            loss = de.nn.functional.mse_loss(model(inputs + 0.1 * de.randn(inputs.shape)), targets)
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            schedule.step()
            losses.append(loss.item())
            step += 1
            if step == stop_after:
                checkpoints.save(step)
                assert checkpoints.wait()
                return start, losses, model
    return start, losses, model
