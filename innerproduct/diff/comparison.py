"""Set a checkpoint against a reference: run each, go through the tensors, try each guess, and decide."""

import math
import re
from dataclasses import replace
from typing import Any

from innerproduct.base.errors import UserError
from innerproduct.diff import positions
from innerproduct.diff.deciding import Case, decide
from innerproduct.diff.effect import BUILT_IN_TEXT
from innerproduct.diff.modules import in_detail
from innerproduct.diff.pairing import Pairing
from innerproduct.diff.running import Runs
from innerproduct.diff.settings import differences
from innerproduct.diff.survey import Survey
from innerproduct.diff.trials import Request
from innerproduct.diff.wording import effect_in_words, faults_in_words
from innerproduct.formats.registry import open_weights
from innerproduct.formats.summary import summarise
from innerproduct.probe.tokens import Tokens
from innerproduct.results.comparison import CHANGED, FAULTY, Comparison, Fault
from innerproduct.sources.source import MEASURED, Source

__all__ = ["Request", "compare_sources"]

TEXT_CHARACTERS = 1_000_000
# Why packed weights do not open, where a matrix has lost its scales or zero points.
LACKS_A_PART = re.compile(r"(\S+)\.\w+ (\(\w+\) lacks the other parts .*|has no \S+ beside it)")


def compare_sources(a: Source, b: Source, request: Request) -> Comparison:
    text = BUILT_IN_TEXT.read_text("utf-8") if request.text is None else request.text
    if len(text) > TEXT_CHARACTERS:
        raise UserError(f"the text to compare on is over the limit of {TEXT_CHARACTERS:,} characters. Shorten it.")
    if not a.status == b.status == MEASURED:
        reason = "not both have weights here"
        sentence = f"Not checked, and so counted as changed: {reason}."
        return Comparison(CHANGED, sentence, evidence={"unchecked": reason, **_numbers_only(a, b, reason)})
    opened = open_weights(a)
    try:
        pairing = Pairing((a, b), (opened, open_weights(b)))
    except UserError as error:
        if not (cause := error.__context__) or not (lacking := LACKS_A_PART.fullmatch(str(cause))):
            raise
        fault = Fault("missing", [f"{lacking[1]}.weight"], None, lacking[0])
        reason = "it cannot be run as it is"
        sentence = f"{faults_in_words([fault])} {effect_in_words(None, reason)} Nothing else was checked."
        return Comparison(FAULTY, sentence, [fault], evidence={"unchecked": reason, **_numbers_only(a, b, reason)})
    runs = Runs(pairing, text, request)
    trials, found, windows, vocabulary = runs.trials, runs.found, runs.trials.windows, runs.vocabulary
    tokens = Tokens(runs.tokenizers[0], runs.first["rows"], None)
    survey = Survey(pairing, tokens.in_use) if pairing.alike else None
    detail = in_detail(survey, runs) if survey else {}
    decided = decide(Case(pairing, survey, vocabulary, trials, found, runs.refusal, detail))
    if survey is None or (decided.evidence["unchecked"] and a.settings["model_type"] != b.settings["model_type"]):
        same_type = a.settings["model_type"] == b.settings["model_type"]
        detail = _numbers_only(a, b, "they are different architectures" + ": most shapes differ" * same_type)

    tables = {"modules": detail.pop("modules"), "tensors": detail["tensors"]} if "modules" in detail else {}
    stored = [summarise(weights) for weights in pairing.opened]
    evidence = {
        "formats": [one.format for one in stored],
        "bits_per_weight": [one.bits_per_weight for one in stored],
        "own_text": request.text is not None,
        "other_ids": vocabulary.example,
        "chat": vocabulary.chat,
        "stop_ids": vocabulary.stops,
        "by_position": [],
        "disagreements": [],
    }
    if found and decided.effect and found.mean < math.inf:
        evidence["by_position"] = positions.by_position(found, windows)
        evidence["disagreements"] = positions.disagreements(found, windows, tokens)
        tables["positions"] = positions.every_position(found, windows, tokens)
    return replace(decided, evidence=decided.evidence | evidence | detail, tables=tables)


def _numbers_only(a: Source, b: Source, reason: str) -> dict[str, Any]:
    alike = a.settings["model_type"] == b.settings["model_type"]
    config = differences(a.settings, b.settings) if alike else []
    return {"numbers_only": reason, "tensors": [], "first_divergence": None, "config": config}
