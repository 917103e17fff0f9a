"""Softmax on the model's own scores, at several temperatures."""

import numpy as np
import torch

from innerproduct.linalg import best_first
from innerproduct.model import Model
from innerproduct.step import DoesNotApply, Result

from ._loops import TEMPERATURES, softmax

SHOWN, GROUPS = 5, 100
ALLOWED = 1e-4  # PyTorch adds up the whole vocabulary in float32
MARGINS = {"gap": "rounding"}


def measure(model: Model, prompt: str, target: str, *, rival: str | None = None) -> Result:
    scores = model.read_out(model.tokens.example(prompt, target, rival).prompt).scores.cpu().float()
    own = scores.softmax(0)
    if own.isnan().any():
        raise DoesNotApply("some scores are not finite")

    ours = {temperature: softmax(scores.tolist(), temperature) for temperature in TEMPERATURES}
    gap = float((torch.tensor(ours[1], dtype=torch.float64) - own).abs().max())
    ids = best_first(scores, SHOWN)
    top = [
        {"token": text, "score": scores[i], "chances": [chances[i] for chances in ours.values()], "own": own[i]}
        for i, text in zip(ids, model.tokens.pieces(ids), strict=True)
    ]
    numbers = {
        "temperatures": TEMPERATURES,
        "top": top,
        "others": [max(1 - sum(chances[i] for i in ids), 0) for chances in ours.values()],
        "count": len(scores),
        "gap": gap,
        "rest": in_groups(scores.sort(descending=True).values[len(ids) :]),
        "findings": {"matches": gap <= ALLOWED, "different": gap > ALLOWED},
    }
    return Result(numbers, {"top": top})


def in_groups(scores: torch.Tensor) -> list[tuple[torch.Tensor, int]]:
    """For the moving figure: the mean and number of runs of sorted scores. The best count most, so they stand alone."""
    ends = np.unique(np.geomspace(1, max(len(scores), 1), GROUPS).round().astype(int)).tolist()
    runs = (run[run.isfinite()] for run in scores.tensor_split(ends))
    return [(run.mean(), len(run)) for run in runs if len(run)]
