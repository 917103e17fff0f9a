"""The faults, whether undoing them brings the outputs back, and so the verdict."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from innerproduct.base.errors import UserError, listing
from innerproduct.diff import wording
from innerproduct.diff.causes import asides, find_causes, stored_as
from innerproduct.diff.costs import find_costs
from innerproduct.diff.effect import Divergence
from innerproduct.diff.faults import Diagnosis
from innerproduct.diff.names import block_of
from innerproduct.diff.pairing import Pairing
from innerproduct.diff.rewrites import find_rewrites
from innerproduct.diff.settings import Configs
from innerproduct.diff.subjects import in_words, said_of
from innerproduct.diff.survey import Survey
from innerproduct.diff.tokenizing import Tokenizers
from innerproduct.diff.trials import UNFIT, Trials
from innerproduct.results.comparison import CHANGED, FAULTY, IDENTICAL, KINDS, QUANTISED, Comparison, Fault
from innerproduct.text import shortened

# A KL that float32's own rounding can give.
NO_KL = 1e-5


@dataclass(frozen=True)
class Case:
    pairing: Pairing
    survey: Survey | None  # None for another architecture
    vocabulary: Tokenizers
    trials: Trials
    found: Divergence | None
    refusal: str | None  # why the second model does not run
    detail: dict[str, Any]  # of tensors and modules


def decide(case: Case) -> Comparison:
    survey, unchecked = case.survey, _why_unchecked(case)
    effect = case.found.effect() if case.found and (not unchecked or case.vocabulary.same_meaning) else None
    evidence: dict[str, Any] = {"unchecked": unchecked, "mended_kl": None, "movements": [], "costs": None}
    level, causes, faults, mend, meant = CHANGED, list[str](), list[Fault](), "", list[str]()
    if survey:
        diagnosis = Diagnosis(survey, set() if unchecked else find_rewrites(survey, case.trials), not unchecked)
        level, causes = find_causes(diagnosis, case.vocabulary, case.detail)
        faults = [
            Fault(one.kind, case.pairing.spelling(one.pieces), one.undoable or None, one.summary)
            for one in diagnosis.findings
        ]
        if not unchecked:
            configs = Configs(case.pairing, resized=any(one.new_rows for one in survey.matches.values()))
            faults, evidence["mended_kl"], mend = _tried(case, configs, diagnosis, faults, level)
            meant = [row["setting"] for key in configs.felt for row in configs.described(key)]
            evidence["movements"] = diagnosis.movements
            differing = [one.name for one in diagnosis.sound if one.level != IDENTICAL]
            comparable = differing and not (faults or diagnosis.rewritten or survey.added)
            if case.trials.request.costs and comparable and not any(one.new_rows for one in diagnosis.sound):
                evidence["costs"] = find_costs(case.pairing, differing, case.trials)
            faults += case.vocabulary.faults + (case.vocabulary.unless_trained if level != CHANGED else [])
    faults += _broken_in_itself(case, faults, evidence["mended_kl"])
    if case.refusal and not faults and (not unchecked or case.vocabulary.same_meaning):
        raise UserError(case.refusal)

    why_not = "it cannot be run as it is" if faults and case.refusal else "the two do not share their token ids"
    measured = wording.effect_in_words(effect, why_not)
    if faults:
        faults.sort(key=lambda fault: (KINDS.index(fault.kind), -len(fault.where)))
        unseen = effect and any(fault.kind == "tokenizer" for fault in faults)
        aside = "Both read the reference's ids, so KL does not show a tokenizer's fault." if unseen else ""
        sentence = " ".join(filter(None, [wording.faults_in_words(faults), measured, mend, aside]))
        return Comparison(FAULTY, sentence, faults, effect, evidence)
    evidence["unchecked"] = unchecked = unchecked or _why_not_clean(case, level)
    if unchecked:
        sentence = f"Changed, and not checked for faults: {unchecked}. {measured}"
        return Comparison(CHANGED, sentence, [], effect, evidence)
    words = [wording.sound_in_words(level, causes, effect), measured, asides(case.pairing, case.vocabulary, meant)]
    return Comparison(level, " ".join(filter(None, words)), [], effect, evidence)


def _why_unchecked(case: Case) -> str | None:
    """Why a difference between the two says nothing of a fault."""
    survey = case.survey
    if survey is None:
        return "it has another architecture or size"
    matches = survey.matches.values()
    if not case.trials.reference.vectors.isfinite().all():
        return "the reference's own outputs are not finite"
    if resized := [one.name for one in matches if one.resized]:
        return said_of(resized, list(survey.matches), "has another size")
    blocks = len({block_of(name) for name in case.pairing.a.tensors} - {None})
    trained = any(one.matrix and one.level == CHANGED and one.left < math.inf for one in matches)
    smaller = len(survey.order) < blocks and case.pairing.second_is_whole and trained and survey.typical_gap() > 0.2
    if len(survey.order) > blocks or smaller:
        return f"it has {len(survey.order)} blocks, not {blocks}"
    quantised = sum(one.level == QUANTISED for one in matches) > sum(one.matrix for one in matches) / 2
    if survey.typical_gap(0.25) > 0.5 and not quantised:
        return "its weights bear little likeness to the reference's"
    return None


def _why_not_clean(case: Case, level: str) -> str | None:
    for source in case.pairing.sources:
        if unapplied := source.settings.get("unapplied_metadata"):
            return f"the GGUF metadata {listing(unapplied, 3)} could not be applied"
    if None in case.vocabulary.stops and level != CHANGED:
        return "the stop tokens are not known, since the Hub could not say whether there is a generation_config.json"
    if level == IDENTICAL and case.found and case.found.mean > NO_KL:
        return "the weights and settings agree, but the outputs do not"
    return None


def _tried(
    case: Case, configs: Configs, diagnosis: Diagnosis, faults: list[Fault], level: str
) -> tuple[list[Fault], float | None, str]:
    """With the config's faults added, and each confirmed or not; the KL once all are undone; and that in words."""
    pairing, survey, mended = case.pairing, diagnosis.survey, diagnosis.mended()
    own_names = pairing.opened[1] if pairing.fused_otherwise else None
    keys = configs.at_fault(mended, case.trials, level == CHANGED, own_names)
    missing = [name for fault in faults if fault.kind == "missing" for name in fault.where]
    # Another family is no further fault where all it does is ignore a setting.
    implied = {"model_type"} if any(configs.second_ignores(key) for key in keys if key != "model_type") else set()
    implied |= {key for key in keys if missing and configs.follows_from(key, missing, survey)}
    faults = faults + [_config_fault(configs, key) for key in keys if key not in implied]
    sources = [] if pairing.fused_otherwise or "model_type" in keys else [configs.restored(keys)]
    for source in [*sources, configs.as_reference()] if faults else []:
        with suppress(*UNFIT):
            after = case.trials.against_reference(case.trials.reading(source, mended)).mean
            if after < math.inf:
                before = case.found.mean if case.found else math.inf
                back = _is_back(before, after, diagnosis, level)
                faults = [replace(fault, confirmed=fault.confirmed and back) for fault in faults]
                every = faults + case.vocabulary.faults
                return faults, after, wording.mend_in_words(every, before, after, back, level, stored_as(pairing))
    return [replace(fault, confirmed=fault.confirmed and False) for fault in faults], None, ""


def _config_fault(configs: Configs, key: str) -> Fault:
    def shown(value: Any) -> str:
        return "not set" if value is None else f"{value:.7g}" if isinstance(value, float) else shortened(str(value), 40)

    rows = configs.described(key)
    summary = in_words(
        [f"{row['setting']} is {shown(row['b'])} (the reference's is {shown(row['a'])})" for row in rows], 3
    )
    return Fault("config", [row["setting"] for row in rows], True, summary)


def _is_back(before: float, after: float, diagnosis: Diagnosis, level: str) -> bool:
    """Nobody knows what the rest costs alone. So any gain counts if the rest is slight, and else only a large one."""
    if level != CHANGED:  # only rounding is left, and a faint fault may happen to offset a little of that
        return after <= 1.25 * before + NO_KL
    gaps = [one.left for one in diagnosis.sound if one.matrix]
    slight = max(gaps, default=0) < 0.4 and diagnosis.survey.typical_gap() < 0.15
    return after < (before if slight else min(before / 4, 1))


def _broken_in_itself(case: Case, faults: list[Fault], mended_kl: float | None) -> list[Fault]:
    """What is wrong with the second model whatever it is set against, where nothing found so far accounts for it."""
    theirs, found = case.pairing.parameters[1], []
    if case.refusal and not any(fault.kind != "tokenizer" for fault in faults):
        every = list(theirs.expected)
        for kind, names, how in (
            ("missing", theirs.missing, "is missing"),
            ("shape", [*theirs.misshapen, *theirs.unjoined], "has a shape that does not fit its config"),
        ):
            found += [Fault(kind, names, None, said_of(names, every, how))] if names else []
    if case.found is None or not (surprise := case.found.surprise.mean(1))[0].isfinite():
        return found
    if case.found.mean == math.inf and mended_kl is None and not any(one.kind == "not-finite" for one in faults):
        module = case.detail["first_divergence"] if case.detail.get("one_not_finite") else None
        own = [name for name, its in case.pairing.parameter.items() if its == f"{module}.weight"]
        summary = f"its values overflow{f' in {module}' if module else ''}, though its weights are finite"
        found.append(Fault("not-finite", case.pairing.spelling(own) or [module or "dtype"], None, summary))
    guessing = math.log(case.trials.reference.scores(slice(1)).shape[1])
    if (
        case.survey
        and not faults
        and case.survey.typical_gap(0.25) > 0.9
        and surprise[0] < guessing / 2 < 0.55 * surprise[1]
    ):
        names = case.pairing.spelling([one.name for one in case.survey.matches.values() if one.moved > 0.9])
        found.append(Fault("replaced", names, None, "its weights are fresh random values, which predict nothing"))
    return found
