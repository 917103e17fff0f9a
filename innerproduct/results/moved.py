"""Which of the report's numbers differ between two models, largest move first."""

import json
import re
from collections.abc import Iterator
from typing import Any

from innerproduct.results.numbers import Numbers

# Lists whose items are matched by these keys, not by place, so that like is set against like.
NAMING_KEYS = ("word", "a", "b", "nickname", "token", "matrix", "role", "batch", "tokens", "kind", "name")
# Ids, raw coordinates, rounding gaps and long series: they move, but a reader learns nothing from how far.
NOT_FINDINGS = {
    *("source", "checkpoint", "id", "ids", "token_id", "gap", "share_of_bound", "solo_drift", "score_spacing"),
    *("terms", "shown", "last", "running_sum", "density", "others", "nearest", "flips", "operations", "outside_blocks"),
    *("bit_identical", "rows_bit_identical", "centred", "sum_in_dtype", "block_kinds", "first", "target_probability"),
    *("snippets", "map", "ahead", "tied_with", "angles", "near_limit", "rival_place"),
}
# These steps' results are set side by side in sections of their own, or say only how the weights are stored.
ELSEWHERE = ("split", "cases", "lens", "attention", "storage", "whole_word")
# Worked out from numbers that are listed already.
RESTATED = re.compile(r"(pairs|nicknames)\..*(place|margin|clearly_holding)|context\.\w*separation\..*")
KEPT = 100


def moved_numbers(a: Numbers, b: Numbers) -> Numbers:
    first, second = (dict(_findings({key: one[key] for key in one if key not in ELSEWHERE}, "")) for one in (a, b))
    shared = [name for name in first if name in second and not RESTATED.fullmatch(name)]
    moved: list[Numbers] = [
        {"number": name, "a": first[name], "b": second[name], "relative": _relative(first[name], second[name])}
        for name in shared
        if first[name] != second[name]
    ]
    moved.sort(key=lambda row: -row["relative"])
    return {"numbers_compared": len(shared), "numbers_moved": len(moved), "moved": moved[:KEPT]}


def _relative(a: float, b: float) -> float:
    return abs(b - a) / max(abs(a), abs(b))


def _findings(value: Any, path: str) -> Iterator[tuple[str, float]]:
    if isinstance(value, dict):
        for key, item in value.items():
            unnamed_series = isinstance(item, list) and not any(isinstance(one, dict | list) for one in item)
            if key not in NOT_FINDINGS and not unnamed_series and not (key == "blocks" and isinstance(item, list)):
                yield from _findings(item, f"{path}.{key}".removeprefix("."))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            if isinstance(item, list):  # a symmetric table: each pair once
                yield from _findings(item[:index], f"{path}[{index}]")
            else:
                yield from _findings(item, path + (_selector(item) or f"[{index}]"))
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield path, value


def _selector(item: Any) -> str:
    keys = [key for key in NAMING_KEYS if isinstance(item, dict) and key in item][:2]
    return "".join(f"[{key}={json.dumps(item[key], ensure_ascii=False)}]" for key in keys)
