# A small ResNet on Fashion-MNIST, with random flips and shifts.
output: runs/resnet
model:
  type: resnet
  channels: [16, 32, 64]
  blocks: 1
data:
  type: fashion_mnist
  flip: true
  shift: 2
optimizer: {type: adamw, lr: 5e-3, weight_decay: 0.05}
schedule: {type: cosine, warmup_steps: 200}
train:
  epochs: 5
  batch_size: 128
