"""The mistakes in claims that can be found before anything is measured."""

from collections.abc import Mapping
from contextlib import suppress

from innerproduct.base.errors import UserError, listing, suggest
from innerproduct.base.paths import ROOT
from innerproduct.claims.load import ROOTS, Claim
from innerproduct.claims.notation import Printed
from innerproduct.claims.printed import read_all_numbers
from innerproduct.config.steps import Step
from innerproduct.results.numbers import split_path

# The keys under which a shipped step keeps text that can have digits in it. Under any other, digits mean a number.
TEXT_KEYS = {
    *("a", "a_pieces", "b", "b_pieces", "by_index", "clash", "class", "code", "different", "dtype", "error"),
    *("expression", "format", "kind", "last_tokens", "matrix", "name", "names", "nearest", "neighbours", "nickname"),
    *("output", "part", "pieces", "prompt", "rival", "same", "sentences", "split_words", "target", "target_pieces"),
    *("target_scored", "tensor", "text", "token", "tokens", "top", "unchecked", "unknown", "unknown_operations"),
    *("unused_tensors", "w1", "w2", "word", "zero_row_tokens"),
}


def check_claims(claims: list[Claim], steps: Mapping[str, Step]) -> list[str]:
    """Returns what the user should know of how their values are read."""
    inputs = {name for step in steps.values() for name in step.inputs}
    of_a_model = {"status", "source", *(name for name, step in steps.items() if not step.is_foundation)}
    twofold, overs, spaced = dict[str, Printed](), list[str](), list[str]()
    for claim in claims:
        for name in claim.inputs.keys() - inputs:
            raise UserError(f"{claim.origin}: no step reads an input {name!r}. {suggest(name, inputs)}")
        first = split_path(claim.number)[0]["key"] or ""
        if first not in (known := of_a_model if claim.subject else ROOTS):
            hint = f"{suggest(first, known)} `innerproduct names {first}` searches every name."
            if first in steps:
                alone = steps[first].is_foundation
                hint = f"Write foundations.{first}, with no model." if alone else "Say which model it is about."
            raise UserError(f"{claim.origin}: {claim.number} names no number: there is no {first!r}. {hint}")
        numbers = _numbers(claim, steps)
        twofold |= {one.parts["number"]: one for one in numbers if one.other_reading}
        # In running text it can be that of "summed over 12 heads".
        overs += [claim.origin for one in numbers if claim.bare and one.qualifier == "over"]
        spaced += [claim.origin for one in numbers if claim.bare and one.parts["group"] == " "]  # "in block 3 576 rows"
    readings = [f"{text} as {one.digits:f}, not as {one.other_reading}" for text, one in twofold.items()]
    notes = {
        "A lone comma is ambiguous. The claims read {}.": readings,
        '"over" is read as "more than" at {}. Where it is not, put the number in backticks.': overs,
        "Digits either side of a space are read as one number at {}. Where they are two, put the last in backticks.": (
            spaced
        ),
    }
    return [note.format(listing(items, 3)) for note, items in notes.items() if items]


def step_of(claim: Claim, steps: Mapping[str, Step]) -> str | None:
    keys = [part["key"] for part in split_path(claim.number)]
    place = 0 if claim.subject else {"foundations": 1, "models": 2}.get(keys[0] or "")
    return next((key for key in keys[place : place + 1] if key in steps), None) if place is not None else None


def _numbers(claim: Claim, steps: Mapping[str, Step]) -> list[Printed]:
    keys = [part["key"] or part["name"] for part in split_path(claim.number) if part["key"] or part["name"]]
    step = steps.get(step_of(claim, steps) or "")
    is_shipped = step is not None and step.file.is_relative_to(ROOT / "steps") and not step.own
    has_digit = any(map(str.isdigit, str(claim.published)))
    if is_shipped and has_digit and not TEXT_KEYS & set(keys[-1:]) and "weight_hashes" not in keys and not claim.among:
        try:
            return read_all_numbers(claim.published)
        except UserError as error:
            raise UserError(f"{claim.origin}: {error}") from None
    with suppress(UserError):  # it may be text
        return read_all_numbers(claim.published)
    return []
