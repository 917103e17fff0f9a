"""The token ids that the model receives for each text."""

from typing import Any

from innerproduct.probe.model import Model
from innerproduct.step import Result


def measure(model: Model, prompt: str, target: str) -> Result:
    ids = model.tokens.encode(prompt, "prompt")
    word = model.tokens.word(target, "target")
    bos = model.tokenizer.bos_token_id
    pieces = model.tokens.pieces(ids)
    numbers: dict[str, Any] = {
        "ids": ids,
        "pieces": pieces,
        "count": len(ids),
        "begins_with_bos": ids[0] == bos,
        "doubled_bos": ids[:2] == [bos, bos],
        "target_pieces": word.pieces,
        "target_scored": word.pieces[word.first],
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
    return Result(numbers, {"prompt": [{"id": token, "token": text} for token, text in zip(ids, pieces, strict=True)]})
