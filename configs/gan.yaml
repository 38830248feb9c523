# A Wasserstein GAN with a gradient penalty, in two phases. `init gan.py` prints its code.
output: runs/gan
model: {type: gan.py:Gan}
data: {type: gan.py:ring}
phases:
  - {step: {type: gan.py:critic_loss, penalty: 0.1}, parameters: [critic], repeat: 3}
  - {step: gan.py:generator_loss, parameters: [generator]}
optimizer: {type: adam, lr: 5e-3, betas: [0.5, 0.9]}  # Each phase gets one of its own.
schedule: {type: cosine}
train: {max_steps: 1000, batch_size: 128, ema: 0.98, evaluate_every_steps: 100}
checkpoint: {best: distance, mode: min}
