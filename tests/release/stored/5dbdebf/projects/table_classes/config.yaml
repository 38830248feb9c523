seed: 3
optimizer: {"type": "adam", "lr": 0.02, "weight_decay": 0.01}
checkpoint: {"keep": 1}
model: {"type": "mlp", "hidden": [5]}
data: {"type": "table", "train": "train.csv", "target": "kind", "valid_fraction": 0.25}
schedule: {"type": "step", "every_steps": 3, "factor": 0.5}
train: {"max_steps": 10, "batch_size": 8, "log_every_steps": 2, "evaluate_every_steps": 4}
