seed: 3
optimizer: {"type": "adam", "lr": 0.02}
checkpoint: {"keep": 1}
model: {"type": "text_classifier", "width": 4, "pool": "sqrt"}
data: {"type": "sentences", "train": "train.tsv", "vocabulary": 32}
train: {"max_steps": 10, "batch_size": 8, "log_every_steps": 2, "evaluate_every_steps": 4}
