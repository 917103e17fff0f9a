"""A set of tensors in a few words: "block 17's o_proj", "all 61 norms"."""

import re
from collections import Counter

from innerproduct.diff.names import block_number, expert_of, natural_order, part_of

FAMILIES = {"norms": r"(norm|(^|[._])ln)[^.]*\.weight$", "biases": r"bias$", "tensors": ""}


def in_words(items: list[str], most: int = 4) -> str:
    shown = items if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def blocks_in_words(names: list[str], every: list[str] | None = None) -> str:
    numbers = _block_numbers(names)
    if len(numbers) == 1:
        return f"block {numbers[0]}"
    if every and numbers == _block_numbers(every):
        return f"all {len(numbers)} blocks" if len(numbers) > 2 else "both blocks"
    if len(numbers) > 3 and numbers[-1] - numbers[0] + 1 == len(numbers):
        return f"blocks {numbers[0]} to {numbers[-1]}"
    return f"blocks {in_words([str(number) for number in numbers], 5)}"


def _block_numbers(names: list[str]) -> list[int]:
    return sorted({number for name in names if (number := block_number(name)) is not None})


def short_names(every: list[str]) -> dict[str, str]:
    """For each part, its last word, unless another part ends in that too."""
    parts = {part_of(name): block_number(name) is not None for name in every}
    ends = {part: ".".join(part.split(".")[-2 if part.endswith(".bias") else -1 :]) for part in parts}
    counts = Counter(ends.values())
    return {part: end if parts[part] and counts[end] == 1 and end[0].isalpha() else part for part, end in ends.items()}


def subject(names: list[str], every: list[str]) -> str:
    names = sorted(names, key=natural_order)
    for family, pattern in FAMILIES.items():
        if len(names) > 2 and set(names) == {name for name in every if re.search(pattern, name)}:
            return f"all {len(names):,} {family}"
    short = short_names([*every, *names])
    by_part: dict[str, list[str]] = {}
    for name in names:
        by_part.setdefault(short[part_of(name)], []).append(name)
    by_blocks: dict[str, list[str]] = {}
    for part, some in by_part.items():
        experts = {expert_of(name) for name in some}
        expert = f"expert {min(filter(None, experts), default=0)}" if len(experts) == 1 else f"{len(experts)} experts"
        inside = block_number(some[0]) is not None
        place = blocks_in_words(some, every) if inside else ""
        by_blocks.setdefault(place if experts == {None} else f"{expert} of {place}", []).append(part)
    phrases = [
        in_words(parts)
        if not place
        else f"{place}'s {in_words(parts)}"
        if re.fullmatch(r"block \d+", place)
        else f"{in_words(parts)} in {place}"
        for place, parts in by_blocks.items()
    ]
    return in_words(phrases) if len(phrases) <= 3 else f"{len(names):,} tensors, such as {phrases[0]},"


def said_of(names: list[str], every: list[str], predicate: str) -> str:
    if len(names) > 1:
        verb, _, rest = predicate.partition(" ")
        rest = re.sub(r"\bits (?!size)", "their ", rest)
        predicate = f"{ {'is': 'are', 'has': 'have'}[verb] } {rest}"
    return f"{subject(names, every)} {predicate}"
