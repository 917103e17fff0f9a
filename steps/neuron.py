"""A neuron: a dot product, plus a bias, through a squashing function."""

import math

from innerproduct.step import Result

from .loop import dot

X = [0.3, -0.6, 0.8, 0.5, 0.9]
W = [0.5, -0.4, 0.7, 0.2, -0.3]
BIAS = 0.1


def measure() -> Result:
    z = dot(X, W) + BIAS
    output = 1 / (1 + math.exp(-z))  # the sigmoid
    products = [X[i] * W[i] for i in range(len(X))]
    numbers = {"x": X, "w": W, "bias": BIAS, "products": products, "sum": dot(X, W), "z": z, "output": output}
    return Result(numbers, {"terms": [{"x": X[i], "w": W[i], "product": products[i]} for i in range(len(X))]})
