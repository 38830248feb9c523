# Ragged texts through a sparse embedding. Set data.train to a file of label<TAB>text lines.
output: runs/text_classifier
model:
  type: text_classifier
  width: 32
  pool: sqrt
data:
  type: sentences
  valid_fraction: 0.2
optimizer: {type: adam, lr: 1e-2}
train:
  epochs: 10
  batch_size: 32
