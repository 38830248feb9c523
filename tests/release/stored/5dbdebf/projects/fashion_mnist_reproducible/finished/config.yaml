name: null
seed: 3
output: /PROJECT/finished
model:
  type: cnn
  pretrained: null
  freeze: []
  channels:
  - 2
  hidden: []
  dropout: 0.2
data:
  type: fashion_mnist
  flip: true
  shift: 1
  root: /PROJECT/idx
  url: 
    https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion
loss: cross_entropy
metrics: []
callbacks: []
optimizer:
  type: sgd
  lr: 0.05
  weight_decay: 0.0
  clip_norm: null
  momentum: 0.5
  nesterov: false
  betas: null
  eps: null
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
  micro_batch_size: 4
  dtype: float32
  reproducible: true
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
