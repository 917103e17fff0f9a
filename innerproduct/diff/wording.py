"""The one sentence of a comparison, and the effect beside it. The terminal, the JSON and the report all show it."""

from typing import Any

from innerproduct.diff.subjects import counted, in_words
from innerproduct.results.comparison import CHANGED, IDENTICAL, QUANTISED, ROUNDING, Effect, Fault

# Past these, rounding or quantising is not to be read as harmless.
HEAVY = {ROUNDING: 0.05, QUANTISED: 0.5}
NAMED = 3


def figure(value: float) -> str:
    """Below a millionth, a KL in float32 is noise."""
    return "under 0.000001" if 0 < value < 1e-6 else f"{float(f'{value:.2g}'):.7f}".rstrip("0").rstrip(".")


def share(value: float) -> str:
    return f"{100 * value:.2g}%" if 0.001 <= value < 0.1 else f"{value:.0%}" if value >= 0.1 else "under 0.1%"


def effect_in_words(effect: Effect | None, why_not: str) -> str:
    if effect is None:
        return f"The effect was not measured, because {why_not}."
    if effect.kl_mean is None or effect.same_top is None:
        return "Some scores are not finite, so there is no KL."
    error = f" ± {figure(effect.kl_error)}" if effect.kl_error and effect.kl_error >= 1e-6 else ""
    same = "all" if effect.same_top == 1 else f"{min(effect.same_top, 0.999):.1%}"
    over = counted(effect.tokens, "token")
    return f"KL is {figure(effect.kl_mean)}{error} over {over}, with the same top token at {same} of them."


def faults_in_words(faults: list[Fault]) -> str:
    more = [f"and {counted(len(faults) - NAMED, 'more fault')}"] if len(faults) > NAMED else []
    return f"Faulty: {'; '.join([*(fault.summary for fault in faults[:NAMED]), *more])}."


def mend_in_words(faults: list[Fault], before: float, kl: float, back: bool, level: str, stored: str) -> str:
    """`level` is that of the differences which are no fault."""
    weighed = [fault for fault in faults if fault.kind != "tokenizer"]
    undoable = [fault.confirmed is not None for fault in weighed]
    undoing = f"Undoing {'it' if len(faults) == 1 else 'them' if len(weighed) == len(faults) else 'what can be'}"
    if not all(undoable):
        undoing = f"{'Undoing what can be, and t' if any(undoable) else 'T'}aking what is lost from the reference"
    if not back:
        return f"{undoing} leaves KL at {figure(kl)}, so that is not the main difference."
    rest = {QUANTISED: f", which is what {stored} alone costs", CHANGED: ", which comes from its other changes"}
    moves = "brings KL to" if kl < before or not kl else "leaves KL at"
    return f"{undoing} {moves} {figure(kl)}{rest.get(level, '')}."


def sound_in_words(verdict: str, causes: list[str], effect: Effect | None) -> str:
    if verdict == IDENTICAL:
        return "Identical: the same weights, arithmetic and token ids."
    if verdict == CHANGED:
        return f"Changed, with no fault found: {'; '.join(causes)}."
    heavy = effect and (effect.kl_mean or 0) > HEAVY[verdict]
    return f"{verdict.capitalize()}{', but with a large effect' if heavy else ''}: {'; '.join(causes)}."


def movements_in_words(rows: list[dict[str, Any]], short: dict[str, str], matrices: int) -> str:
    moved = [row for row in rows if row["matrix"]]
    if not moved:
        return f"only vectors moved, most of all {short[rows[0]['part']]}, by {share(rows[0]['relative'])}"
    count, most = sum(row["changed"] for row in moved), max(moved, key=lambda row: row["largest"])
    which = f"all {count:,} matrices"
    if count < matrices:
        which = f"{count:,} of {matrices:,} matrices ({in_words([short[row['part']] for row in moved])})"
    sizes = " to ".join(dict.fromkeys(share(row["relative"]) for row in (moved[-1], moved[0])))
    ranks = [row["rank"] for row in moved if row["rank"]]
    low = f", at a rank of about {max(ranks)}, as by a merged LoRA" if 2 * len(ranks) > len(moved) else ""
    stands_out = most["largest"] > 1.5 * moved[0]["relative"]
    largest = f", and one {short[most['part']]} by {share(most['largest'])}" if stands_out else ""
    return f"{which} moved{', typically' if count > 1 else ''} by {sizes}{largest}{low}"
