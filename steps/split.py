"""The target's lead as a sum of dot products: one for the embedding, each part of each block, and each head."""

from innerproduct.probe.model import Model
from innerproduct.probe.residual.following import follow_prompt
from innerproduct.probe.residual.shares import split_prompt
from innerproduct.step import Result

STANDARD = ["split", "rival"]  # these names have the workflow's meaning here, and in a copy of this file


def measure(model: Model, prompt: str, target: str, rival: str | None = None) -> Result:
    ids = model.tokens.encode(prompt, "prompt")
    shares = split_prompt(model, ids, target, rival)

    def scored(text: str, setting: str) -> str:
        word = model.tokens.word(text, setting)
        return word.pieces[word.first]

    numbers = {
        "token": scored(target, "target"),
        **({"rival": scored(rival, "rival")} if rival else {}),
        **shares.numbers(),
        "mixers": sum(shares.mixer.values()),
        "feed_forwards": sum(shares.feed_forward.values()),
        "largest_parts": shares.largest_parts(),
        "largest": shares.largest_heads(),
        "diagram": follow_prompt(model, ids).diagram,
    }
    return Result(numbers, {"blocks": shares.table()})
