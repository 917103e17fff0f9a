"""The target's score, rebuilt as one dot product."""

from typing import Any

from innerproduct.model import Model
from innerproduct.step import Result

KEY_NUMBERS = ["count", "dot_product", "score"]
MARGINS = {"findings.identical": "rounding", "findings.within_rounding": "rounding"}


def measure(model: Model, prompt: str, target: str, *, rival: str | None = None) -> Result:
    example = model.tokens.example(prompt, target, rival)
    word, out = example.target, model.read_out(example.prompt)
    only = slice(word.id, word.id + 1)
    h, row = out.h, out.table[word.id]  # each [width]

    products = h.cpu().double() * row.cpu().double()
    running = products.cumsum(0)
    in_dtype = (h * row).sum()  # as the model's own dtype rounds it

    terms = [
        {"h": x, "weight": w, "product": product, "total": total}
        for x, w, product, total in zip(h.tolist(), row.tolist(), products.tolist(), running.tolist(), strict=True)
    ]
    after = [{"step": name, "by": by, "result": result[0]} for name, by, result in out.finish(running[-1:], only)]
    numbers: dict[str, Any] = {
        "token": word.piece,
        "terms": terms[:3],
        "count": len(terms),
        "dot_product": running[-1],
        "sum_in_dtype": in_dtype,
        "after": after,
        "score": out.scores[word.id],
        **out.check(in_dtype[None], only).numbers(),
        "running_sum": running,
    }
    numbers["findings"] = {
        "identical": numbers["verdict"] == "bit-identical",
        "within_rounding": numbers["verdict"] == "within rounding",
        "different": numbers["verdict"] == "different",
        "not_finite": numbers["verdict"] == "not finite",
    }
    return Result(numbers, {"terms": terms})
