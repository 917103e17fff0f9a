"""Each square matrix read the wrong way round, one at a time: no error, and another answer."""

import math
from typing import Any

from innerproduct.linalg import best_first
from innerproduct.model import Model
from innerproduct.step import DoesNotApply, Result

from ._flips import flip_each
from ._inventory import unreached_squares

KEY_NUMBERS = ["square", "kept_top", "changed_top", "target_fell", "not_finite", "unreached", "parts[*].count"]
MARGINS = {"flips[*].log_ratio": 0.0001, "first.log_ratio": 0.0001}


def measure(model: Model, prompt: str, target: str, *, rival: str | None = None) -> Result:
    example = model.tokens.example(prompt, target, rival)
    ids, wanted = example.prompt, example.target.id
    anatomy, stored = model.anatomy(ids), model.read_out(ids).scores
    squares, before = anatomy.square_matrices(), model.tokens.top(stored)
    if not squares:
        raise DoesNotApply("this model has no square matrix, so any transposed one would fail a shape check")
    if not before:
        raise DoesNotApply("this model's scores are not finite even before a flip")

    first = next((square for square in squares if anatomy.block_of(square.operation.module) is not None), squares[0])
    [(_, after, _)] = flip_each(model, ids, [first])
    outcomes: dict[str, dict[str, Any]] = {}
    for square, scores, unflipped in [
        (first, after, stored),
        *flip_each(model, ids, [s for s in squares if s != first]),
    ]:
        top = best_first(scores, 1)[0]
        change = float(scores.cpu().double().log_softmax(0)[wanted] - unflipped.cpu().double().log_softmax(0)[wanted])
        outcomes[square.name] = {
            "matrix": square.name,
            "block": anatomy.block_of(square.operation.module),
            "part": anatomy.local_name(square.name).partition("[")[0],
            "top": model.tokens.text(top),
            "kept_top": top == before[0]["id"] and not math.isnan(change),
            "target_probability": float(scores.float().softmax(0)[wanted]),
            "log_ratio": change,
            "target_fell": change < 0,
        }

    flips = [outcomes[square.name] for square in squares]
    kept, parts = sum(bool(flip["kept_top"]) for flip in flips), [flip["part"] for flip in flips]
    numbers: dict[str, Any] = {
        "square": len(flips),
        "kept_top": kept,
        "changed_top": len(flips) - kept,
        "target_fell": sum(bool(flip["target_fell"]) for flip in flips),
        "not_finite": sum(math.isnan(flip["log_ratio"]) for flip in flips),
        "unreached": unreached_squares(anatomy),
        "target_probability": stored.float().softmax(0)[wanted],
        "parts": [{"part": part, "count": parts.count(part)} for part in dict.fromkeys(parts)],
        "first": {**outcomes[first.name], "before": before, "after": model.tokens.top(after)},
        "flips": flips,
    }
    numbers["target_held"] = sum(flip["log_ratio"] >= 0 for flip in flips)
    numbers["findings"] = {
        "counted": True,
        "all_change_top": kept == 0,
        "some_keep_top": kept > 0,
        "all_hurt": numbers["target_fell"] == len(flips),
        "some_do_not_hurt": numbers["target_held"] > 0,
        "not_finite": numbers["not_finite"] > 0,
        "unreached": numbers["unreached"] > 0,
    }
    return Result(numbers, {"flips": flips})
