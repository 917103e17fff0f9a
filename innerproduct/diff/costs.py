"""Where a difference costs most: one part of the second model at a time is put into the reference."""

from typing import Any

from innerproduct.diff.effect import divergence
from innerproduct.diff.names import block_number, part_of
from innerproduct.diff.pairing import Pairing
from innerproduct.diff.trials import Trials
from innerproduct.diff.views import View, restacked

# The start of a few windows, so that every kind of text has a say, and each part takes one short pass.
WINDOWS, TOKENS = 4, 128


def find_costs(pairing: Pairing, differing: list[str], trials: Trials) -> dict[str, Any]:
    step = max(len(trials.windows) // WINDOWS, 1)
    windows = [window[:TOKENS] for window in trials.windows[::step][:WINDOWS]]
    short, source = Trials(trials.request, windows, trials.reference), pairing.sources[0]
    reference = short.reading(source, pairing.parameters[0])

    def cost(names: list[str]) -> float:
        mixed: View = restacked(pairing.a.entries | {name: pairing.b.entries[name] for name in names})
        return divergence(reference, short.reading(source, mixed), windows).mean

    def ranked(key: str, of: Any) -> list[dict[str, Any]]:
        groups = dict.fromkeys(of(name) for name in differing if of(name) is not None)
        rows = [{key: group, "kl": cost([name for name in differing if of(name) == group])} for group in groups]
        return sorted(rows, key=lambda row: -row["kl"])

    tokens = sum(len(window) - 1 for window in windows)
    return {
        "tokens": tokens,
        "kl": cost(differing),
        "blocks": ranked("block", block_number),
        "parts": ranked("part", part_of),
    }
