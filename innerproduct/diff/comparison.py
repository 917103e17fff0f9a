"""The one flow: align, run both, diff each tensor and setting, undo and measure each finding, decide, and word it."""

import math
from collections.abc import Iterator
from dataclasses import replace

from innerproduct.base.errors import UserError, listing
from innerproduct.diff import evidence, messages, sentence
from innerproduct.diff import thresholds as th
from innerproduct.diff.ablations import Ablations, costs
from innerproduct.diff.align import Alignment, Side
from innerproduct.diff.config_diff import ConfigDiff
from innerproduct.diff.equivalences import find_equivalences
from innerproduct.diff.names import block_of
from innerproduct.diff.runs import Request, Runs
from innerproduct.diff.tensor_diff import TensorDiffer
from innerproduct.diff.verdict import Finding, Severity, is_fault, verdict, worst
from innerproduct.diff.weights_diff import WeightsDiff, diff_weights
from innerproduct.formats.errors import BrokenMatrix
from innerproduct.formats.summary import summarise
from innerproduct.results.comparison import CHANGED, FAULTY, IDENTICAL, QUANTISED, ROUNDING, VERDICTS, Comparison, Fault
from innerproduct.results.stored_comparison import Costs, Evidence, Examined, WeightsSet
from innerproduct.sources import fit
from innerproduct.sources.examine import other_weights
from innerproduct.sources.source import MEASURED, Source

__all__ = ["Request", "compare_sources"]

TEXT_CHARACTERS = 1_000_000


def compare_sources(a: Source, b: Source, request: Request) -> Comparison:
    """Where b's folder holds several sets of weights, a program may take any, so the worst of them is the result."""
    if len(request.text or "") > TEXT_CHARACTERS:
        raise UserError(f"the text to compare on is over the limit of {TEXT_CHARACTERS:,} characters. Shorten it.")
    sets, found, unread = [b, *other_weights(b)], [_compare(a, b, request)], list[str]()
    for other in sets[1:]:
        try:
            found.append(_compare(a, other, request))
        except UserError as error:
            unread += other.files
            found.append(
                _unexamined(a, other, f"its weights cannot be read ({str(error).partition('. ')[0].rstrip('.')})")
            )
    gravity = [(VERDICTS.index(each.verdict), (each.effect and each.effect.kl_mean) or 0) for each in found]
    at, read = gravity.index(max(gravity)), [name for source in sets for name in source.files if name not in unread]
    examined = {"a": _examined(a, a.files), "b": _examined(b, read)}
    verdicts = [WeightsSet(files=source.files, verdict=each.verdict) for source, each in zip(sets, found, strict=True)]
    notes = [
        found[at].sentence,
        *sentence.not_examined([] if b.file_named else examined["b"]["not_read"], verdicts, at),
    ]
    notes += [
        caveat
        for caveat in (a.runtime.caveat and f"Of the reference: {a.runtime.caveat}", sets[at].runtime.caveat)
        if caveat
    ]
    more = Evidence(examined=examined, sets=verdicts, not_run=[a.runtime.not_run, sets[at].runtime.not_run])
    return replace(found[at], sentence=" ".join(notes), evidence=found[at].evidence | more)


def _examined(source: Source, read: list[str]) -> Examined:
    base = [f"base/{name}" for name in source.base.files] if source.base else []
    return {"read": [*read, *base], "not_read": [name for name in source.not_read if name not in read]}


def _compare(a: Source, b: Source, request: Request) -> Comparison:
    if not a.status == b.status == MEASURED:
        return _unexamined(a, b, "not both have weights here")
    text_only = a.format.text_only or b.format.text_only
    first = Side.open(a, text_only)
    try:
        second = Side.open(b, text_only)
    except BrokenMatrix as error:
        fault = Fault(
            "missing" if error.lacks_part else "config",
            [error.tensor or "quantization_config"],
            None,
            error.how or str(error),
        )
        return _unexamined(a, b, sentence.DOES_NOT_RUN, fault)
    return _judge(Runs(Alignment(first, second), request))


def _unexamined(a: Source, b: Source, reason: str, fault: Fault | None = None) -> Comparison:
    found: Evidence = {"unchecked": reason, **evidence.numbers_only(a, b, reason)}
    if fault:
        words = f"Faulty: {fault.summary}. {sentence.measured(None, reason)} Nothing else was checked."
        return Comparison(FAULTY, words, [fault], evidence=found)
    return Comparison(CHANGED, f"Not checked, and so counted as changed: {reason}.", evidence=found)


def _judge(runs: Runs) -> Comparison:
    alignment, vocabulary = runs.alignment, runs.vocabulary
    weights, unchecked = _diff_weights(runs) if alignment.alike else (None, "it has another architecture or size")
    findings, mended_kl = weights.findings() if weights else [], None
    if weights and not unchecked:
        findings, mended_kl = _with_settings(runs, weights, findings)
        findings += vocabulary.findings
    detail, tables = _detail(runs, weights, unchecked, any(finding.settings for finding in findings))
    level = _level(runs, weights, detail) if weights else CHANGED
    so_far = [finding for finding in findings if is_fault(finding, level)]
    findings += _broken_in_itself(runs, weights, so_far, mended_kl, detail)
    unknown = unchecked or _why_not_clean(runs, level, findings)
    decided, faults = verdict(level, findings, bool(unknown))

    comparable = not unchecked or vocabulary.same_meaning
    if runs.refusal and comparable and not faults:
        raise UserError(runs.refusal)
    effect = runs.as_it_is.effect() if runs.as_it_is and comparable else None
    others = [finding for finding in findings if not is_fault(finding, level)]
    moves = evidence.movements(weights) if weights and not unchecked else []
    if faults:
        words = sentence.faulty(faults, effect, runs, mended_kl, level == CHANGED and not unchecked)
    elif unknown or not weights:
        words = sentence.unchecked(unknown, effect)
    else:
        words = sentence.sound(decided, level, others, effect, runs, weights, moves, detail["tensors"])

    stored = [summarise(side.weights) for side in alignment.sides]
    like_the_table = decided == QUANTISED and runs.request.text is None and not stored[0].quantised
    along, positions = evidence.along_the_text(runs, comparable)
    found: Evidence = {
        "unchecked": unchecked if faults else unknown,
        "mended_kl": mended_kl,
        "movements": moves,
        "costs": _costs(runs, weights) if weights and runs.request.costs and not (unchecked or faults) else None,
        "formats": [summary.format for summary in stored],
        "bits_per_weight": [summary.bits_per_weight for summary in stored],
        "usual_kl": evidence.usual_kl(stored[1].format) if like_the_table else [],
        "own_text": runs.request.text is not None,
        "differences": [{"kind": other.kind, "where": other.where, "summary": other.summary} for other in others],
        "other_ids": vocabulary.example,
        "chat": vocabulary.chats.example,
        "stop_ids": vocabulary.stops,
        "other_stops": vocabulary.stops[0] != vocabulary.stops[1],
        "many_differ": bool(moves) or stored[0].format != stored[1].format,
        **along,
        **detail,
    }
    found["same_settings"] = _same_settings(found, faults)
    listed = [Fault(fault.kind, fault.where, fault.confirmed, fault.summary) for fault in faults]
    return Comparison(decided, " ".join(words), listed, effect, found, tables | positions)


def _same_settings(found: Evidence, faults: list[Finding]) -> bool:
    if not found["tensors"] or found["unchecked"] or any(fault.kind in ("config", "tokenizer") for fault in faults):
        return False
    return not any(map(found.get, ("config", "tokenizer", "other_stops", "other_ids", "chat", "differences")))


def _diff_weights(runs: Runs) -> tuple[WeightsDiff, str | None]:
    """With the reason, if the two are too unlike to look for faults."""
    room = fit.room_for_weights(runs.request.memory) - runs.runner.held
    weights = diff_weights(TensorDiffer(runs.alignment, runs.tokens.in_use, room))
    unrelated = _why_unrelated(runs, weights)
    rewritten = {} if unrelated else find_equivalences(weights, runs.runner, runs.windows[0])
    return weights.judged(rewritten, related=not unrelated), unrelated


def _detail(
    runs: Runs, weights: WeightsDiff | None, unchecked: str | None, settings_differ: bool
) -> tuple[Evidence, evidence.Tables]:
    a, b = (side.source for side in runs.alignment.sides)
    same_type = a.settings["model_type"] == b.settings["model_type"]
    if weights is None or (unchecked and not same_type):
        return evidence.numbers_only(a, b, "they are different architectures" + ": most shapes differ" * same_type), {}
    return evidence.in_detail(weights, runs, settings_differ)


def _why_unrelated(runs: Runs, weights: WeightsDiff) -> str | None:
    """Why a difference between the two says nothing of a fault."""
    pieces = [weights.pieces[name] for name in runs.alignment.a]
    if not runs.reference.vectors.isfinite().all():
        return "the reference's own outputs are not finite"
    if resized := [found.name for found in pieces if found.resized]:
        return messages.said_of(resized, list(weights.pieces), "has another size")
    ours, theirs = len({block_of(name) for name in runs.alignment.a} - {None}), len(weights.blocks)
    trained = any(found.matrix and found.level == CHANGED and found.left < math.inf for found in pieces)
    smaller = (
        theirs < ours and runs.alignment.sides[1].is_whole and trained and weights.typical_gap() > th.ANOTHER_MODEL
    )
    if theirs > ours or smaller:
        return f"it has {theirs} blocks, not {ours}"
    quantised = sum(found.level == QUANTISED for found in pieces) > sum(found.matrix for found in pieces) / 2
    if weights.typical_gap(1 / 4) > th.LITTLE_LIKENESS and not quantised:
        return "its weights bear little likeness to the reference's"
    return None


def _why_not_clean(runs: Runs, level: str, findings: list[Finding]) -> str | None:
    for side in runs.alignment.sides:
        if unknown := side.source.runtime.unknown:
            return f"the effect of the metadata {listing(unknown, 3)} is not known here"
    if None in runs.vocabulary.stops and level != CHANGED:
        return "the stop tokens are not known, since the Hub could not say whether there is a generation_config.json"
    if level == IDENTICAL and not findings and runs.as_it_is and runs.as_it_is.mean > th.KL_OF_EQUAL_WEIGHTS:
        return "the weights and settings agree, but the outputs do not"
    return None


def _with_settings(runs: Runs, weights: WeightsDiff, findings: list[Finding]) -> tuple[list[Finding], float | None]:
    """With the config's findings added, and each undone and measured. Also the KL once every fault is undone."""
    configs = ConfigDiff(runs.alignment, resized=any(found.new_rows for found in weights.pieces.values()))
    blocks = len(weights.blocks) + len(weights.removed_blocks) if weights.removed_blocks else None
    findings = [
        replace(finding, settings=tuple(configs.following_from(finding.where, blocks)))
        if finding.kind == "missing" and finding.tensors
        else finding
        for finding in findings
    ]
    implied = {key for finding in findings for key in finding.settings}
    findings += [finding for finding in configs.findings() if implied.isdisjoint(finding.settings)]
    ablations = Ablations(runs.runner, runs.windows, runs.reference, runs.as_it_is, configs, weights.mended())
    if configs.dormant and not any(finding.can_be_undone for finding in findings) and not ablations.changes_nothing():
        findings.append(configs.finding(configs.dormant, Severity.UNLESS_TRAINED))
    return ablations.confirm(findings, _level_of_weights(runs, weights))


def _level_of_weights(runs: Runs, weights: WeightsDiff) -> str:
    return CHANGED if runs.vocabulary.added else weights.level


def _level(runs: Runs, weights: WeightsDiff, detail: Evidence) -> str:
    """Of all that is no finding."""
    level = _level_of_weights(runs, weights)
    # Gemma's gains, for one, are stored with and without the 1 that the model adds, and come to the same bits.
    only_gains = all(
        found.left < th.SAME_SETTING and not found.matrix for found in weights.sound if found.level == ROUNDING
    )
    rewritten = weights.rewritten or runs.alignment.rewritten_settings
    if level == ROUNDING and only_gains and not rewritten and detail.get("logits_gap") == 0:
        level = IDENTICAL
    return worst([level, *[ROUNDING] * (len(set(runs.dtypes)) > 1)])


def _broken_in_itself(
    runs: Runs, weights: WeightsDiff | None, faults: list[Finding], mended_kl: float | None, detail: Evidence
) -> Iterator[Finding]:
    """What is wrong with the second model whatever it is set against, where nothing found so far accounts for it."""
    second, found = runs.alignment.sides[1], runs.as_it_is
    if contradictions := second.weights.contradictions:
        others = messages.counted(len(contradictions) - 1, "more tensor contradicts", "more tensors contradict")
        more = f", and {others} its settings"
        where = list(dict.fromkeys(contradiction.tensor for contradiction in contradictions))
        yield Finding("config", where, contradictions[0].how + more * (len(where) > 1))
    if runs.refusal and not any(fault.kind != "tokenizer" for fault in faults):
        theirs, every = second.parameters, list(second.parameters.expected)
        if missing := theirs.missing:
            yield Finding("missing", missing, messages.said_of(missing, every, "is missing"))
        if unfit := [*theirs.misshapen, *theirs.unjoined]:
            yield Finding("shape", unfit, messages.said_of(unfit, every, "has a shape that does not fit its config"))
    if found is None or not (nll := found.nll.mean(1))[0].isfinite():
        return
    if found.mean == math.inf and mended_kl is None and not any(fault.kind == "not-finite" for fault in faults):
        module = detail["first_divergence"] if detail.get("one_not_finite") else None
        own = [name for name, its in runs.alignment.parameter.items() if its == f"{module}.weight"]
        summary = f"its values overflow{f' in {module}' if module else ''}, though its weights are finite"
        yield Finding("not-finite", runs.alignment.spelling(own) or [module or "dtype"], summary)
    guessing = math.log(runs.reference.vocabulary)
    blind = nll[0] < guessing / 2 and nll[1] > th.PREDICTS_NOTHING * guessing
    if weights and not faults and blind and weights.typical_gap(1 / 4) > th.FRESH:
        names = runs.alignment.spelling([name for name, piece in weights.pieces.items() if piece.moved > th.FRESH])
        yield Finding(
            "replaced",
            names,
            "its weights are unrelated to the reference's, and predict the text no better than chance",
        )


def _costs(runs: Runs, weights: WeightsDiff) -> Costs | None:
    differing = [found.name for found in weights.sound if found.level != IDENTICAL and found.name in runs.alignment.a]
    reshaped = weights.added or runs.alignment.rewritten_settings or any(found.new_rows for found in weights.sound)
    return (
        costs(runs.alignment, differing, runs.runner, runs.windows)
        if differing and not (weights.rewritten or reshaped)
        else None
    )
