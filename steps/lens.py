"""The stream after each block, read by the last norm and the output layer as if the model ended there."""

from typing import Any

from innerproduct.model import Model
from innerproduct.step import Result

MARGINS = {"ends_tied_with": "rounding", "findings.ties": "rounding", "best.rank": "rank", "blocks[*].rank": "rank"}

NEAR_THE_TOP = 10


def measure(model: Model, prompt: str, target: str, *, rival: str | None = None) -> Result:
    example = model.tokens.example(prompt, target, rival)
    word, scores = example.target, model.lens(example.prompt)  # [blocks, vocabulary]

    own, probabilities, tops = scores[:, word.id, None], scores.softmax(1), scores.argmax(1).tolist()
    ranks = (1 + (scores > own).sum(1) + (scores[:, : word.id] == own).sum(1)).tolist()  # equal scores go by id
    blocks = [
        {"block": block, "rank": rank, "probability": row[word.id], "top": text, "top_probability": row[top]}
        for block, rank, row, top, text in zip(
            model.anatomy(example.prompt).blocks, ranks, probabilities, tops, model.tokens.pieces(tops), strict=True
        )
    ]
    tied = (scores[-1] == own[-1]).sum() - 1
    numbers = {"token": word.piece, "scores": scores.shape[1], "blocks": blocks, "ends_tied_with": tied}
    return Result(numbers | course(blocks, int(tied)), {"blocks": blocks})


def course(blocks: list[dict[str, Any]], tied: int) -> dict[str, Any]:
    """Where the target first comes near the top, and where it first has its best rank."""
    enters = next((block for block in blocks if block["rank"] <= NEAR_THE_TOP), None)
    best, last = min(blocks, key=lambda block: block["rank"]), blocks[-1]
    findings = {
        "enters": enters is not None,
        "never_enters": enters is None,
        "best_earlier": best["rank"] < last["rank"],
        "settles_earlier": best["rank"] == last["rank"] and best is not last,
        "best_at_end": best is last,
        "ties": tied > 0,
    }
    return {"near_the_top": NEAR_THE_TOP, "enters": enters, "best": best, "findings": findings}
