"""Set a checkpoint against a reference: run each, go through the tensors, try each guess, and decide."""

import math
from dataclasses import replace
from typing import Any

from innerproduct.base.errors import UserError, describe
from innerproduct.diff import positions
from innerproduct.diff.deciding import Case, decide
from innerproduct.diff.divergence import Record
from innerproduct.diff.effect import BUILT_IN_TEXT, Reading, cut_into_windows, read
from innerproduct.diff.modules import in_detail
from innerproduct.diff.pairing import Pairing
from innerproduct.diff.recording import record_outputs
from innerproduct.diff.settings import differences
from innerproduct.diff.survey import Survey
from innerproduct.diff.tokenizing import compare_tokenizers
from innerproduct.diff.trials import UNFIT, Request, Trials, run
from innerproduct.probe.loading import load_tokenizer
from innerproduct.probe.model import Model
from innerproduct.probe.tokens import Tokens
from innerproduct.results.comparison import CHANGED, Comparison
from innerproduct.sources.fit import context_length
from innerproduct.sources.source import MEASURED, Source
from innerproduct.weights.summary import summarise

__all__ = ["Request", "compare_sources"]

TEXT_CHARACTERS = 1_000_000


def compare_sources(a: Source, b: Source, request: Request) -> Comparison:
    text = BUILT_IN_TEXT.read_text("utf-8") if request.text is None else request.text
    if len(text) > TEXT_CHARACTERS:
        raise UserError(f"the text to compare on is over the limit of {TEXT_CHARACTERS:,} characters. Shorten it.")
    if not a.status == b.status == MEASURED:
        reason = "not both have weights here"
        return Comparison(
            CHANGED, f"Not checked, so counted as changed: {reason}.", evidence=_numbers_only(a, b, reason)
        )
    pairing = Pairing(a, b)
    tokenizers = load_tokenizer(a), load_tokenizer(b)
    contexts = [context_length(side.skeleton.config.to_dict()) for side in pairing.parameters]
    windows = cut_into_windows(tokenizers[0], text, min(filter(None, contexts), default=None))
    vocabulary = compare_tokenizers(*tokenizers, (a, b), text)

    def observe(model: Model) -> tuple[Record, Reading]:
        """Both run on the reference's ids, so that a tokenizer's fault is not blamed on the weights."""
        if max(map(max, windows)) >= len(model.table):
            raise UserError("the reference's token ids lie outside this model's embedding table")
        record = record_outputs(model, tokenizers[0], request.prompt)
        return record, read(model, windows, model.read_out(record["ids"]))

    try:
        first, reference = run(request, a, pairing.parameters[0], observe)
    except UserError as error:
        raise UserError(f"the reference cannot be run: {error}") from None
    trials = Trials(request, windows, reference)
    tokens = Tokens(tokenizers[0], first["rows"], None)
    second, found, refusal = None, None, None
    try:
        if pairing.alike or vocabulary.same_meaning:
            second, reading = run(request, b, pairing.parameters[1], observe)
            found = trials.against_reference(reading)
            del reading  # it holds an output layer
    except UNFIT as error:
        refusal = str(error) if isinstance(error, UserError) else f"it does not run ({describe(error)})"

    survey = Survey(pairing, tokens.in_use) if pairing.alike else None
    detail = in_detail(survey, first, second, tokenizers, request) if survey else {}
    decided = decide(Case(pairing, survey, vocabulary, trials, found, refusal, detail))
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
