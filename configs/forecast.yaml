# The next day's hourly load from the last week's. The data is generated; set data.train to a table of your own.
output: runs/forecast
model:
  type: forecaster
data:
  type: series
  time: timestamp
  target: load
  window: 168
  horizon: 24
  valid_fraction: 0.2
optimizer: {type: adam, lr: 1e-3}
schedule: {type: cosine}
metrics: [mae]
train:
  epochs: 10
  batch_size: 64
