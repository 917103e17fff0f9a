"""Sort each archived number by how a new run's compares: identical, within rounding, or different."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from innerproduct.results.numbers import Numbers, leaves
from innerproduct.results.outcome import Outcome

# Absolute, then relative. A half-precision score moves in steps of up to 1/128 of its size.
TOLERANCES = {"float32": (2e-3, 1e-5), "float16": (1e-2, 4e-3), "bfloat16": (4e-2, 3e-2), "float64": (1e-9, 1e-9)}
# An absolute margin would let any small number pass. So a value must also be within this share of its own size, or of
# the largest in its series, since the terms of a sum can cancel.
SHARES = {"float32": 0.02, "float16": 0.1, "bfloat16": 0.3, "float64": 1e-6}
# These never cancel, so each is held to its own size.
MAGNITUDE = re.compile(r"probabilit|(\.|_)kl(_|$)|perplexity")
# These are rounding and nothing else where two models are the same, so below this they are as good as zero.
DISTANCE, NEARLY_ZERO = re.compile(r"^comparisons.*((\.|_)kl(_\w+)?|gap)$|log_ratio$|error$"), 1e-4
# These measure rounding itself, so another processor may change them freely.
ABOUT_ROUNDING = re.compile(r"(^|\.)(share_of_bound|bit_identical|rows_bit_identical|solo_drift|bound)$")
EQUAL_VERDICTS = ("bit-identical", "within rounding")
# The parts of a comparison that are worked out from numbers which are themselves checked, or are no numbers at all.
DERIVED = {
    "moved",
    "numbers_moved",
    "numbers_compared",
    "sentence",
    "costs",
    "chat",
    "by_position",
    "disagreements",
}
ABSENT = "(absent)"


@dataclass
class Sorted:
    identical: int = 0
    rounding: list[tuple[str, Any, Any]] = field(default_factory=list)
    different: list[tuple[str, Any, Any]] = field(default_factory=list)
    steps_not_run: set[str] = field(default_factory=set)


def sort_numbers(old: Numbers, new: Numbers, own_steps: Collection[str] = ()) -> Sorted:
    """Models and comparisons that were not run again are passed over. Numbers that only the new run has are too.

    In `own_steps`, a name such as `gap` means what its author meant, and so earns no leniency.
    """
    outcome = Sorted()
    dtypes = {name: model["source"]["dtype"] or "float32" for name, model in old["models"].items()}
    for name in (name for name in old["models"] if name in new["models"]):
        _sort_steps(outcome, f"models.{name}", old["models"][name], new["models"][name], dtypes[name], own_steps)
    _sort_steps(outcome, "foundations", old["foundations"], new["foundations"], "float64", own_steps)
    again = {(one["a"], one["b"]): one for one in new["comparisons"]}
    for one in (one for one in old["comparisons"] if (one["a"], one["b"]) in again):
        dtype = max(dtypes[one["a"]], dtypes[one["b"]], key=TOLERANCES.__getitem__)
        kept = {key: value for key, value in one.items() if key not in DERIVED}
        _sort(outcome, f"comparisons[a={one['a']}][b={one['b']}]", kept, again[one["a"], one["b"]], dtype)
    return outcome


def _sort_steps(outcome: Sorted, place: str, old: Numbers, new: Numbers, dtype: str, own: Collection[str]) -> None:
    for step in (step for step in old if step != "source"):
        if step not in new:
            outcome.steps_not_run.add(step)
        elif not (isinstance(old[step], dict) and all(Outcome.read(one[step]).skipped for one in (old, new))):
            _sort(outcome, f"{place}.{step}", old[step], new[step], dtype, step in own)


def _sort(outcome: Sorted, place: str, old: Any, new: Any, dtype: str, own: bool = False) -> None:
    found = dict(leaves(new, place))
    archived, largest = list(leaves(old, place)), dict[str, float]()
    for name, value in archived:
        if isinstance(value, float):
            largest[_series(name)] = max(abs(value), largest.get(_series(name), 0))
    for name, before in archived:
        after = found.get(name, ABSENT)
        if before == after:
            outcome.identical += 1
        else:
            size = (
                abs(before) if isinstance(before, float) and MAGNITUDE.search(name) else largest.get(_series(name), 0)
            )
            is_rounding = _is_rounding("" if own else name, before, after, dtype, size)
            (outcome.rounding if is_rounding else outcome.different).append((name, before, after))


def _series(name: str) -> str:
    return re.sub(r"\[\d+\]", "[]", name)


def _is_rounding(name: str, before: Any, after: Any, dtype: str, size: float) -> bool:
    if isinstance(before, str) and isinstance(after, str) and "\ufffd" in before:  # an older release hid these bytes
        return re.sub("\ufffd+", "?", before) == re.sub(r"(\\x[0-9a-f]{2})+", "?", after)
    if name.endswith(".verdict"):
        return before in EQUAL_VERDICTS and after in EQUAL_VERDICTS
    if not all(isinstance(value, int | float) and not isinstance(value, bool) for value in (before, after)):
        return False
    # A check's gap is rounding unless its verdict says otherwise, and the verdict is compared.
    if ABOUT_ROUNDING.search(name) or (name.endswith(".gap") and name.startswith("models.")):
        return True
    (absolute, relative), gap = TOLERANCES[dtype], abs(before - after)
    if re.search(r"\.lens\.blocks\[\d+\]\.rank$", name):  # a deep place among many scores that are nearly equal
        return gap <= 10 * absolute * before
    if not isinstance(before, float):
        return False
    if DISTANCE.search(name) and gap <= NEARLY_ZERO:
        return True
    relative = max(relative, absolute / 2) if re.search("perplexity|kl_max|mended_kl", name) else relative
    return gap <= min(absolute + relative * abs(before), SHARES[dtype] * size)
