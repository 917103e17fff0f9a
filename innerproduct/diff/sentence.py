"""The verdict in words. The terminal, the JSON and the report all show the same ones, and each states a measurement."""

from collections import Counter
from collections.abc import Iterator

from innerproduct.diff import thresholds as th
from innerproduct.diff.messages import NAMED, counted, in_words, said_of, short_names
from innerproduct.diff.runs import Runs
from innerproduct.diff.verdict import Finding, Severity
from innerproduct.diff.weights_diff import WeightsDiff
from innerproduct.formats.summary import summarise
from innerproduct.results.comparison import CHANGED, IDENTICAL, QUANTISED, ROUNDING, Effect
from innerproduct.results.stored_comparison import Movement, TensorChange, WeightsSet

LARGE = {ROUNDING: th.LARGE_ROUNDING, QUANTISED: th.LARGE_QUANTISING}
LOSSES = ("not-finite", "missing", "shape", "zeroed", "replaced", "damaged")
DOES_NOT_RUN, OTHER_IDS = "it cannot be run as it is", "the two do not share their token ids"


def faulty(
    faults: list[Finding], effect: Effect | None, runs: Runs, mended_kl: float | None, changed: bool
) -> Iterator[str]:
    """What the KL that is left is owed to was not measured, so it is not said."""
    yield f"Faulty: {_summaries(faults)}."
    yield measured(effect, DOES_NOT_RUN if runs.refusal else OTHER_IDS)
    if mended_kl is not None:
        undoable, before = [fault for fault in faults if fault.can_be_undone], effect.kl_mean if effect else None
        which = "those that can be undone" if len(undoable) < len(faults) else "them" if undoable[1:] else "it"
        lost = ", with what is lost taken from the reference," * any(fault.kind in LOSSES for fault in undoable)
        falls = before is None or (mended_kl < before and _figure(mended_kl) != _figure(before))
        yield f"Undoing {which}{lost} {'brings KL to' if falls else 'leaves KL at'} {_figure(mended_kl)}."
    if changed:
        yield "It also has changes beyond rounding that are of no known fault."
    if effect and any(fault.kind == "tokenizer" for fault in faults):
        yield "Both read the reference's ids, so KL does not show a tokenizer's fault."


def unchecked(reason: str | None, effect: Effect | None) -> Iterator[str]:
    yield f"Changed, and not checked for faults: {reason}."
    yield measured(effect, OTHER_IDS)


def sound(
    decided: str,
    level: str,
    others: list[Finding],
    effect: Effect | None,
    runs: Runs,
    weights: WeightsDiff,
    moves: list[Movement],
    tensors: list[TensorChange],
) -> Iterator[str]:
    """`level` is that of the weights. Where that would pass, the `others` are why the checkpoint does not."""
    causes = [_summaries(others)] if others and level != CHANGED else []
    said = "; ".join([*causes, *_causes(runs, weights, decided, moves, tensors)])
    if decided == IDENTICAL:
        yield "Identical: the same weights, arithmetic and token ids."
    elif decided == CHANGED:
        yield f"Changed, with no fault found: {said}."
    else:
        large = effect and (effect.kl_mean or 0) > LARGE[decided]
        yield f"{decided.capitalize()}{', but with a large effect' if large else ''}: {said}."
    yield measured(effect, OTHER_IDS)
    yield from _asides(runs, [] if causes else others)


def measured(found: Effect | None, why_not: str) -> str:
    if found is None:
        return f"The effect was not measured, because {why_not}."
    if found.kl_mean is None or found.same_top is None:
        return "Some scores are not finite, so there is no KL."
    error = f" ± {_figure(found.kl_error)}" if found.kl_error and found.kl_error >= th.KL_NOISE else ""
    same = "all" if found.same_top == 1 else f"{min(found.same_top, 999 / 1000):.1%}"
    over = counted(found.tokens, "token")
    return f"KL is {_figure(found.kl_mean)}{error} over {over}, with the same top token at {same} of them."


def not_examined(not_read: list[str], sets: list[WeightsSet], chosen: int) -> Iterator[str]:
    if others := [f"{found['files'][0]} is {found['verdict']}" for at, found in enumerate(sets) if at != chosen]:
        yield f"That is of {sets[chosen]['files'][0]}; beside it, {in_words(others)}."
    if not_read:
        yield f"Its weights were read from {sets[chosen]['files'][0]}, and not from {in_words(not_read)} beside it."


def _causes(
    runs: Runs, weights: WeightsDiff, decided: str, moves: list[Movement], tensors: list[TensorChange]
) -> Iterator[str]:
    """How the two differ, where there is no fault."""
    every, sound = list(weights.pieces), weights.sound
    stored = [summarise(side.weights) for side in reversed(runs.alignment.sides)]
    formats = " against ".join(dict.fromkeys(summary.format for summary in stored if summary.quantised))
    quantised = any(found.level == QUANTISED for found in sound)
    if moves:
        words = _movements(moves, every, sum(found.matrix for found in weights.pieces.values()))
        yield words + ", any quantising included" * bool((formats or quantised) and moves[0]["matrix"])
    elif other := [found.name for found in sound if found.level == CHANGED]:
        yield said_of(other, every, "has other values")
    if weights.added:
        yield said_of(weights.added, weights.added + every, "is new")
    if runs.vocabulary.added:
        yield f"the tokenizer has {counted(len(runs.vocabulary.added), 'new token')}"
    if new_rows := max((found.new_rows for found in sound), key=abs, default=0):
        yield f"the table has {counted(abs(new_rows), 'row')} {'more' if new_rows > 0 else 'fewer'}"
    if quantised:
        which = "every difference is" if decided == QUANTISED and not weights.rewritten else "other differences are"
        yield f"{which} what {formats or 'quantising'} gives"
    if weights.rewritten:
        kinds = {edit.kind for name in weights.rewritten for edit in weights.pieces[name].edits}
        how = in_words(["reordered"] * ("reordered" in kinds) + ["rescaled"] * ("scaled" in kinds))
        yield f"{counted(len(weights.rewritten), 'tensor')} are {how or 'rewritten'} in ways that cancel"
    if runs.alignment.rewritten_settings:
        yield "each key and value head is repeated for the queries that shared it"
    rounded = [found for found in sound if found.level == ROUNDING and found.name not in weights.rewritten]
    # Training can move a gain by less than the reference's last digit.
    if rounded and (not moves or any(found.matrix for found in rounded)):
        casts = Counter(row["detail"] for row in tensors if row["change"] == "cast" and row["relative"])
        how = f"a cast ({casts.most_common(1)[0][0]})" if casts else "the last digits of their values"
        yield f"{counted(len(rounded), 'tensor differs', 'tensors differ')} by {how}"
    if len(set(runs.dtypes)) > 1:
        yield "it is run in {1}, and the reference in {0}".format(*runs.dtypes)


def _asides(runs: Runs, others: list[Finding]) -> Iterator[str]:
    """What is no fault here, and a user would still want to hear of."""
    meant = [
        finding
        for finding in others
        if finding.severity is Severity.UNLESS_TRAINED or finding.where == ["chat_template"]
    ]
    if meant:
        names = dict.fromkeys(name for finding in meant for name in finding.where)
        yield f"It also differs in {in_words([*names])}."
    ours, theirs = runs.contexts
    if ours and theirs and ours != theirs:
        yield f"Its context is {theirs:,} tokens, not {ours:,}."
    if left_out := runs.alignment.sides[0].left_out:
        yield f"Only the language model was compared, and not the reference's {counted(left_out, 'other tensor')}."
    if special := runs.vocabulary.control_by_text:
        yield f"Its runtime takes {runs.vocabulary.a.named(special[:3])} for a special token, whatever the file says."


def _movements(rows: list[Movement], every: list[str], matrices: int) -> str:
    moved, short = [row for row in rows if row["matrix"]], short_names(every)
    if not moved:
        return f"only vectors moved, most of all {short[rows[0]['part']]}, by {_share(rows[0]['relative'])}"
    count, most = sum(row["changed"] for row in moved), max(moved, key=lambda row: row["largest"])
    which = f"all {count:,} matrices"
    if count < matrices:
        which = f"{count:,} of {matrices:,} matrices ({in_words([short[row['part']] for row in moved])})"
    sizes = " to ".join(dict.fromkeys(_share(row["relative"]) for row in (moved[-1], moved[0])))
    ranks = [row["rank"] for row in moved if row["rank"]]
    low = f", at a rank of about {max(ranks)}, as by a merged LoRA" if 2 * len(ranks) > len(moved) else ""
    stands_out = most["largest"] > th.WORTH_MENTION * moved[0]["relative"]
    largest = f", and one {short[most['part']]} by {_share(most['largest'])}" if stands_out else ""
    return f"{which} moved{', typically' if count > 1 else ''} by {sizes}{largest}{low}"


def _summaries(findings: list[Finding]) -> str:
    more = [f"and {len(findings) - NAMED:,} more"] if len(findings) > NAMED else []
    return "; ".join([*(finding.summary for finding in findings[:NAMED]), *more])


def _figure(value: float) -> str:
    return (
        f"under {th.KL_NOISE:f}" if 0 < value < th.KL_NOISE else f"{float(f'{value:.2g}'):.7f}".rstrip("0").rstrip(".")
    )


def _share(value: float) -> str:
    return "under 0.1%" if 1000 * value < 1 else f"{100 * value:.2g}%" if 10 * value < 1 else f"{value:.0%}"
