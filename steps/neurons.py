"""The feed-forward neurons with the largest shares of the lead, at the last position."""

from innerproduct.linalg import best_first
from innerproduct.model import Model
from innerproduct.step import DoesNotApply, Result

LARGEST = 5


def measure(model: Model, prompt: str, target: str, rival: str | None = None) -> Result:
    example = model.tokens.example(prompt, target, rival)
    parts, anatomy = [*model.neuron_shares(example)][::-1], model.anatomy(example.prompt)
    having = [block for block in anatomy.blocks if anatomy.feed_forward_modules(block)]
    if not parts:
        unread = "its feed-forward parts take a form that is not read"
        raise DoesNotApply(unread if having else "this model has no feed-forward part")

    candidates = [
        {"block": part.block, "neuron": at, "activation": float(part.activations[at]), "share": float(part.shares[at])}
        | ({"expert": part.expert} if part.expert else {})
        for part in parts
        for at in best_first(part.shares.abs(), LARGEST)
    ]
    largest = sorted(candidates, key=lambda neuron: -abs(neuron["share"]))[:LARGEST]  # type: ignore[arg-type]
    totals = [{"block": part.block, "expert": part.expert, "share": part.shares.sum()} for part in parts]
    unsplit = [block for block in having if block not in {part.block for part in parts}]
    numbers = {
        "largest": largest,
        "count": sum(len(part.shares) for part in parts),
        "total": sum(part.shares.sum() for part in parts),
        "unsplit_blocks": unsplit,
        "findings": {"largest": True, "unsplit": bool(unsplit)},
    }
    return Result(numbers, {"largest": largest, "blocks": totals})
