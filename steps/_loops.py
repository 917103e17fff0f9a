"""The small loops that the lesson shows. Each runs on a few numbers, and most on a real model's too."""

import math
from collections.abc import Sequence

# The small neuron.
X = [0.3, -0.6, 0.8, 0.5, 0.9]
W = [0.5, -0.4, 0.7, 0.2, -0.3]
BIAS = 0.1
# The small head.
QUERY: list[float] = [2, 0]
KEYS: list[list[float]] = [[2, 0], [0, 2], [-1, 0]]
VALUES: list[list[float]] = [[10, 0], [0, 10], [5, 5]]

TEMPERATURES = (0.5, 1, 2)
# The small matrices.
GRID = [[1, 2, 3], [4, 5, 6]]
ROWS = [[1, 1, 1], [1, 0, -1]]  # "what is the total?" and "how much larger is the first than the last?"


def spelling_score(a: str, b: str) -> int:
    """At how many positions both words have the same letter."""
    return sum(x == y for x, y in zip(a, b, strict=False))


def dot(a: Sequence[float], b: Sequence[float]) -> float:
    total: float = 0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


def apply(rows: Sequence[Sequence[float]], x: Sequence[float]) -> list[float]:
    return [dot(row, x) for row in rows]


def transpose(grid: Sequence[Sequence[float]]) -> list[list[float]]:
    return [[row[column] for row in grid] for column in range(len(grid[0]))]


def softmax(scores: list[float], temperature: float = 1) -> list[float]:
    best = max(scores)  # taking it from every score changes nothing, and keeps exp small
    raised = [math.exp((score - best) / temperature) for score in scores]
    total = sum(raised)
    return [number / total for number in raised]


def normalise(x: list[float], tiny: float = 1e-6) -> list[float]:
    scale = math.sqrt(dot(x, x) / len(x) + tiny)  # tiny guards against dividing by 0
    return [number / scale for number in x]


def attend(q: list[float], keys: list[list[float]], values: list[list[float]]) -> list[float]:
    weights = softmax([dot(q, k) / math.sqrt(len(q)) for k in keys])
    output = [0.0] * len(values[0])
    for t in range(len(values)):
        for i in range(len(output)):
            output[i] += weights[t] * values[t][i]
    return output


def turn(pair: list[float], angle: float) -> list[float]:
    a, b = pair
    cos, sin = math.cos(angle), math.sin(angle)
    return [a * cos - b * sin, a * sin + b * cos]


def convolve(numbers: list[float], weights: list[float]) -> list[float]:
    padded = [0.0] * (len(weights) - 1) + numbers  # nothing comes before the first token
    return [dot(padded[t : t + len(weights)], weights) for t in range(len(numbers))]
