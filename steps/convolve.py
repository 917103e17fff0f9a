"""A convolution: one short list of weights, dotted with the latest few numbers at each position."""

from innerproduct.step import Result

from ._loops import convolve


def measure() -> Result:
    numbers: list[float] = [1, 4, 9, 16]
    weights: list[float] = [0, -1, 1]
    outputs = convolve(numbers, weights)
    table = [{"number": number, "output": output} for number, output in zip(numbers, outputs, strict=True)]
    return Result({"numbers": numbers, "weights": weights, "outputs": outputs}, {"outputs": table})
