# A CNN with BatchNorm and dropout on Fashion-MNIST, validated on its 10,000 test images.
output: runs/fashion_cnn
model:
  type: cnn
  channels: [32, 64]
  hidden: [256]
  dropout: 0.2
data:
  type: fashion_mnist
optimizer: {type: adamw, lr: 2e-3, weight_decay: 0.01}
schedule: {type: cosine, warmup_steps: 200}
train:
  epochs: 10
  batch_size: 128
