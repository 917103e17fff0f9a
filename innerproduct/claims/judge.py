"""Judge every claim: reproduced, differs, or not run."""

import difflib
import functools
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from innerproduct.base.errors import UserError, suggest
from innerproduct.base.tables import to_csv
from innerproduct.claims.export import export_files
from innerproduct.claims.load import Claim, caveat_of, read_all, step_of
from innerproduct.claims.notation import Unreadable, agrees, as_published, is_among, read_number
from innerproduct.config.cases import without_twins
from innerproduct.config.fields import Export, Inputs
from innerproduct.config.steps import Step
from innerproduct.formats.container import ModelConfig
from innerproduct.results.numbers import NoResult, NoSuchItem, leaves, look_up, split_path
from innerproduct.results.outcome import Outcome
from innerproduct.results.stored import (
    DIFFERS,
    NOT_RUN,
    REPRODUCED,
    Judgement,
    Measurements,
    ModelResults,
    ModelSource,
    Numbers,
)
from innerproduct.sources.model_config import architecture_digest, find_architecture, read_model_config
from innerproduct.sources.shapes import same_shapes, shape_settings
from innerproduct.sources.source import MEASURED

# Each item of these is measured by itself, so further items leave a claim about one of them true.
ITEMWISE_INPUTS = {"words", "pairs", "batches", "tokens"}
NOT_UNDERSTOOD = "the comment, or the value before it, is not understood. `innerproduct check` says why"


def judge_all(
    numbers: Measurements, files: list[Path], steps: Mapping[str, Step], export: dict[str, Export]
) -> Outcome:
    claims = _judge_each(read_all(files, numbers["models"]), numbers, steps)
    verdicts = [claim["verdict"] for claim in claims]
    tally = {verdict: verdicts.count(verdict) for verdict in (REPRODUCED, DIFFERS, NOT_RUN)}
    judged: Numbers = {**numbers, "tally": tally, "claims": claims}
    return Outcome(judged, {"claims.csv": to_csv(claims).encode(), **export_files(export, numbers, steps)})


def strict_failures(numbers: Numbers) -> list[str]:
    """Why a run with `strict: true` fails. A claim of the user's that could not be run has not been shown to hold."""
    claims = numbers["claims"]
    differing = sum(claim["verdict"] == DIFFERS for claim in claims)
    waiting = sum(claim["own"] and claim["verdict"] == NOT_RUN for claim in claims)
    failures = {
        f"{differing} of the claims {'differs' if differing == 1 else 'differ'}": differing,
        f"{waiting} of your own claims could not be run": waiting,
        "no claim was judged": not waiting and all(claim["verdict"] == NOT_RUN for claim in claims),
    }
    return [f"`strict` is set, and {failure}." for failure, applies in failures.items() if applies]


def _judge_each(claims: list[Claim], numbers: Measurements, steps: Mapping[str, Step]) -> list[Judgement]:
    judged, mistakes = [], list[str]()
    for claim in claims:
        try:
            judged.append(judge(claim, numbers, steps))
        except UserError as error:
            mistakes.append(str(error) + (nearest_names(claim, numbers) if len(mistakes) < 5 else ""))
    if mistakes:
        more = [f"{len(mistakes) - 5:,} more claims have mistakes."] if len(mistakes) > 5 else []
        raise UserError("\n".join(mistakes[:5] + more))
    return judged


def judge(claim: Claim, numbers: Measurements, steps: Mapping[str, Step]) -> Judgement:
    """A claim of the user's whose name leads nowhere is an error."""
    model, measured, reason, step = claim.subject, None, None, claim.step(steps)
    try:
        if not claim.understood:
            raise NoResult(NOT_UNDERSTOOD)
        model = _model_for(claim, numbers) if claim.subject else None
        _check_inputs(claim, numbers["inputs"], steps)
        measured = _measured(claim, numbers["models"][model] if model else numbers)
        verdict = REPRODUCED if _holds(claim, measured) else DIFFERS
    except NoResult as why:
        verdict, reason = NOT_RUN, str(why)
    except UserError as error:
        if claim.own and not (claim.in_article and isinstance(error, Unreadable)):
            raise UserError(f"{claim.origin}: {error}") from None
        # The user cannot mend a shipped claim, so it must not cost them the report.
        verdict, reason = DIFFERS if isinstance(error, NoSuchItem) else NOT_RUN, str(error)
        if not claim.own and step and steps[step].own:
            verdict, reason = NOT_RUN, f"the step {step} here is the author's own, and does not give this number"
    judgement: Judgement = {
        "id": claim.id,
        "model": model,
        "published": claim.published,
        "measured": measured,
        "verdict": verdict,
        "reason": reason,
        "source": claim.source,
        "own": claim.own,
        "where": claim.where,
        "number": claim.number + (f" + {claim.plus}" if claim.plus else ""),
        "allowance": claim.allowance,
        "because": claim.because,
        "shown": None if reason else as_published(claim.published, measured, telling=verdict == DIFFERS),
        "step": step,
        "kind": _kind(claim, steps.get(step or "")),
    }
    if verdict != NOT_RUN and (caveat := caveat_of(claim.number, model, numbers, steps)):
        judgement["caveat"] = caveat
    return judgement


def _holds(claim: Claim, measured: Any) -> bool:
    if claim.among:
        return is_among(str(claim.published), measured)
    if claim.bare and isinstance(measured, str):
        return claim.published == measured.strip()
    if claim.bare and type(measured) in (int, float) and not re.search("[0-9]", str(claim.published)):
        raise Unreadable(f"the comment follows the word {claim.published!r}. Put it straight after the number's digits")
    return agrees(claim.published, measured, read_number(claim.allowance) if claim.allowance else None)


def _kind(claim: Claim, step: Step | None) -> str:
    if step is None:
        return "weights" if claim.number.startswith("comparisons") else "other"
    return "weights" if step.needs_weights else "arithmetic" if step.is_foundation else "architecture"


def nearest_names(claim: Claim, numbers: Measurements) -> str:
    """The whole name that a wrong one was most likely meant to be."""
    results: Mapping[str, Any] = numbers["models"].get(claim.model or "", {}) if claim.subject else numbers
    with suppress(UserError, NoResult):
        look_up(results, claim.number)
        return ""
    first = re.split(r"[.\[]", claim.number)[0]
    names = [name for name, _ in leaves(results.get(first, {}), first) if not re.search(r"\[[1-9]", name)]
    nearest = difflib.get_close_matches(claim.number, names, 2)
    return f" Nearest: {' or '.join(nearest)}." if nearest else ""


def _measured(claim: Claim, results: Measurements | ModelResults) -> Any:
    values = [look_up(results, path) for path in (claim.number, claim.plus) if path]
    if claim.plus and not all(isinstance(value, int | float) for value in values):
        raise UserError("`number` and `plus` must each name one number.")
    return sum(values) if claim.plus else values[0]


def _model_for(claim: Claim, numbers: Measurements) -> str:
    models = numbers["models"]
    if claim.model:
        candidates = [claim.model] if claim.model in models else []
    else:
        candidates = [name for name, model in models.items() if _is_about(claim, model["source"])]
        candidates.sort(key=lambda name: not _is_about(claim, models[name]["source"], exactly=True))
    if not candidates:
        hint = suggest(claim.model, models) if claim.model else ""
        raise NoResult(f"{claim.subject} is not in the config" + (f". {hint}" if hint.startswith("Did") else ""))
    obstacles = {name: _obstacle(claim, name, models[name]) for name in candidates}
    for name, obstacle in obstacles.items():
        if obstacle is None:
            return name
    raise NoResult(obstacles[candidates[0]])


def _is_about(claim: Claim, source: ModelSource, exactly: bool = False) -> bool:
    same_repo = claim.repo is not None and claim.repo.lower() == (source["repo"] or "").lower()
    return same_repo or _same_commit(claim, source) or _same_architecture(claim, source, exactly)


def _same_commit(claim: Claim, source: ModelSource) -> bool:
    return claim.revision is not None and (source["commit"] or "").startswith(claim.revision)


def _same_architecture(claim: Claim, source: ModelSource, exactly: bool = False) -> bool:
    """By what decides its shapes. A numbers.json that does not give those has the digest of the whole config."""
    if claim.architecture is None:
        return False
    digest, shapes = _architecture(find_architecture(claim.architecture))
    return digest == source["architecture"] or (not exactly and same_shapes(shapes, source.get("shapes") or {}))


@functools.cache
def _architecture(file: Path) -> tuple[str, ModelConfig]:
    settings = read_model_config(file)
    return architecture_digest(settings), shape_settings(settings)


def _obstacle(claim: Claim, name: str, model: ModelResults) -> str | None:
    source = model["source"]
    if not _same_architecture(claim, source):
        if source["reason"] and (claim.repo or claim.revision):
            return f"the weights of {name} could not be fetched"
        if claim.revision and not _same_commit(claim, source):
            found = f"is at {source['commit'][:12]}" if source["commit"] else "has no commit"
            return f"it is about commit {claim.revision[:12]}, and {name} {found}"
        if (claim.repo or claim.architecture) and not _is_about(claim, source):
            return f"{name} is not {claim.repo or Path(claim.architecture or '').name}"
    if claim.dtype and model["status"] == MEASURED and claim.dtype != source["dtype"]:
        return f"it presumes {claim.dtype}, and {name} ran in {source['dtype']}"
    return None


def _check_inputs(claim: Claim, inputs: Inputs, steps: Mapping[str, Step]) -> None:
    """Only the inputs that the claim's step reads can matter."""
    for path in filter(None, (claim.number, claim.plus)) if claim.inputs else []:
        parts, step = split_path(path), step_of(path, bool(claim.subject), steps)
        keys = {part["key"] for part in parts}
        on_prompt = parts[0]["key"] == "comparisons" and not keys & {"verdict", "faults", "effect"}
        read = steps[step].inputs if step else ["prompt"] * on_prompt
        by_name = next((bool(part["field"]) for part in parts if not (part["key"] or part["name"])), False)
        for name in (name for name in read if name in claim.inputs):
            presumed, actual = claim.inputs[name], inputs.get(name, [])
            # Twins can disagree only where both name some. A step that needs them has no result without.
            if name == "cases" and any(without_twins(cases) == cases for cases in (presumed, actual)):
                presumed, actual = without_twins(presumed), without_twins(actual)
            if presumed != actual and not (name in ITEMWISE_INPUTS and by_name and all(x in actual for x in presumed)):
                raise NoResult(f"it presumes another inputs.{name}")
