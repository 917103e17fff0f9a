"""Softmax turns scores into chances, and a temperature says how much a lead counts."""

import math

from innerproduct.step import Result

TEMPERATURES = (0.5, 1, 2)


def softmax(scores: list[float], temperature: float = 1) -> list[float]:
    best = max(scores)  # taking it from every score changes nothing, and keeps exp small
    raised = [math.exp((score - best) / temperature) for score in scores]
    total = sum(raised)
    return [number / total for number in raised]


def measure() -> Result:
    scores: list[float] = [2, 1, 0]
    cases = [{"temperature": temperature, "chances": softmax(scores, temperature)} for temperature in TEMPERATURES]
    return Result({"scores": scores, "cases": cases}, {"chances": cases})
