"""Guesses at how one tensor came from the reference's. A new kind of fault is one more function in GUESSES."""

from dataclasses import replace

from innerproduct.diff.guesses import adapters, layouts, losses, orders, values
from innerproduct.diff.guesses.guess import Guess, Pair, gap

# Simplest first: a later guess wins only if it leaves clearly less unexplained.
GUESSES = (
    adapters.update_scaled,
    layouts.transposed,
    layouts.joined_wrongly,
    values.offset,
    values.scaled,
    orders.as_its_matrix,
    orders.rows_moved,
    orders.columns_moved,
    layouts.part_transposed,
    values.channels_scaled,
    values.groups_scaled,
)
# These say less, so they are asked only about what the others leave.
LAST_RESORTS = (losses.zeroed, orders.values_moved, losses.replaced)
CLEARLY_LESS = 0.7
MOST_STEPS = 3


def explain(pair: Pair) -> tuple[list[Guess], Pair]:
    """The steps that lead from a to b, and what they make of a, set beside b."""
    steps: list[Guess] = []
    if pair.same_shape and (guess := next(losses.constant(pair), None)):
        return [guess], replace(pair, a=pair.b)
    while len(steps) < MOST_STEPS and not pair.settled and (best := _best(pair)):
        steps.append(best[0])
        if (pair := best[1]).within_a_cast:
            return steps, pair
    for resort in LAST_RESORTS:
        if pair.same_shape and not pair.settled and (guess := next(resort(pair), None)):
            made = guess.apply(pair.a, pair.b)
            return [guess] if made is pair.b and not guess.undo else [*steps, guess], replace(pair, a=made)
    return steps, pair


def _best(pair: Pair) -> tuple[Guess, Pair] | None:
    best, least = None, float("inf")
    zeroed = pair.same_shape and next(losses.zeroed(pair), None)
    for guesser in GUESSES:
        for guess in guesser(pair):
            after = replace(pair, a=guess.apply(pair.a, pair.b), merged_at=None)
            if (left := after.gap) < CLEARLY_LESS * least:
                best, least = (guess, after), left
                if after.settled and not zeroed:
                    return best
    # Zeros are also a scale of 0, which explains no more than "zeroed" does.
    if best and zeroed and least >= CLEARLY_LESS * gap(pair.b, zeroed.apply(pair.a, pair.b)) - 1e-5:
        return None
    return best
