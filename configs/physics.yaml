# The heat equation, solved from the equation alone. `init physics.py` prints its code.
output: runs/physics
model: {type: physics.py:Temperature}
data: {type: physics.py:points}
step: physics.py:losses
optimizer: {type: adam, lr: 1e-2, betas: [0.9, 0.99]}
schedule: {type: cosine}
train: {max_steps: 1000, batch_size: 128, evaluate_every_steps: 100}
