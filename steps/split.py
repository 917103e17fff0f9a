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
    numbers: dict[str, Any] = {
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
    against = sorted((block for block in numbers["blocks"] if block["total"] < 0), key=lambda block: block["total"])
    numbers["against"] = [{"block": block["block"], "total": block["total"]} for block in against]
    numbers |= about_sum(numbers)
    numbers["findings"] |= {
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
    return {"rival": word.pieces[word.first], "rival_pieces": word.pieces, **flags}


def about_sum(split: dict[str, Any]) -> dict[str, Any]:
    """In what sense the shares add up, for one prompt's split or for the mean of several."""
    caveats = split["caveats"]
    outcomes = {  # the first that holds
        "no": split["verdict"] == "different",
        "cannot tell": split["precision"] == "too coarse",
        "before the cap": "soft cap" in caveats,
        "with every norm held": "norm after sum" in caveats,
        "yes": split["adds_up"],
    }
    outcome = next(name for name, holds in outcomes.items() if holds)
    findings = {f"sum_{name}": name == outcome for name in outcomes}
    findings |= {name: name in caveats for name in ("soft cap", "norm after sum", "scale on stream", "norm on branch")}
    findings["rough"] = split["precision"] == "rough"
    return {
        "sum_holds": outcome,
        "to_add_up_to": split.get("before_cap", split["lead"]),
        "findings": {name.replace(" ", "_"): holds for name, holds in findings.items()},
    }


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
