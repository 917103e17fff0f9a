"""Activation patching on the mean lead of all the cases that have a twin."""

from innerproduct.model import Example, Model
from innerproduct.step import Cases, DoesNotApply, Result, read_cases

from ._examples import examples_of
from ._restored import restored

BY_DEFAULT = False  # it takes a pass for every head and case
MARGINS = {"whole_stream": "rounding", "from_twin": "rounding", "rounding": "rounding"}


def measure(model: Model, cases: Cases) -> Result:
    typed = read_cases(cases)
    paired = [case for case in typed if case.twin]
    if not paired:
        raise DoesNotApply("none of inputs.cases has a twin")
    found = [if_usable(example) for example in examples_of(model, paired, cases, twins=True)[0]]
    examples = [example for example in found if isinstance(example, Example)]
    if not examples:
        raise DoesNotApply(f"no case could be patched; in the first, {found[0]}")

    numbers, tables = restored(model, examples)
    reasons = [reason for reason in found if isinstance(reason, str)] + ["there is no twin"] * (
        len(typed) - len(paired)
    )
    sound = numbers["verdict"] != "different"
    largest = sound and any(abs(head["restored"]) > numbers["rounding"] for head in numbers["largest"][2:])
    numbers |= {
        "measured": len(examples),
        "left_out": [{"reason": reason, "count": reasons.count(reason)} for reason in dict.fromkeys(reasons)],
        "tokens": model.tokens.pieces(examples[0].prompt),  # of the first
        "findings": {"checked": sound, "unsound": not sound, "left_out": bool(reasons), "largest": largest},
    }
    return Result(numbers, tables)


def if_usable(example: Example | str) -> Example | str:
    if isinstance(example, str):
        return example
    if example.rival and example.rival.id == example.target.id:
        return "the target and the rival begin with the same token"
    return "the twin has the same tokens as the prompt" if example.twin == example.prompt else example
