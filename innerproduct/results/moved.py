"""How the steps' own numbers differ between two models."""

from innerproduct.config.steps import find_file
from innerproduct.results.declared import Declared, read_declared, select
from innerproduct.results.outcome import has_result
from innerproduct.results.stored import ModelResults, StepResult, steps_of
from innerproduct.results.stored_comparison import Changed, FromSteps, Moved, SideBySide

KEPT, KEPT_OF_A_GROUP = 100, 5


def moved_numbers(a: ModelResults, b: ModelResults) -> FromSteps:
    ours, theirs = steps_of(a), steps_of(b)
    shared: list[tuple[str, float, float]] = []
    side_by_side = {}
    for step in (step for step in ours if step in theirs):
        declared, pair = read_declared(find_file(f"{step}.py")), (ours[step], theirs[step])
        first, second = map(declared.key_numbers, pair)
        shared += [(f"{step}.{name}", first[name], second[name]) for name in first if name in second]
        if declared.side_by_side and all(map(has_result, pair)):
            side_by_side[step] = _side_by_side(step, declared, *pair)
    moved = [Moved(number=name, a=x, b=y, relative=abs(y - x) / max(abs(x), abs(y))) for name, x, y in shared if x != y]
    moved.sort(key=lambda row: -row["relative"])
    return FromSteps(
        numbers_compared=len(shared), numbers_moved=len(moved), moved=moved[:KEPT], side_by_side=side_by_side
    )


def _side_by_side(step: str, declared: Declared, a: StepResult, b: StepResult) -> SideBySide:
    same_subject = all(a.get(key) == b.get(key) for key in declared.subject)
    members = {group: (select(a, names), select(b, names)) for group, names in declared.side_by_side.items()}
    # Where only one of the two has some member, equal names may stand for other things.
    unmatched = [group for group, (x, y) in members.items() if not (same_subject and x and x.keys() == y.keys())]
    groups = {group: [] if group in unmatched else _largest_changes(step, *members[group]) for group in members}
    moved = any(row["change"] for rows in groups.values() for row in rows)
    return {"groups": groups, "unmatched": unmatched, "findings": {"moved": moved, "other_subject": not same_subject}}


def _largest_changes(step: str, a: dict[str, float], b: dict[str, float]) -> list[Changed]:
    """In the group's own order."""
    largest = sorted(a, key=lambda name: -abs(b[name] - a[name]))[:KEPT_OF_A_GROUP]
    return [
        Changed(number=f"{step}.{name}", a=a[name], b=b[name], change=b[name] - a[name], place=largest.index(name) + 1)
        for name in a
        if name in largest
    ]
