seed: 3
optimizer: {"type": "momentum", "lr": 0.02}
checkpoint: {"keep": 1}
model: {"type": "resnet", "channels": [2, 3], "blocks": 1}
data: {"type": "images", "train": "train", "valid_fraction": 0.2, "resize": 9, "crop": 8, "flip": true}
schedule: {"type": "cosine", "warmup_steps": 2, "min_lr": 0.001}
train: {"max_steps": 10, "batch_size": 8, "log_every_steps": 2, "evaluate_every_steps": 4}
