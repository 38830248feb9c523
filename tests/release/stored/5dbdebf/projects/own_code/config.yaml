seed: 3
optimizer: {"lr": 0.02}
checkpoint: {"keep": 1}
model: {"type": "mine.py:Net", "width": 3, "freeze": ["first"]}
data: {"type": "mine.py:series", "samples": 40}
loss: "mine.py:squared_error"
metrics: ["mine.py:worst_error"]
train: {"max_steps": 10, "batch_size": 8, "log_every_steps": 2, "evaluate_every_steps": 4}
