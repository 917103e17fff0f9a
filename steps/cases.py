"""The split on many prompts at once: each one's lead, the mean of their shares, and each condition's mean."""

import math
import statistics
from collections import Counter
from typing import Any

import torch

from innerproduct.model import Example, Model, Shares
from innerproduct.step import Case, Cases, DoesNotApply, Result, read_cases

from ._examples import examples_of
from ._sums import about_sum

FLAGS = ("in_pieces", "after_space", "unevenly_spaced", "moved", "bos_missing")  # of a case, and counted over all
# How many standard errors a mean must be from 0, for chance to give it one time in twenty: Student's t, by count.
CLEAR_BY_COUNT = {2: 12.71, 3: 4.31, 4: 3.19, 5: 2.78, 6: 2.58}


def measure(model: Model, cases: Cases) -> Result:
    typed = read_cases(cases)
    if not typed:
        raise DoesNotApply("inputs.cases is empty")
    examples, default = examples_of(model, typed, cases)
    rows = [describe(model, case, example) for case, example in zip(typed, examples, strict=True)]
    usable = [(row, example) for row, example in zip(rows, examples, strict=True) if isinstance(example, Example)]

    tally = Tally()
    for index, shares in model.split_each([example for _, example in usable]):
        if isinstance(shares, str):
            usable[index][0]["left_out"] = shares
        else:
            usable[index][0].update(lead=shares.lead, **shares.check())
            tally.add(shares)
    add_log_odds(model, usable)
    if tally.mean is None and all(row["log_odds"] is None for row in rows):
        raise DoesNotApply(f"no case could be measured; in the first, {rows[0]['left_out']}")

    groups: dict[str | None, list[dict[str, Any]]] = {}
    for case, row in zip(typed, rows, strict=True):
        groups.setdefault(case.condition, []).append(row)
    conditions = [{"condition": condition, **summary(group)} for condition, group in groups.items()]
    reasons = Counter(row["left_out"] for row in rows if "left_out" in row)
    numbers = {
        "cases": rows,
        "left_out": [{"reason": reason, "count": count} for reason, count in reasons.items()],
        **{flag: sum(bool(row.get(flag)) for row in rows) for flag in FLAGS},
        "without_rival": sum(row["lead"] is not None and "rival_scored" not in row for row in rows),
        "default": default,
        "ahead": sum(row["lead"] is not None and row["lead"] > 0 for row in rows),
        "different": sum(row.get("verdict") == "different" for row in rows),
        **summary(rows),
        "conditions": conditions,
        "mean": {**tally.mean.numbers(), **about_sum(tally.mean.numbers())} if tally.mean else None,
        "largest_parts": tally.mean.largest_parts() if tally.mean else [],
        "largest": tally.largest_heads(),
    }
    numbers["findings"] = findings(numbers)
    return Result(numbers, {"cases": rows, "conditions": conditions, "mean": tally.mean.table() if tally.mean else []})


def findings(numbers: dict[str, Any]) -> dict[str, bool]:
    return {
        "ahead": numbers["measured"] > 0,
        "clearly_ahead": numbers["lead_side"] == "above",
        "clearly_behind": numbers["lead_side"] == "below",
        "unclear": numbers["lead_side"] == "unclear" and numbers["lead_error"] is not None,
        "conditions": any(row["condition"] is not None for row in numbers["conditions"]),
        "accuracy": numbers["judged"] > 0 and (numbers["in_pieces"] > 0 or not numbers["default"]),
        **{flag: numbers[flag] > 0 for flag in (*FLAGS, "different")},
        "mixed": 0 < numbers["without_rival"] < numbers["measured"],
    }


def describe(model: Model, case: Case, example: Example | str) -> dict[str, Any]:
    answers = {"target": case.target, "rival": case.rival}
    given = {f"{side}_id" if isinstance(answer, int) else side: answer for side, answer in answers.items()}
    typed = {"prompt": case.prompt, **given, "condition": case.condition}
    row = {key: value for key, value in typed.items() if value is not None} | {"lead": None, "log_odds": None}
    if isinstance(example, str):
        return row | {"left_out": example}
    words = {side: word for side, word in (("target", example.target), ("rival", example.rival)) if word}
    return row | {
        "tokens": len(example.prompt),
        "bos": example.prompt[0] == model.tokens.bos,
        "bos_missing": case.bos and model.tokens.bos is None,
        "moved": example.moved,
        "unevenly_spaced": example.unevenly_spaced,
        "in_pieces": any(len(word.ids) > 1 for word in words.values()),
        "after_space": any(word.after_space for word in words.values()),
        **{f"{side}_scored": word.piece for side, word in words.items()},
    }


def add_log_odds(model: Model, usable: list[tuple[dict[str, Any], Example]]) -> None:
    """The lead is the log-odds of the first pieces. Only the pieces that follow those need a further pass."""
    firsts, rests = [], []
    for row, example in usable:
        if example.rival:
            firsts.append((row, 0.0 if example.rival.id == example.target.id else row["lead"]))
            rests += [([*example.prompt, word.id], word.ids[1:]) for word in (example.target, example.rival)]
    later = model.log_probabilities(rests)
    for (row, first), target, rival in zip(firsts, later[::2], later[1::2], strict=True):
        if first is not None and math.isfinite(first + target - rival):
            row["log_odds"] = first + target - rival


def summary(rows: list[dict[str, Any]]) -> dict[str, Any]:
    leads = [row["lead"] for row in rows if row["lead"] is not None]
    right = [row["log_odds"] > 0 for row in rows if row["log_odds"] is not None]
    lead = statistics.fmean(leads) if leads else None
    lead_error = statistics.stdev(leads) / math.sqrt(len(leads)) if len(leads) > 1 else None
    errors_needed = CLEAR_BY_COUNT.get(len(leads), 2 + 2.7 / max(len(leads) - 1, 1))
    # With two more right and two more wrong (Agresti and Coull), or a few cases that all agree would show no error.
    tempered = (sum(right) + 2) / (len(right) + 4)
    return {
        "count": len(rows),
        "measured": len(leads),
        "lead": lead,
        "lead_error": lead_error,
        "lead_side": side(lead, errors_needed * lead_error) if lead and lead_error else "unclear",
        "judged": len(right),
        "accuracy": statistics.fmean(right) if right else None,
        "accuracy_error": math.sqrt(tempered * (1 - tempered) / (len(right) + 4)) if right else None,
        # As many tosses of a coin stay this near to half, nineteen times in twenty.
        "accuracy_side": side(sum(right) - len(right) / 2, 0.98 * math.sqrt(len(right)) + 0.5),
    }


def side(difference: float, by_chance: float) -> str:
    return "unclear" if abs(difference) <= by_chance else "above" if difference > 0 else "below"


class Tally:
    """What is kept of the cases' shares, which does not grow with their number."""

    def __init__(self) -> None:
        self.count = 0
        self.mean: Shares | None = None
        self.lowest, self.highest = torch.tensor(math.inf), torch.tensor(-math.inf)  # then one for each head
        self.signs = torch.tensor(0)  # then [2, heads]: in how many cases a share was above 0, and below

    def add(self, shares: Shares) -> None:
        self.count += 1
        self.mean = self.mean.toward(shares, 1 / self.count) if self.mean else shares
        heads = torch.tensor([share for block in shares.heads.values() for share in block], dtype=torch.float64)
        self.lowest, self.highest = heads.minimum(self.lowest), heads.maximum(self.highest)
        self.signs = self.signs + torch.stack([heads > 0, heads < 0])

    def largest_heads(self) -> list[dict[str, Any]]:
        if self.mean is None:
            return []
        every = [(block, head) for block, heads in self.mean.heads.items() for head in range(len(heads))]
        largest = []
        for head in self.mean.largest_heads():
            at = every.index((head["block"], head["head"]))
            same_sign = self.signs[int(head["share"] < 0), at]
            largest.append({**head, "lowest": self.lowest[at], "highest": self.highest[at], "same_sign": same_sign})
        return largest
