"""The first feed-forward part at the last position: each neuron's question, its bend and gate, and their answers."""

from collections.abc import Callable
from itertools import permutations

import torch
from torch import Tensor
from torch.nn import functional

from innerproduct.linalg import DIFFERENT, best_first, check_product, judge, worst
from innerproduct.model import Model, Operation, Product
from innerproduct.step import DoesNotApply, Result

SHOWN = 3
BENDS: list[tuple[str, Callable[[Tensor], Tensor]]] = [
    ("ReLU", functional.relu),
    ("squared ReLU", lambda z: functional.relu(z) ** 2),
    ("SiLU", functional.silu),
    ("GELU", functional.gelu),
    ("GELU", lambda z: functional.gelu(z, approximate="tanh")),
]
MARGINS = {"holding_half": 1}


def measure(model: Model, prompt: str, target: str, *, rival: str | None = None) -> Result:
    ids = model.tokens.example(prompt, target, rival).prompt
    anatomy, products = model.anatomy(ids), catch_matrices(model, ids)
    *widening, narrowing = products
    own = last(narrowing.x)  # [neurons]
    if not all(last(product.y).isfinite().all() for product in products):
        raise DoesNotApply("its first feed-forward part meets numbers that are not finite")

    # One dot product for each neuron, or two where there is a gate. The activations tell which is bent, and how.
    sides = torch.cat([last(product.y) for product in widening]).view(-1, len(own))
    gated = len(sides) == 2
    orders = permutations(sides) if gated else [(sides[0], torch.ones_like(own))]
    tried = [(name, z, bend(z), other) for z, other in orders for name, bend in BENDS]
    name, z, bent, other = min(tried, key=lambda way: float((way[2] * way[3] - own).norm()))
    ours, precision = bent * other, torch.finfo(model.dtype)
    bound = 4 * max(precision.eps, 1e-6) * (z.abs() + bent.abs()) * other.abs() + precision.tiny
    bending = judge(own, ours, ours, bound)
    if not bending.equal:
        raise DoesNotApply("what it does between its feed-forward matrices is none of the bends that are worked here")
    check = worst(
        [bending, *(check_product(p.y.flatten(0, -2)[-1], p.x.flatten(0, -2)[-1], p.weight, p.bias) for p in products)]
    )

    columns = {"product": z, "bent": bent, **({"other": other} if gated else {}), "activation": ours, "own": own}
    values = torch.stack([*columns.values()], 1).tolist()
    rows = [{"neuron": neuron, **dict(zip(columns, row, strict=True))} for neuron, row in enumerate(values)]
    running = own.abs().sort(descending=True).values.cumsum(0)
    block = anatomy.feed_forward().block
    in_block = sum(parameter.numel() for parameter in anatomy.blocks[block].parameters())
    numbers = {
        "block": block,
        "neurons": len(own),
        "bend": name,
        "gated": gated,
        "shown": [rows[at] for at in [*best_first(own.abs(), SHOWN), *best_first(-z, 1)]],
        "holding_half": (running < running[-1] / 2).sum() + 1,
        "share_of_block": sum(product.weight.numel() for product in products) / in_block,
        **check.numbers(),
        "findings": {
            "matches": check.equal,
            "different": check.verdict == DIFFERENT,
            "active": running[-1] > 0,
            "share_of_block": True,
            "beside_experts": any(anatomy.block_of(routed) == block for routed in anatomy.routing),
        },
    }
    return Result(numbers, {"neurons": rows})


def last(tensor: Tensor) -> Tensor:
    return tensor.flatten(0, -2)[-1].cpu().double()


def catch_matrices(model: Model, ids: list[int]) -> list[Product]:
    """The one or two that widen, and then the one that narrows."""
    anatomy = model.anatomy(ids)
    part = anatomy.feed_forward()
    if part.router is not None:
        raise DoesNotApply("its feed-forward parts are divided among experts, and their routing is not worked here")
    if part.narrowing is None:
        raise DoesNotApply("its feed-forward part has no matrix that narrows again")

    def likeness(matrix: Operation) -> tuple[object, ...]:
        return matrix.module.rpartition(".")[0], anatomy.part_of(matrix), matrix.inputs, matrix.outputs

    alike = [matrix.name for matrix in anatomy.weights if likeness(matrix) == likeness(part.widening)]
    widening = [name for name in dict.fromkeys(alike) if name != part.narrowing.name]
    if len(widening) * part.widening.outputs > 2 * part.narrowing.inputs:
        raise DoesNotApply("its feed-forward part has more matrices than are worked here")
    return [model.product([ids], name) for name in [*widening, part.narrowing.name]]
