seed: 3
optimizer: {"lr": 0.02}
checkpoint: {"keep": 1}
model: {"type": "mlp", "hidden": [4], "dropout": 0.2}
data: {"type": "digits"}
train: {"max_steps": 10, "batch_size": 8, "log_every_steps": 2, "evaluate_every_steps": 4}
