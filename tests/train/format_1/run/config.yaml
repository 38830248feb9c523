name: null
seed: 0
output: run
model:
  type: cnn
  pretrained: null
  freeze: []
  channels:
  - 2
  hidden:
  - 4
  dropout: 0.2
data:
  type: arrays
  flip: false
  shift: 0
  valid: valid.npz
  valid_fraction: null
  train: train.npz
loss: cross_entropy
metrics: []
callbacks: []
optimizer:
  type: adamw
  lr: 0.01
  weight_decay: 0.01
  clip_norm: null
  momentum: null
  nesterov: null
  betas:
  - 0.9
  - 0.999
  eps: 1e-08
schedule:
  type: cosine
  warmup_steps: 2
  min_lr: 0.0
  every_steps: null
  factor: 0.1
train:
  epochs: 3
  max_steps: null
  batch_size: 16
  micro_batch_size: null
  dtype: float32
  reproducible: false
  sync_batch_norm: false
  on_non_finite: stop
  time_limit: null
  log_every_steps: 3
  evaluate_every_steps: null
early_stopping:
  metric: loss
  mode: null
  patience: null
  min_delta: 0.0
  target: null
  restore_best: false
report:
  html: true
  tensorboard: false
checkpoint:
  every_steps: null
  every_seconds: 300.0
  keep: 3
  best: loss
distributed:
  backend: mpi
  workers: 1
  min_workers: null
  threads: null
  timeout: 600.0
  max_restarts: 3
  address: null
  wait_for_workers: 5.0
  shard_optimizer: false
  overlap: null
  wire: exact
  compare_every_steps: 100
