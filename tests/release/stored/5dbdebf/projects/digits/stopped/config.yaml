name: null
seed: 3
output: /PROJECT/stopped
model:
  type: mlp
  pretrained: null
  freeze: []
  hidden:
  - 4
  dropout: 0.2
data:
  type: digits
  valid_fraction: 0.2
  images: false
loss: cross_entropy
metrics: []
callbacks: []
optimizer:
  type: adamw
  lr: 0.02
  weight_decay: 0.01
  clip_norm: null
  momentum: null
  nesterov: null
  betas:
  - 0.9
  - 0.999
  eps: 1e-08
schedule:
  type: constant
  warmup_steps: 0
  min_lr: 0.0
  every_steps: null
  factor: 0.1
train:
  epochs: null
  max_steps: 10
  batch_size: 8
  micro_batch_size: null
  dtype: float32
  reproducible: false
  sync_batch_norm: false
  on_non_finite: stop
  time_limit: null
  log_every_steps: 2
  evaluate_every_steps: 4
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
  keep: 1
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
