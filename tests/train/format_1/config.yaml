output: run
model: {type: cnn, channels: [2], hidden: [4], dropout: 0.2}
data: {type: arrays, train: train.npz, valid: valid.npz}
optimizer: {lr: 0.01}
schedule: {type: cosine, warmup_steps: 2}
train: {epochs: 3, batch_size: 16, log_every_steps: 3}
