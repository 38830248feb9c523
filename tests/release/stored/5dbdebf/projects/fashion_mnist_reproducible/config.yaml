seed: 3
optimizer: {"type": "sgd", "lr": 0.05, "momentum": 0.5}
checkpoint: {"keep": 1}
model: {"type": "cnn", "channels": [2], "hidden": [], "dropout": 0.2}
data: {"type": "fashion_mnist", "root": "idx", "flip": true, "shift": 1}
train: {"max_steps": 10, "batch_size": 8, "log_every_steps": 2, "evaluate_every_steps": 4, "reproducible": true, "micro_batch_size": 4}
