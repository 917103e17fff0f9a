"""The token ids that the model receives for each text."""

from typing import Any

from innerproduct.model import Model
from innerproduct.step import Result

KEY_NUMBERS = ["count", "rows", "spare_rows"]


def measure(model: Model, prompt: str, target: str, *, rival: str | None = None) -> Result:
    example = model.tokens.example(prompt, target, rival)
    ids, word, bos = example.prompt, example.target, model.tokens.bos
    pieces = model.tokens.pieces(ids)
    numbers: dict[str, Any] = {
        "ids": ids,
        "pieces": pieces,
        "count": len(ids),
        "begins_with_bos": ids[0] == bos,
        "doubled_bos": ids[:2] == [bos, bos],
        "moved": example.moved,
        "inside_word": pieces[-1][-1:].isalpha() and word.piece[:1].isalpha() and word.piece[:1].isascii(),
        "target_pieces": word.pieces,
        "target_scored": word.piece,
        "target_after_space": word.after_space,
        "target_unknown": word.unknown,
        "rows": len(model.table),
        "spare_rows": (~model.tokens.in_use).sum(),
    }
    numbers["findings"] = {
        "doubled_bos": numbers["doubled_bos"],
        "bos": numbers["begins_with_bos"] and not numbers["doubled_bos"],
        "spare_rows": numbers["spare_rows"] > 0,
    }
    numbers["target"] = {
        "findings": {
            "moved": bool(example.moved),
            "inside_word": numbers["inside_word"],
            "in_pieces": len(word.pieces) > 1,
            "after_space": word.after_space,
            "unknown": word.unknown,
        }
    }
    return Result(numbers, {"prompt": [{"id": token, "token": text} for token, text in zip(ids, pieces, strict=True)]})
