"""Softmax turns scores into chances, and a temperature says how much a lead counts."""

from innerproduct.step import Result

from ._loops import TEMPERATURES, softmax


def measure() -> Result:
    scores: list[float] = [2, 1, 0]
    cases = [{"temperature": temperature, "chances": softmax(scores, temperature)} for temperature in TEMPERATURES]
    return Result({"scores": scores, "cases": cases}, {"chances": cases})
