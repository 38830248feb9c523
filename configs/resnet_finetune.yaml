# Fine-tunes timm's ResNet-18 (a 47 MB download) on Fashion-MNIST, with a new head and the first layers frozen.
output: runs/resnet_finetune
model:
  type: resnet
  pretrained: timm/resnet18.a1_in1k
  freeze: [conv1, bn1, layer1]
data:
  type: fashion_mnist
  flip: true
optimizer: {type: adamw, lr: 2e-3, weight_decay: 0.05}
schedule: {type: cosine, warmup_steps: 20}
train:
  max_steps: 300
  batch_size: 64
