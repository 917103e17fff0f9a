"""A token is a row of numbers in the embedding table."""

from typing import Any

from innerproduct.model import Model
from innerproduct.step import Result

from ._lookup import describe_lookup

KEY_NUMBERS = ["length", "rows"]


def measure(model: Model, prompt: str, target: str, *, rival: str | None = None) -> Result:
    word = model.tokens.example(prompt, target, rival).target
    row = model.table[word.id]  # [width]
    numbers: dict[str, Any] = {
        "token_id": word.id,
        "token": word.piece,
        "pieces": word.pieces,
        "length": len(row),
        "first": row[:5],
        "last": row[-1],
        "rows": len(model.table),
        "lookup": describe_lookup(model, word.id),
    }
    changes = numbers["lookup"]["changes"]
    known = ("scaled", "projected", "normalised", "position added", "transformed")
    numbers["findings"] = {"as_stored": changes == []} | {
        change.replace(" ", "_"): change in (changes or []) for change in known
    }
    return Result(numbers, {"row": [{"place": place, "value": value} for place, value in enumerate(row.tolist())]})
