"""Each finding in words. They are only ever shown, and nothing reads them back."""

import re
import statistics
from collections import Counter
from typing import Any

from innerproduct.diff.names import block_number, expert_of, natural_order, part_of, within_block
from innerproduct.diff.pair import Edit
from innerproduct.results.stored_comparison import SettingChange
from innerproduct.text import shortened

FAMILIES = {"norms": r"(norm|(^|[._])ln)[^.]*\.weight$", "biases": r"bias$", "tensors": ""}
NAMED = 3


def in_words(items: list[str], most: int = 4) -> str:
    shown = items if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def counted(number: int, singular: str, plural: str = "") -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def blocks(names: list[str], every: list[str] | None = None) -> str:
    numbers, all_numbers = (
        sorted({n for name in some if (n := block_number(name)) is not None}) for some in (names, every or [])
    )
    if len(numbers) == 1:
        return f"block {numbers[0]}"
    if numbers == all_numbers:
        return f"all {len(numbers)} blocks" if len(numbers) > 2 else "both blocks"
    if len(numbers) > 3 and numbers[-1] - numbers[0] + 1 == len(numbers):
        return f"blocks {numbers[0]} to {numbers[-1]}"
    return f"blocks {in_words([str(number) for number in numbers], 5)}"


def short_names(every: list[str]) -> dict[str, str]:
    """For each part, its last word, unless another part ends in that too."""
    parts = {part_of(name): block_number(name) is not None for name in every}
    ends = {part: ".".join(part.split(".")[-2 if part.endswith(".bias") else -1 :]) for part in parts}
    counts = Counter(ends.values())
    return {part: end if parts[part] and counts[end] == 1 and end[0].isalpha() else part for part, end in ends.items()}


def subject(names: list[str], every: list[str]) -> str:
    """A set of tensors in a few words: "block 17's o_proj", "all 61 norms"."""
    names = sorted(names, key=natural_order)
    for family, pattern in FAMILIES.items():
        if len(names) > 2 and set(names) == {name for name in every if re.search(pattern, name)}:
            return f"all {len(names):,} {family}"
    short, by_part, by_place = short_names([*every, *names]), dict[str, list[str]](), dict[str, list[str]]()
    for name in names:
        by_part.setdefault(short[part_of(name)], []).append(name)
    for part, some in by_part.items():
        experts = {expert_of(name) for name in some}
        expert = f"expert {min(filter(None, experts), default=0)}" if len(experts) == 1 else f"{len(experts)} experts"
        place = blocks(some, every) if block_number(some[0]) is not None else ""
        by_place.setdefault(place if experts == {None} else f"{expert} of {place}", []).append(part)
    phrases = [
        f"{place}'s {in_words(parts)}"
        if re.fullmatch(r"block \d+", place)
        else in_words(parts) + f" in {place}" * bool(place)
        for place, parts in by_place.items()
    ]
    return in_words(phrases) if len(phrases) <= NAMED else f"{len(names):,} tensors, such as {phrases[0]},"


def said_of(names: list[str], every: list[str], predicate: str) -> str:
    if len(names) > 1:
        verb, _, rest = predicate.partition(" ")
        predicate = {"is": "are ", "has": "have "}[verb] + re.sub(r"\bits (?!size)", "their ", rest)
    return f"{subject(names, every)} {predicate}"


def edited(edits: dict[str, Edit], how: str, every: list[str]) -> str:
    """`edits` are alike, and are given by their tensors."""
    value = statistics.median(edit.value or 0 for edit in edits.values())
    said = said_of(list(edits), every, how.replace("{}", f"{value:.3g}"))
    places = {name: edits[name].place for name in sorted(edits, key=natural_order) if edits[name].place}
    if not places:
        return said
    name, place = next(iter(places.items()))
    same = all(edit.place == place for edit in edits.values())
    return f"{said}, in {place}" if same else f"{said}, as in {place} of {subject([name], every)}"


def swap(cause: str, holds: dict[str, str], every: list[str], by_tying: bool) -> str:
    mutual = all(holds.get(held) == name for name, held in holds.items())
    if cause in ("blocks", "experts"):
        number = block_number if cause == "blocks" else expert_of
        moves = {number(name) or 0: number(held) or 0 for name, held in holds.items()}
        numbers = sorted({found for name in every if (found := number(name)) is not None})
        order, texts = [moves.get(place, place) for place in numbers], sorted(numbers, key=str)
        within = f" in {blocks(list(holds), every)}" if cause == "experts" else ""
        if order in (texts, [texts.index(place) for place in numbers]):
            return f"the {cause}{within} were sorted as text (0, 1, 10, 11, ...)"
        if len(moves) == 1:
            return "{} {} is a copy of {} {}{}".format(cause[:-1], *moves, cause[:-1], *moves.values(), within)
        if mutual and len(moves) == 2:
            return "{} {} and {}{} are swapped".format(cause, *sorted(moves), within)
        return f"{len(moves)} {cause}{within} are out of order"
    if by_tying:
        return "the output layer is overwritten by the embedding table, as by tying"
    if mutual:
        return f"{subject(list(holds), every)} are swapped"
    first = min(holds, key=natural_order)
    held = subject([holds[first]], every) if len(holds) == 1 else f"another's, such as {within_block(holds[first])}"
    return said_of(list(holds), every, f"has the values of {held}")


def settings(rows: list[SettingChange], keys: list[str]) -> str:
    def shown(value: Any) -> str:
        return "not set" if value is None else f"{value:.7g}" if isinstance(value, float) else shortened(str(value), 40)

    def clause(name: str, a: Any, b: Any) -> str:
        if isinstance(a, list) and isinstance(b, list) and len(a) == len(b) > 1:  # cut short, they might look alike
            places = [at for at in range(len(a)) if a[at] != b[at]]
            more = f", and {counted(len(places) - 1, 'more item differs', 'more items differ')}" * bool(places[1:])
            return clause(f"{name}[{places[0]}]", a[places[0]], b[places[0]]) + more
        return f"{name} is {shown(b)} (the reference's is {shown(a)})"

    return (
        in_words([clause(row["setting"], row["a"], row["b"]) for row in rows], NAMED)
        or f"{in_words(keys)} gives other frequencies"
    )
