"""Fit a wave with an activation of our own and weights that are rounded to 8 bits, and debug it on the way.

python examples/custom_op.py
"""

import numpy as np

import dist_engine as de
from dist_engine import nn


@de.autograd.operator
def snake(x, frequency):
    """An activation with a periodic part. As one operator it keeps its two inputs, and nothing in between."""
    return x + np.sin(frequency * x) ** 2 / frequency


@snake.gradient_of("x")
def snake_x_gradient(grad, x, frequency):
    return grad * (1 + de.sin(2 * frequency * x))


@snake.gradient_of("frequency")
def snake_frequency_gradient(grad, x, frequency):
    return grad * (x * de.sin(2 * frequency * x) - de.sin(frequency * x) ** 2 / frequency) / frequency


class Quantize(de.autograd.PyLayer):
    """Rounding has no slope, so backward passes the gradient straight through, except where forward clipped."""

    @staticmethod
    def forward(ctx, weight, limit):
        ctx.save_for_backward(weight.abs() <= limit)
        return (weight.clip(-limit, limit) * (127 / limit)).round() * (limit / 127)

    @staticmethod
    def backward(ctx, grad):
        (inside,) = ctx.saved_tensor()
        return grad * inside


class Block(nn.Layer):
    def __init__(self, width):
        super().__init__()
        self.linear = nn.Linear(width, width)
        self.frequency = self.create_parameter([width], default_initializer=nn.initializer.Constant(1.0))

    def forward(self, x):
        weight = Quantize.apply(self.linear.weight, 2.0)
        return snake(nn.functional.linear(x, weight, self.linear.bias), self.frequency)


class Network(nn.Layer):
    def __init__(self, width=16, depth=3):
        super().__init__()
        self.first, self.last = nn.Linear(1, width), nn.Linear(width, 1)
        self.blocks = nn.LayerList(Block(width) for _ in range(depth))

    def forward(self, x):
        x = self.first(x)
        for block in self.blocks:
            x = de.autograd.recompute(block, x)  # Only the blocks' inputs stay in memory until backward.
        return self.last(x)


def train(model, x, y, steps):
    """Returns the last loss, and how many tensors were left behind after the first step."""
    optimizer = de.optimizer.Adam(0.01, parameters=model.parameters())
    de.set_debug_mode(True)
    for step in range(steps):
        loss = nn.functional.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        if step == 0:
            baseline = len(de.alive_var_names())
    leaked = len(de.alive_var_names()) - baseline
    de.set_debug_mode(False)
    return loss.item(), leaked


def main():
    de.seed(0)
    points = [de.to_tensor(values, stop_gradient=False) for values in ([[-1.0, 0.3], [2.0, 0.0]], [0.7, 1.9])]
    print("two derivatives match finite differences:", de.autograd.gradcheck(snake, points, order=2))

    model, x = Network(), de.linspace(-3, 3, 64).unsqueeze(1)
    for block in model.blocks:
        # Dividing by a small frequency can make its gradient spike.
        block.frequency.register_hook(lambda grad: grad.clip(-0.1, 0.1))
    loss, leaked = train(model, x, de.sin(2 * x), steps=150)
    print(f"loss: {loss:.4f}\nleaked tensors: {leaked}")

    model.blocks[1].frequency.set_value(np.zeros(16))
    try:
        with de.autograd.detect_anomaly():
            model(x)
    except RuntimeError as error:
        print("with a frequency of 0:", error)


if __name__ == "__main__":
    main()
