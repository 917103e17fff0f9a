"""Each kind of block, operation by operation, for each batch size B and length T."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from innerproduct.model import Architecture, Cost, Flops
from innerproduct.step import Result

KEY_NUMBERS = [
    "context",
    "overtakes_at",
    "cases[batch][tokens].batch",
    "cases[batch][tokens].tokens",
    "cases[batch][tokens].weight_flops",
    "cases[batch][tokens].attention_flops",
    "cases[batch][tokens].other_flops",
    "cases[batch][tokens].attention_share",
]


def measure(architecture: Architecture, batches: list[int], tokens: list[int]) -> Result:
    costs = architecture.costs
    cases = [costs.case(batch, length) for batch in batches for length in tokens]
    evidence = [*cases, costs.case(1, 4), costs.case(1, 8)]

    numbers: dict[str, Any] = {
        "context": architecture.context,
        "overtakes_at": overtakes_at(evidence, evidence),
        "block_kinds": [
            {"kind": block["kind"], "overtakes_at": overtakes_at(evidence, [case["blocks"][i] for case in evidence])}
            for i, block in enumerate(cases[0]["blocks"])
        ],
        "cases": cases,
    }
    table = [row for case in cases for row in operation_rows(case)]
    totals = [{key: value for key, value in case.items() if not isinstance(value, list)} for case in cases]
    numbers["shown"] = shown(cases)
    numbers["unknown_operations"] = sorted({name for case in cases for name in case["unknown_operations"]})
    attends, crossing, context = bool(cases[0]["attention_flops"]), numbers["overtakes_at"], architecture.context
    case = cases[numbers["shown"]["index"]]
    window_counts = case["windowed_attention_flops"] < case["attention_flops"]
    numbers["findings"] = {
        "share": numbers["shown"]["kind"] is not None,
        "shown_past_context": numbers["shown"]["kind"] is not None and bool(numbers["shown"]["past_context"]),
        "window_counts": window_counts,
        "window_idle": case["window"] is not None and not window_counts,
        "no_attention": not attends,
        "no_crossing": attends and not crossing,
        "overtakes": bool(crossing),
        "within_context": bool(crossing and context and crossing < context),
        "past_context": bool(crossing and context and crossing >= context),
        "other_products": bool(cases[0]["other_flops"]),
        "unknown_operations": bool(numbers["unknown_operations"]),
    }
    return Result(numbers, {"operations": table, "totals": totals})


def operation_rows(case: Cost) -> list[dict[str, Any]]:
    parts = [(block["kind"], block["count"], block["operations"]) for block in case["blocks"]]
    return [
        {"batch": case["batch"], "tokens": case["tokens"], "block": kind, "count": count, **operation}
        for kind, count, operations in [*parts, ("outside blocks", 1, case["outside_blocks"])]
        for operation in operations
    ]


def shown(cases: list[Cost]) -> dict[str, Any]:
    """The case that a still table shows, which is Lesson B's where the config has it, and its first attending block."""
    index = next((at for at, case in enumerate(cases) if (case["batch"], case["tokens"]) == (1, 2048)), len(cases) - 1)
    case = cases[index]
    block = next((block for block in case["blocks"] if block["attention_flops"]), None)
    window = {"window": case["window"], "windowed_of_model": case["windowed_attention_share"]}
    about = {
        "index": index,
        "tokens": case["tokens"],
        "past_context": case["past_context"],
        "kind": block and block["kind"],
    }
    return about | window | {"of_block": block and block["attention_share"], "of_model": case["attention_share"]}


def overtakes_at(cases: list[Cost], parts: Sequence[Flops]) -> float | None:
    """Weights cost w·T and attention a·T², so they meet at T = w / a. None unless every case gives the same T."""
    if not all(part["attention_flops"] for part in parts):
        return None
    meetings = {
        Fraction(part["weight_flops"] * case["tokens"], part["attention_flops"])
        for case, part in zip(cases, parts, strict=True)
    }
    return float(meetings.pop()) if len(meetings) == 1 else None
