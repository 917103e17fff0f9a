"""One dot product read three ways, as w turns round x."""

import math
from typing import Any

from innerproduct.step import Result

from ._loops import dot

X, LENGTH, ANGLE = [2.4, 1.2], 1.5, 0.35


def read(angle: float, length: float) -> dict[str, Any]:
    w = [length * math.cos(angle), length * math.sin(angle)]
    cosine = math.cos(angle - math.atan2(X[1], X[0]))  # from the angles alone
    projection = dot(X, [math.cos(angle), math.sin(angle)])  # x's shadow on w's line
    return {
        "angle": angle,
        "length": length,
        "w": w,
        "cosine": cosine,
        "projection": projection,
        "by_products": dot(X, w),
        "by_cosine": math.hypot(*X) * length * cosine,
        "by_projection": projection * length,
    }


def measure() -> Result:
    shown = read(ANGLE, LENGTH)
    numbers = {
        "x": X,
        "x_length": math.hypot(*X),
        **shown,
        "with_rounded_w": dot(X, [round(part, 2) for part in shown["w"]]),
        "doubled": read(ANGLE, 2 * LENGTH),
    }
    return Result(numbers, {"turning": [read(math.radians(degrees), LENGTH) for degrees in range(0, 360, 10)]})
