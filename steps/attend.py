"""One head of attention on lists: score each key against the query, and mix the values by those scores."""

from innerproduct.step import Result

from ._loops import KEYS, QUERY, VALUES, attend


def measure() -> Result:
    numbers = {"query": QUERY, "keys": KEYS, "values": VALUES, "output": attend(QUERY, KEYS, VALUES)}
    return Result(numbers, {"tokens": [{"key": key, "value": value} for key, value in zip(KEYS, VALUES, strict=True)]})
