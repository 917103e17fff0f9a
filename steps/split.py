"""The target's lead as a sum of dot products: one for the embedding, each part of each block, and each head."""

from typing import Any

from innerproduct.probe.model import Model
from innerproduct.probe.residual.following import attending_blocks, follow_prompt
from innerproduct.probe.residual.shares import split_prompt
from innerproduct.probe.tokens import Word
from innerproduct.step import Result

STANDARD = ["split", "rival"]  # these names have the workflow's meaning here, and in a copy of this file


def measure(model: Model, prompt: str, target: str, rival: str | None = None) -> Result:
    ids = model.tokens.encode(prompt, "prompt")
    shares, seen = split_prompt(model, ids, target, rival), follow_prompt(model, ids)
    word = model.tokens.word(target, "target")
    numbers = {
        "token": word.pieces[word.first],
        **(about_rival(model.tokens.word(rival, "rival")) if rival else {}),
        **shares.numbers(),
        "mixers": sum(shares.mixer.values()),
        "feed_forwards": sum(shares.feed_forward.values()),
        "largest_parts": shares.largest_parts(),
        "largest": shares.largest_heads(),
        "unsplit_blocks": [block for block in attending_blocks(seen.anatomy) if not shares.heads[block]],
        "diagram": seen.diagram,
    }
    return Result(numbers, {"blocks": shares.table()})


def about_rival(word: Word) -> dict[str, Any]:
    flags = {"rival_after_space": word.after_space, "rival_unknown": word.unknown}
    return {"rival": word.pieces[word.first], "rival_pieces": word.pieces, **flags}
