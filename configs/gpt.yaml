# A byte-level GPT on Python's language reference. Set data.train to use any text file.
output: runs/gpt
model:
  type: gpt
  context: 128
  width: 128
  heads: 4
  depth: 2
data:
  type: text
optimizer: {type: adamw, lr: 5e-3, weight_decay: 0.1, clip_norm: 1.0, betas: [0.9, 0.95]}
schedule: {type: cosine, warmup_steps: 100}
train:
  max_steps: 1000
  batch_size: 16
