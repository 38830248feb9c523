seed: 3
optimizer: {"type": "sgd", "lr": 0.2}
checkpoint: {"keep": 1}
model: {"type": "mlp", "hidden": []}
data: {"type": "arrays", "train": "train.npz", "valid": "valid.npz"}
train: {"max_steps": 10, "batch_size": 8, "log_every_steps": 2, "evaluate_every_steps": 2}
early_stopping: {"patience": 3, "restore_best": true}
