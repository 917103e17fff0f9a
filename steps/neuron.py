"""A neuron: a dot product, plus a bias, through a squashing function."""

import math

from innerproduct.step import Result

from ._loops import BIAS, W, X, dot


def measure() -> Result:
    z = dot(X, W) + BIAS
    output = 1 / (1 + math.exp(-z))  # the sigmoid
    products = [X[i] * W[i] for i in range(len(X))]
    numbers = {"x": X, "w": W, "bias": BIAS, "products": products, "sum": dot(X, W), "z": z, "output": output}
    return Result(numbers, {"terms": [{"x": X[i], "w": W[i], "product": products[i]} for i in range(len(X))]})
