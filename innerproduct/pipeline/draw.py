"""Draw stored results in a worker."""

from typing import Any

from innerproduct.pipeline.cache import load
from innerproduct.results.outcome import Outcome


def plot(name: str, function: str, entries: list[str], across: list[Any] | None) -> Outcome:
    """One result, or several together, each under its label in `across`."""
    from innerproduct.pipeline.images import draw

    outcomes = list(map(load, entries))
    if across is None:
        return draw(name, function, outcomes[0].numbers)
    labelled = zip(across, outcomes, strict=True)
    return draw(name, function, {label: outcome.numbers for label, outcome in labelled if outcome.reason is None})
