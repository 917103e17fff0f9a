"""Multiply-adds for one token, and parameters by role. Counted by running the model on shapes alone."""

from collections import Counter
from typing import Any

from innerproduct.model import Architecture, Model
from innerproduct.step import Result

from ._inventory import count_matrices, left_out, matrices_by_block_kind

KEY_NUMBERS = [
    "matrices",
    "multiply_adds",
    "flops",
    "head_multiply_adds",
    "head_share",
    "parameters",
    "active_parameters",
    "outside_matrices",
    "beyond_text",
    "width",
    "vocabulary",
    "blocks",
    "roles[role].parameters",
]


def measure(architecture: Architecture, model: Model | None = None) -> Result:
    anatomy = architecture.anatomy
    architecture.check_cost_is_per_token()
    multiply_adds = sum(operation.token_multiply_adds for operation in anatomy.weights) // architecture.traced_tokens
    head = anatomy.head.multiply_adds // architecture.traced_tokens

    everything = architecture.parameters(model.module if model else None)
    parameters = [parameter for parameter in everything if parameter.role != "beyond the text part"]
    roles = Counter[str]()
    for parameter in parameters:
        roles[parameter.role] += parameter.size

    numbers: dict[str, Any] = {
        "matrices": count_matrices(anatomy),
        "multiply_adds": multiply_adds,
        "flops": 2 * multiply_adds,
        "head_multiply_adds": head,
        "head_share": head / multiply_adds,
        "parameters": roles.total(),
        "active_parameters": sum(parameter.active for parameter in parameters),
        "outside_matrices": sum(parameter.size for parameter in parameters if not parameter.multiplied),
        "beyond_text": sum(parameter.size for parameter in everything) - roles.total(),
        "tied": "output layer" not in roles,
        "width": anatomy.head.inputs,
        "vocabulary": anatomy.head.outputs,
        "blocks": len(anatomy.blocks),
        "roles": [{"role": role, "parameters": count} for role, count in roles.most_common()],
        "block_kinds": matrices_by_block_kind(anatomy, architecture.traced_tokens),
        "left_out": left_out(anatomy),
        "unknown_operations": anatomy.unknown_operations,
    }
    in_blocks = sum(kind["multiply_adds_in_all"] for kind in numbers["block_kinds"])
    numbers["other_multiply_adds"] = multiply_adds - head - in_blocks
    numbers["multiply_adds_per_parameter"] = multiply_adds / roles.total()
    numbers["active_share"] = numbers["active_parameters"] / roles.total()
    numbers["findings"] = {
        "counted": True,
        "tied": numbers["tied"],
        "own_table": not numbers["tied"],
        "routed": numbers["active_parameters"] < roles.total(),
        "reused": multiply_adds > numbers["active_parameters"],
        "beyond_text": numbers["beyond_text"] > 0,
        "left_out": bool(numbers["left_out"]),
    }
    return Result(numbers, {"roles": numbers["roles"], "parameters": [vars(parameter) for parameter in everything]})
