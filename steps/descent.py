"""One step of training on the small neuron: nudge each weight, see what the loss does, and move against it."""

import math

import torch

from innerproduct.step import Result

from ._loops import BIAS, W, X, dot

RATE = 0.5


def loss(weights: list[float]) -> float:
    output = 1 / (1 + math.exp(-(dot(X, weights) + BIAS)))
    return -math.log(output)  # 0 when the output is 1, and more the further it falls short


def slopes(weights: list[float], nudge: float = 1e-6) -> list[float]:
    found = []
    for i in range(len(weights)):
        nudged = list(weights)
        nudged[i] += nudge
        found.append((loss(nudged) - loss(weights)) / nudge)
    return found


def measure() -> Result:
    ours = slopes(W)
    moved = [weight - RATE * slope for weight, slope in zip(W, ours, strict=True)]

    with torch.enable_grad():
        weights, x = torch.tensor(W, dtype=torch.float64, requires_grad=True), torch.tensor(X, dtype=torch.float64)
        [gradient] = torch.autograd.grad(-(weights @ x + BIAS).sigmoid().log(), weights)

    rows = [{"x": X[i], "weight": W[i], "slope": ours[i], "pytorch": gradient[i], "moved": moved[i]} for i in range(5)]
    before, after = ({"loss": loss(some), "output": math.exp(-loss(some))} for some in (W, moved))
    return Result({"rate": RATE, "weights": rows, "before": before, "after": after}, {"weights": rows})
