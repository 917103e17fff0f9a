"""Tell rewrites that keep the function from faults that look the same: neurons or heads reordered, scales folded.

No architecture is known here. The reference is rewritten as the guesses say, and each part of each block is given the
input that it had before. Where its output is the same too, the guesses within it cancel.
"""

import math
import statistics
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from innerproduct.diff.divergence import output_gap
from innerproduct.diff.guesses.guess import Guess
from innerproduct.diff.matching import Match, expected
from innerproduct.diff.names import block_of, expert_of, part_of, tensor_of
from innerproduct.diff.recording import LOGITS
from innerproduct.diff.survey import Survey
from innerproduct.diff.trials import Trials, run
from innerproduct.diff.views import Entry, restacked
from innerproduct.probe.model import Model
from innerproduct.results.comparison import CHANGED

PROBE_TOKENS = 96
FLOAT32_GAP, CAST_GAP = 3e-4, 0.008
# A gap in the scores is far smaller than the gap in one block that causes it.
MOST_IN_SCORES = 0.005


def find_rewrites(survey: Survey, trials: Trials) -> set[str]:
    """The pieces whose differences, taken together, change nothing."""
    rewritten = _candidates(survey)
    if not rewritten:
        return set()
    pairing, ids = survey.pairing, trials.windows[0][:PROBE_TOKENS]
    source = replace(pairing.sources[0], dtype="float32")
    before, finished = run(trials.request, source, pairing.parameters[0], partial(_outputs, ids, {}))
    outside = [name for name in rewritten if block_of(name) is None]

    def attempt(model: Model) -> tuple[dict[str, Tensor], Tensor | None]:
        return _outputs(ids, before, model)[0], _outputs(ids, {}, model)[0][LOGITS] if outside else None

    after, scores = run(trials.request, source, restacked(pairing.a.entries | rewritten), attempt)
    scopes: dict[str, list[Match]] = {}
    for name in rewritten:
        scopes.setdefault(_scope(pairing.parameter[tensor_of(name)], finished, before), []).append(survey.matches[name])
    kept = {
        one.name
        for scope, matches in scopes.items()
        if _within(before[scope], after.get(scope), _allowed(matches, survey))
        for one in matches
    }
    # A rewrite of the stream itself changes every block's output, and shows only in the scores.
    allowed = min(_allowed([survey.matches[name] for name in rewritten], survey), MOST_IN_SCORES)
    return set(rewritten) if outside and _within(before[LOGITS], scores, allowed) else kept


def _candidates(survey: Survey) -> dict[str, Entry]:
    """What the reference's pieces would be after the rewrites that may have been made."""
    pairing, found = survey.pairing, {}
    alike = [one for one in survey.matches.values() if one.moved < torch.inf or not one.matrix]
    in_place = [one for one in alike if one.holder and one.left < torch.inf and not one.new_rows]
    for one in in_place:
        kinds = {guess.kind for guess in one.guesses}
        # Rows of tokens, and experts, can be wrong without this text's showing it.
        of_tokens = one.name in (pairing.table, pairing.head) and any(_moves_tokens(guess) for guess in one.guesses)
        if kinds and kinds <= {"reordered", "scaled", "replaced"} and one.holder == one.name and not of_tokens:
            found[one.name] = expected(pairing, one)
    routed = {block_of(name) for name in found if expert_of(name) is None}
    for name, held in survey.holds.items():
        if name in survey.matches and expert_of(name) is not None and block_of(held) == block_of(name) in routed:
            other = survey.matches[held]
            found[name] = expected(pairing, other) if other.holder == name else pairing.a.entries[held]
    # What is folded into a matrix comes out of a vector, which may then hold anything.
    scaled = {block_of(name) for name in found if _is_fitted(survey.matches[name])}
    steps = [one.step for one in in_place if one.matrix and one.level == CHANGED]
    trained = 3 * statistics.median(steps) if 2 * len(steps) > sum(one.matrix for one in in_place) else 0
    for one in in_place:
        unexplained = one.level == CHANGED and one.step > trained
        if not one.matrix and block_of(one.name) in scaled and (one.guesses or unexplained):
            found[one.name] = pairing.b.entries[one.holder or ""]
    if pairing.table in found and len({part_of(name) for name in found}) > 2:
        return found  # perhaps a rewrite of the stream itself
    blocks: dict[str | None, dict[int | None, list[str]]] = {}
    for name in found:
        blocks.setdefault(block_of(name), {}).setdefault(expert_of(name), []).append(name)
    return {name: entry for name, entry in found.items() if _may_cancel(name, blocks[block_of(name)], survey)}


def _may_cancel(name: str, block: dict[int | None, list[str]], survey: Survey) -> bool:
    """One change cannot cancel itself. An expert may go unused on the text, so it must look whole by itself."""
    own = block[expert_of(name)]
    guesses = [guess for other in own for guess in survey.matches[other].guesses]
    factors = [guess.value for guess in guesses if guess.kind == "scaled" and guess.value]
    one_way = len({abs(factor) > 1 for factor in factors}) == 1 and min(factors) > 0
    if one_way and len(block) == 1 and len(factors) == len(guesses) == len(own):
        return False  # factors that all point one way
    if expert_of(name) is not None and name not in survey.holds:
        axes = {guess.axis for guess in guesses if guess.order is not None}
        if len(axes) == 1 or any(guess.kind == "replaced" for guess in guesses):
            return False
    return len(own) > 1 or (None in block and len(block) > 1)


def _moves_tokens(guess: Guess) -> bool:
    return (guess.order is not None and guess.axis == 0) or guess.undo is None or "rows scaled" in guess.how


def _is_fitted(found: Match) -> bool:
    """An order is exact, and a factor is not."""
    return found.matrix and any(guess.kind != "reordered" for guess in found.guesses)


def _allowed(matches: list[Match], survey: Survey) -> float:
    """How far apart the outputs may be, given how well the guesses could be fitted."""
    allowed = [FLOAT32_GAP]
    for one in matches:  # faint rows can drown in the rounding, and then stay unmatched
        orders = [guess.order for guess in one.guesses if guess.order is not None]
        allowed += [one.left / 2 for order in orders if len(order.unique()) < len(order)]
    if any(not one.matrix and all(guess.order is None for guess in one.guesses) for one in matches):
        # The other's own vector was put in, which is rounded as its matrices are.
        allowed += [min(4 * one.left, CAST_GAP) for one in matches if one.matrix]
    for one in filter(_is_fitted, matches):
        if one.guesses[-1].undo is None:  # the other's own values were put in, with their rounding
            allowed.append(CAST_GAP if len(matches) > 2 else 0)
        elif one.guesses[-1].value:  # one factor, fitted to all its values
            values = math.prod(survey.pairing.a.tensors[one.name].shape)
            allowed.append(min(1.5 * one.left, CAST_GAP) + 6 * one.left / math.sqrt(values) + 2 * one.left**2)
        else:
            allowed.append(1.5 * one.left)
    return max(allowed)


def _within(before: Tensor, after: Tensor | None, allowed: float) -> bool:
    gap = output_gap(before, after)
    return gap is not None and gap <= allowed


def _scope(parameter: str, finished: list[str], checked: dict[str, Tensor]) -> str:
    """The first output to be checked once this parameter has been used."""
    owner = max((name for name in finished if parameter.startswith(f"{name}.")), key=len, default=LOGITS)
    return next(name for name in finished[finished.index(owner) :] if name in checked)


@torch.no_grad()
def _outputs(ids: list[int], forced: dict[str, Tensor], model: Model) -> tuple[dict[str, Tensor], list[str]]:
    """Those of each table, block and part of a block, and every module in the order in which they finish."""
    outputs: dict[str, Tensor] = {}
    finished: dict[str, None] = {}

    def keep(name: str, checked: bool, _: Any, __: Any, output: Any) -> Any:
        finished[name] = None
        first = output[0] if isinstance(output, tuple | list) and output else output
        if checked and isinstance(first, Tensor) and name not in outputs:
            outputs[name] = first.cpu().clone()
            if name in forced:
                again = forced[name].to(first.device, copy=True)
                return again if first is output else type(output)([again, *output[1:]])
        return None

    with ExitStack() as stack:
        for name, module in model.module.named_modules():
            hook: Callable[..., Any] = partial(keep, name, _is_checked(name, module))
            stack.enter_context(module.register_forward_hook(hook))
        tokens, mask = model.batch_of(ids)
        scores = model.module(input_ids=tokens, attention_mask=mask, use_cache=False).logits[0, ::8].cpu()
    return outputs | {LOGITS: scores - scores.mean(-1, keepdim=True)}, [*finished, LOGITS]


def _is_checked(name: str, module: torch.nn.Module) -> bool:
    block = block_of(f"{name}.weight")
    if block is None:
        return isinstance(module, torch.nn.Embedding)
    return name == block or (name.rpartition(".")[0] == block and any(True for _ in module.children()))
