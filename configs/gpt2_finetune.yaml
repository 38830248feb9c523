# Fine-tunes DistilGPT2 (a 350 MB download) on Python's language reference. Set data.train to use any text file.
output: runs/gpt2_finetune
model:
  type: gpt
  pretrained: distilbert/distilgpt2
  freeze: [wte, wpe, h.0, h.1]
data:
  type: text
  context: 64
  valid_fraction: 0.02
optimizer: {type: adamw, lr: 2e-4, clip_norm: 1.0}
schedule: {type: cosine, warmup_steps: 5}
train:
  max_steps: 100
  batch_size: 8
