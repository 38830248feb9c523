seed: 3
optimizer: {"lr": 0.02, "eps": 0.001, "betas": [0.8, 0.95], "clip_norm": 1.0}
checkpoint: {"keep": 1}
model: {"type": "gpt", "context": 8, "width": 4, "heads": 2, "depth": 1, "dropout": 0.0}
data: {"type": "text", "train": "train.txt", "tokenizer": "tokenizer.json"}
schedule: {"type": "cosine", "warmup_steps": 2}
train: {"max_steps": 10, "batch_size": 8, "log_every_steps": 2, "evaluate_every_steps": 4}
