seed: 3
optimizer: {"type": "momentum", "lr": 0.05, "nesterov": true}
checkpoint: {"keep": 1}
model: {"type": "mlp", "hidden": [4]}
data: {"type": "table", "train": "train.csv", "target": ["price", "rent"]}
train: {"max_steps": 10, "batch_size": 8, "log_every_steps": 2, "evaluate_every_steps": 4, "dtype": "float64", "micro_batch_size": 3}
