"""The loss on each token of a text: how surprised the model is by it, in nats."""

from innerproduct.model import Model
from innerproduct.step import DoesNotApply, Result

from ._examples import text_ids


def measure(model: Model, text: str) -> Result:
    ids, cut = text_ids(model, text)
    [losses] = model.losses(ids).cpu().double()  # one for each token after the first
    if not losses.isfinite().all():
        raise DoesNotApply("some scores are not finite")
    pieces = model.tokens.pieces(ids)
    rows = [{"position": at, "token": pieces[at], "loss": loss} for at, loss in enumerate(losses.tolist(), start=1)]
    numbers = {
        "tokens": len(losses),
        "loss": losses.mean(),
        "losses": losses,
        "pieces": pieces,
        "text_cut": cut,
        "highest": rows[int(losses.argmax())],
        "lowest": rows[int(losses.argmin())],
        "findings": {"mean": True, "ends": len(rows) > 1, "text_cut": cut},
    }
    return Result(numbers, {"tokens": rows})
