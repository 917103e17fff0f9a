"""How the weights are stored, and what rounding one row to fewer bits does to its dot product."""

from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from innerproduct.model import Model, Product
from innerproduct.step import DoesNotApply, Result

BLOCK = 32
ROWS = 1024  # enough to say what is usual


def round_block(weights: Tensor, bits: int) -> tuple[Tensor, Tensor]:
    """Each weight becomes its code times the scale."""
    largest_code = 2 ** (bits - 1) - 1  # 127 for 8 bits, 7 for 4
    scale = weights.abs().amax(-1, keepdim=True) / largest_code
    codes = (weights / scale.where(scale != 0, 1)).round()
    return codes, scale


def round_rows(rows: Tensor, bits: int, block: int) -> Tensor:
    rounded = (round_block(weights, bits) for weights in rows.split(block, -1))
    return torch.cat([codes * scale for codes, scale in rounded], -1)


def measure(model: Model, prompt: str, target: str, *, rival: str | None = None) -> Result:
    ids = model.tokens.example(prompt, target, rival).prompt
    seen = _one_product(model, ids)
    x, rows = seen.x.flatten(0, -2)[-1].cpu().double(), seen.weight[:ROWS].cpu().double()  # [in], [ROWS, in]
    row, exact = rows[0], rows @ x

    roundings, columns = [], {"x": x, "weight": row}
    for bits, block in dict.fromkeys([(8, min(BLOCK, len(x))), (4, min(BLOCK, len(x))), (4, len(x))]):
        rounded = round_rows(rows, bits, block)
        products = rounded @ x
        columns[f"{bits}_bits_by_{block}"] = rounded[0]
        roundings.append(
            {
                "bits": bits,
                "block": block,
                "dot_product": products[0],
                "change": products[0] - exact[0],
                "weights_moved": _moved(rounded, rows),
                "products_moved": _moved(products, exact),
            }
        )

    summary = model.storage()
    shares = [
        asdict(part) | {"bits_per_weight": part.bits_per_weight, "share": part.values / summary.values}
        for part in summary.shares
    ]
    first_blocks = [(weights, *round_block(weights, 4)) for weights in row.split(BLOCK)[:2]]
    numbers = {
        "format": summary.format,
        "bits_per_weight": summary.bits_per_weight,
        "bytes": summary.size,
        "values": summary.values,
        "quantised": summary.quantised,
        "adapter_bytes": summary.adapter_size,
        "formats": shares,
        "not_simulated": model.not_simulated,
        "matrix": model.anatomy(ids).name_of(seen.operation, seen.piece),
        "stored_in_out": seen.operation.stored_in_out,
        "length": len(row),
        "rows": len(rows),
        "dot_product": exact[0],
        "roundings": roundings,
        "first_blocks": [{"weights": some, "codes": codes, "scale": scale[0]} for some, codes, scale in first_blocks],
        "stored": _stored_row(model, seen),
        "findings": {
            "quantised": summary.quantised,
            "not_simulated": bool(model.not_simulated),
            "adapter_on_quantised": summary.quantised and summary.adapter_size > 0,
        },
    }
    table = [dict(zip(columns, values, strict=True)) for values in torch.stack([*columns.values()], 1).tolist()]
    return Result(numbers, {"formats": shares, "row": table})


def _one_product(model: Model, ids: list[int]) -> Product:
    """The matrix that `rows` looks at, or in a model without one, the first."""
    try:
        return model.up_projection(ids)
    except DoesNotApply:
        return model.product([ids], model.anatomy(ids).weights[0].name)


def _moved(after: Tensor, before: Tensor) -> Tensor | float:
    return 0.0 if torch.equal(after, before) else (after - before).norm() / before.norm()


def _stored_row(model: Model, seen: Product) -> dict[str, Any] | None:
    """The checkpoint's own blocks for that row, where its matrix is quantised."""
    name = seen.operation.name
    stored = model.weights.tensors.get(name)
    if stored is None or stored.bits is None:
        return None
    blocks = model.weights.blocks(name, (seen.piece or 0) * seen.operation.outputs)
    findings = {"scales_unread": blocks is None}
    if blocks:
        several, ragged = len(blocks.scales) > 1, seen.operation.inputs % blocks.length > 0
        findings |= {"one_scale": not several, "scales": several and not ragged, "ragged_scales": several and ragged}
        findings |= {"shared_by_rows": blocks.rows > 1, "scattered": bool(blocks.members)}
    return {"format": stored.format, "bits": stored.bits, "blocks": blocks and asdict(blocks), "findings": findings}
