# An MLP on 8x8 handwritten digits. It takes seconds and needs no download.
output: runs/digits
model:
  type: mlp
  hidden: [256, 128]
  dropout: 0.2
data:
  type: digits
  valid_fraction: 0.2
optimizer: {type: adamw, lr: 5e-3, weight_decay: 0.01}
schedule: {type: cosine, warmup_steps: 20}
train:
  epochs: 40
  batch_size: 64  # global, whatever the number of workers
