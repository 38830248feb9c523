seed: 3
optimizer: {"lr": 0.02, "clip_norm": 0.5}
checkpoint: {"keep": 1}
model: {"type": "mlp", "hidden": [7], "dropout": 0.1}
data: {"type": "arrays", "train": "train_x.npy"}
distributed: {"workers": 2, "shard_optimizer": true}
train: {"max_steps": 10, "batch_size": 8, "log_every_steps": 2, "evaluate_every_steps": 4}
