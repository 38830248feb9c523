name: null
seed: 0
output: runs/h
model:
  type: mlp
  pretrained: null
  freeze: []
  hidden:
  - 3
  dropout: 0.0
data:
  type: table
  valid: null
  valid_fraction: 0.1
  train: houses.csv
  target:
  - price
  ignore: []
  categorical: []
  numeric: []
  missing: null
  decimal: null
  date_order: null
  separator: null
  encoding: utf-8
loss: mse
metrics: []
optimizer:
  type: adamw
  lr: 0.001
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
  epochs: 5
  max_steps: null
  batch_size: 128
  micro_batch_size: null
  dtype: float32
  reproducible: false
  sync_batch_norm: false
  on_non_finite: stop
  time_limit: null
  log_every_steps: 10
  evaluate_every_steps: null
checkpoint:
  every_steps: null
  every_seconds: 300.0
  keep: 3
  best: null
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
