# A variational autoencoder on the digits, with a step of its own. `init vae.py` prints its code.
output: runs/vae
model: {type: vae.py:Vae, latent: 8}
data: {type: digits, valid_fraction: 0.2}
step: {type: vae.py:losses, beta: 0.3}
optimizer: {type: adam, lr: 5e-3}
schedule: {type: cosine}
train: {epochs: 40, batch_size: 64}
