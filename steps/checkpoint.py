"""Which weights were loaded, whether any is not a usable number, and what else is odd about their files."""

from innerproduct.model import Model
from innerproduct.step import Result, say
from innerproduct.text import dtype_name


def measure(model: Model) -> Result:
    suspects = {name: tensor for name, tensor in model.module.named_parameters() if not tensor.sum().isfinite()}
    counts = {name: int((~tensor.isfinite()).sum()) for name, tensor in suspects.items()}
    not_finite = [{"tensor": name, "values": count} for name, count in counts.items() if count]
    zero_rows = ((model.row_lengths == 0).cpu() & model.tokens.in_use).nonzero()[:, 0].tolist()
    found = model.oddities()
    for oddity in found:
        say(f"{model.source.name}: {oddity}")
    numbers = {
        "class": type(model.module).__name__,
        "dtype": dtype_name(model.dtype),
        **model.provenance,
        "not_finite": not_finite,
        "zero_rows": len(zero_rows),
        "zero_row_tokens": model.tokens.pieces(zero_rows[:5]),
        "notes": [*model.source.notes, *found],
        "findings": {
            "not_finite": bool(not_finite),
            "zero_rows": bool(zero_rows),
            "unused_tensors": bool(model.provenance["unused_tensors"]),
        },
    }
    files = [{"file": name, "sha256": digest} for name, digest in model.provenance["weight_hashes"].items()]
    return Result(numbers, {"files": files})
