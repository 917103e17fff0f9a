"""The split on many prompts at once: each one's lead, and the mean of their shares."""

from typing import Any

from innerproduct.config.schema import load_schema
from innerproduct.probe.model import Model
from innerproduct.probe.residual.cases import Case, read_cases, split_cases
from innerproduct.probe.residual.shares import Shares, mean_of
from innerproduct.step import DoesNotApply, Result

from .split import about_sum

STANDARD = ["cases"]  # this name has the workflow's meaning here, and in a copy of this file


def measure(model: Model, cases: list[dict[str, Any]] | None = None) -> Result:
    default = load_schema("inputs")["properties"]["cases"]["default"]
    cases = default if cases is None else cases
    if not cases:
        raise DoesNotApply("inputs.cases is empty")
    read = read_cases(model, cases, lenient=cases == default)
    found = split_cases(model, [case for case, _ in read if isinstance(case, Case)])
    outcomes = [found[case] if isinstance(case, Case) else case for case, _ in read]
    measured = [one for one in outcomes if isinstance(one, Shares)]
    if not measured:
        raise DoesNotApply(f"no case could be measured; in the first, {outcomes[0]}")

    rows = [
        {key: case[key] for key in ("prompt", "target", "rival") if key in case}
        | ({"lead": one.lead, **one.check()} if isinstance(one, Shares) else {"lead": None, "left_out": one})
        | about
        for case, (_, about), one in zip(cases, read, outcomes, strict=True)
    ]
    mean = mean_of(measured)
    largest = mean.largest_heads()
    for head in largest:
        shares = [one.heads[head["block"]][head["head"]] for one in measured]
        head |= {"lowest": min(shares), "highest": max(shares), "same_sign": sum(s * head["share"] > 0 for s in shares)}
    numbers = {
        "cases": rows,
        "default": cases == default,
        "measured": len(measured),
        "ahead": sum(one.lead > 0 for one in measured),
        "different": sum(row.get("verdict") == "different" for row in rows),
        "mean": mean.numbers() | about_sum(mean.numbers()),
        "largest_parts": mean.largest_parts(),
        "largest": largest,
    }
    return Result(numbers, {"cases": rows, "mean": mean.table()})
