"""Every weight matrix in one forward pass, checked against its own product in float64."""

from collections import Counter
from typing import Any

from innerproduct.linalg import DIFFERENT, IDENTICAL, NOT_FINITE, Agreement, check_product, worst
from innerproduct.model import Model, Product
from innerproduct.step import Result

from ._inventory import matrices_by_block_kind, unreached_experts

KEY_NUMBERS = [
    "matrices",
    "matching",
    "not_finite",
    "with_bias",
    "stored_in_out",
    "outside_layers",
    "head.inputs",
    "head.outputs",
]
MARGINS = {"bit_identical": "rounding", "gap": "rounding", "share_of_bound": "rounding"}


def measure(model: Model, prompt: str, target: str, *, rival: str | None = None) -> Result:
    ids = model.tokens.example(prompt, target, rival).prompt
    anatomy = model.anatomy(ids)
    operations, checks, bare = {}, dict[str, list[Agreement]](), set()

    def check(product: Product) -> None:
        name = anatomy.name_of(product.operation, product.piece)
        operations[name] = product.operation
        bare.update([] if product.whole_layer else [name])
        checks.setdefault(name, []).append(check_product(product.y, product.x, product.weight, product.bias))

    model.watch([ids], check)

    table = [
        {"matrix": name, "inputs": seen.inputs, "outputs": seen.outputs, "bias": seen.bias is not None}
        | worst(checks[name]).numbers()
        for name, seen in operations.items()
    ]
    verdicts = Counter(row["verdict"] for row in table)
    overall = worst(agreement for agreements in checks.values() for agreement in agreements)
    numbers: dict[str, Any] = {
        "matrices": len(table),
        "matching": sum(bool(row["equal"]) for row in table),
        "bit_identical": verdicts[IDENTICAL],
        "not_finite": verdicts[NOT_FINITE],
        "different": [row["matrix"] for row in table if row["verdict"] == DIFFERENT],
        "with_bias": sum(bool(row["bias"]) for row in table),
        "stored_in_out": sum(seen.stored_in_out for seen in operations.values()),
        "outside_layers": len(bare),
        "gap": overall.gap,
        "share_of_bound": overall.share_of_bound,
        "unchecked": unreached_experts(anatomy),
        "unknown_operations": anatomy.unknown_operations,
        "block_kinds": matrices_by_block_kind(anatomy),
        "head": {"inputs": anatomy.head.inputs, "outputs": anatomy.head.outputs},
    }
    counts = ("different", "not_finite", "stored_in_out", "outside_layers", "unchecked", "unknown_operations")
    numbers["findings"] = {"counted": True} | {name: bool(numbers[name]) for name in counts}
    return Result(numbers, {"matrices": table})
