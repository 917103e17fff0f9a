"""Patch every part of a model in turn, and say how much of the lead each one restores."""

from typing import Any

from innerproduct.model import Example, Model, Patch
from innerproduct.step import DoesNotApply
from innerproduct.text import dtype_name

# Leads are told apart when they differ by this many times their rounding, and by this much at least.
CLEAR, LEAST_GAP = 10, 1e-3
PARTS = {"mixer": "mixer_out", "feed_forward": "mlp_out"}


def restored(model: Model, examples: list[Example]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Numbers and tables. Each value is (patched lead - twin's lead) / (lead - twin's lead)."""
    model.split(examples[0])  # says why, if the model's blocks do not add to one stream
    sites, lengths = model.sites, {len(example.prompt) for example in examples}
    positions = range(max(lengths) if len(lengths) == 1 else 0)
    plan = {
        block: {
            **{part: [Patch((name, block))] * ((name, block) in sites) for part, name in PARTS.items()},
            "heads": [Patch(("z", block), head=head) for head in range(sites.heads(block))],
            "stream": [Patch(("resid_pre", block), position=position) for position in positions],
        }
        for block in sites.blocks("resid_pre")
    }
    found = model.patch(examples, [patch for parts in plan.values() for some in parts.values() for patch in some])
    gap = found.lead - found.twin_lead
    leads = f"the lead is {found.lead:.4f} after the prompt and {found.twin_lead:.4f} after its twin"
    if abs(gap) <= max(LEAST_GAP, CLEAR * found.rounding * (model.dtype.itemsize > 2)):
        raise DoesNotApply(f"{leads}. They are so nearly equal that a part of their difference would mean nothing")
    if abs(gap) <= CLEAR * found.rounding:
        raise DoesNotApply(
            f"{leads}. In {dtype_name(model.dtype)}, rounding can move this model's leads by {found.rounding:.2g}, so "
            "they are too nearly equal for a part of their difference to be measured. float32 is far finer"
        )

    def ratio(lead: float) -> float:
        return (lead - found.twin_lead) / gap

    blocks: list[dict[str, Any]] = []
    for block, parts in plan.items():
        values = {part: [ratio(found.leads[patch]) for patch in patches] for part, patches in parts.items()}
        single = {part: values[part][0] if values[part] else None for part in PARTS}
        blocks.append({"block": block, **single, "heads": values["heads"]})
        blocks[-1] |= {"stream": values["stream"]} if positions else {}
    heads = [
        {"block": row["block"], "head": head, "restored": value}
        for row in blocks
        for head, value in enumerate(row["heads"])
    ]
    rounding, whole, own = found.rounding / abs(gap), ratio(found.whole_stream), ratio(found.from_twin)
    numbers = {
        "lead": found.lead,
        "twin_lead": found.twin_lead,
        "blocks": blocks,
        "largest": sorted(heads, key=lambda head: -abs(head["restored"]))[:5],
        "whole_stream": whole,
        "from_twin": own,
        "rounding": rounding,
        "verdict": "within rounding" if max(abs(whole - 1), abs(own)) <= rounding else "different",
    }
    stream = [
        {"block": row["block"], "position": position, "restored": value}
        for row in blocks
        for position, value in enumerate(row.get("stream", []))
    ]
    parts_table = [{key: row[key] for key in ("block", *PARTS)} for row in blocks]
    return numbers, {"parts": parts_table, "heads": heads, "stream": stream}
