# An MLP on Fashion-MNIST, validated on its 10,000 test images.
output: runs/fashion_mlp
model:
  type: mlp
  hidden: [256, 128]
  dropout: 0.1
data:
  type: fashion_mnist
optimizer: {type: adamw, lr: 2e-3, weight_decay: 0.01}
schedule: {type: cosine, warmup_steps: 200}
train:
  epochs: 15
  batch_size: 256
