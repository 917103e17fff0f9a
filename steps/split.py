"""The target's lead as a sum of dot products: one for the embedding, each part of each block, and each head."""

from typing import Any

from innerproduct.model import Model, Word
from innerproduct.step import Result

from ._sums import about_sum

SIDE_BY_SIDE = {
    "sums": ["lead", "embedding", "mixers", "feed_forwards", "constant"],
    "parts": ["blocks[block].mixer", "blocks[block].feed_forward"],
    "heads": ["blocks[block].heads[*]"],
}
SUBJECT = ["token", "rival"]


def measure(model: Model, prompt: str, target: str, rival: str | None = None) -> Result:
    example = model.tokens.example(prompt, target, rival)
    shares, anatomy, word = model.split(example), model.anatomy(example.prompt), example.target
    numbers: dict[str, Any] = {
        "token": word.piece,
        **(about_rival(example.rival) if example.rival else {}),
        **shares.numbers(),
        "mixers": sum(shares.mixer.values()),
        "feed_forwards": sum(shares.feed_forward.values()),
        "rest": shares.embedding + shares.constant,
        "largest_parts": shares.largest_parts(),
        "largest": shares.largest_heads(),
        "unsplit_blocks": [block for block in anatomy.attending_blocks if not shares.heads[block]],
        "diagram": model.diagram(example.prompt),
    }
    against = sorted((block for block in numbers["blocks"] if block["total"] < 0), key=lambda block: block["total"])
    numbers["against"] = [{"block": block["block"], "total": block["total"]} for block in against]
    numbers |= about_sum(shares.numbers())
    numbers["findings"] |= {
        "rival_in_pieces": len(numbers.get("rival_pieces", [])) > 1,
        "rival_is_space": numbers.get("rival_after_space", False),
        "rival_unknown": numbers.get("rival_unknown", False),
        "unevenly_spaced": example.unevenly_spaced,
        "negative": shares.lead < 0,
        "largest_parts": True,
        "some_against": bool(against),
        "none_against": all(block["total"] >= 0 for block in numbers["blocks"]),
        "unsplit": bool(numbers["unsplit_blocks"]),
    }
    numbers["by_head"] = about_heads(numbers)
    return Result(numbers, {"blocks": shares.table()})


def about_rival(word: Word) -> dict[str, Any]:
    flags = {"rival_after_space": word.after_space, "rival_unknown": word.unknown}
    return {"rival": word.piece, "rival_pieces": word.pieces, **flags}


def about_heads(split: dict[str, Any]) -> dict[str, Any]:
    sizes, largest = [abs(share) for block in split["blocks"] for share in block["heads"]], split["largest"]
    concentrated = len(sizes) > len(largest) and sum(sizes) > 0
    return {
        "count": len(sizes),
        "in_largest": sum(abs(head["share"]) for head in largest) / sum(sizes) if concentrated else None,
        "findings": {
            "adds": bool(largest) and largest[0]["share"] >= 0,
            "takes_away": bool(largest) and largest[0]["share"] < 0,
            "in_largest": concentrated,
        },
    }
