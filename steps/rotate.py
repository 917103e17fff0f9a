"""Attention cannot tell the order of its tokens, until each query and key is turned by its position."""

from innerproduct.step import Result

from ._loops import KEYS, QUERY, VALUES, attend, dot, turn

RATE = 0.5  # radians for each position


def measure() -> Result:
    arrow: list[float] = [1, 0]
    cases = [
        {"query_at": q, "key_at": k, "product": dot(turn(arrow, q * RATE), turn(arrow, k * RATE))}
        for q, k in ((3, 2), (13, 12), (3, 0))
    ]
    outputs = {"in_order": attend(QUERY, KEYS, VALUES), "reversed": attend(QUERY, KEYS[::-1], VALUES[::-1])}
    return Result({**outputs, "arrow": arrow, "rate": RATE, "cases": cases}, {"products": cases})
