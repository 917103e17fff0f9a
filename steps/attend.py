"""One head of attention on lists: score each key against the query, and mix the values by those scores."""

import math

from innerproduct.step import Result

from .loop import dot
from .softmax import softmax

QUERY: list[float] = [2, 0]
KEYS: list[list[float]] = [[2, 0], [0, 2], [-1, 0]]
VALUES: list[list[float]] = [[10, 0], [0, 10], [5, 5]]


def attend(q: list[float], keys: list[list[float]], values: list[list[float]]) -> list[float]:
    weights = softmax([dot(q, k) / math.sqrt(len(q)) for k in keys])
    output = [0.0] * len(values[0])
    for t in range(len(values)):
        for i in range(len(output)):
            output[i] += weights[t] * values[t][i]
    return output


def measure() -> Result:
    numbers = {"query": QUERY, "keys": KEYS, "values": VALUES, "output": attend(QUERY, KEYS, VALUES)}
    return Result(numbers, {"tokens": [{"key": key, "value": value} for key, value in zip(KEYS, VALUES, strict=True)]})
