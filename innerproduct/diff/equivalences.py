"""Tell rewrites that keep the function from faults that look the same: neurons or heads reordered, scales folded.

No architecture is known here. The reference is rewritten as the edits say, and each part of each block is given the
input that it had before. Where its output is the same too, the edits within it cancel.
"""

import itertools
import math
import statistics
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from innerproduct.diff import thresholds as th
from innerproduct.diff.align import Entries, View
from innerproduct.diff.kl import LOGITS, Runner, first_output, output_gap
from innerproduct.diff.names import block_of, expert_of, part_of, tensor_of
from innerproduct.diff.pair import Edit, flat
from innerproduct.diff.tensor_diff import TensorDiff
from innerproduct.diff.verdict import Severity
from innerproduct.diff.weights_diff import Diffs, WeightsDiff
from innerproduct.formats.protocol import ALL
from innerproduct.probe.model import Model
from innerproduct.results.comparison import CHANGED, ROUNDING

PROBE_TOKENS = 96


def find_equivalences(weights: WeightsDiff, runner: Runner, ids: list[int]) -> Diffs:
    """The pieces whose edits, taken together, change nothing, each with the level of what is then left of it."""
    if not (candidates := _candidates(weights)):
        return {}
    alignment, pieces, ids = weights.alignment, weights.pieces, ids[:PROBE_TOKENS]
    source = replace(alignment.sides[0].source, dtype="float32")
    before, finished = runner.run(source, alignment.sides[0].parameters, partial(_outputs, ids, {}))
    outside = any(block_of(name) is None for name in candidates)

    def attempt(model: Model) -> tuple[dict[str, Tensor], Tensor | None]:
        return _outputs(ids, before, model)[0], _outputs(ids, {}, model)[0][LOGITS] if outside else None

    source = replace(source, settings=source.settings | alignment.rewritten_settings)
    after, scores = runner.run(source, View(alignment.a | candidates), attempt)
    scopes: dict[str, list[TensorDiff]] = defaultdict(list)
    for name in candidates:
        scopes[_scope(alignment.parameter[tensor_of(name)], finished, before)].append(pieces[name])
    kept = [found for scope, some in scopes.items() if _cancel(some, before[scope], after.get(scope)) for found in some]
    # A rewrite of the stream itself changes every block's output, and shows only in the scores.
    every = [pieces[name] for name in candidates]
    if outside and _cancel(every, before[LOGITS], scores, th.REWRITE_GAP_IN_SCORES):
        kept = every
    return {found.name: found if found.matrix else _as_folded(found, kept, weights) for found in kept}


def _candidates(weights: WeightsDiff) -> Entries:
    """What the reference's pieces would be after the rewrites that may have been made."""
    alignment, differ, pieces, found = weights.alignment, weights.differ, weights.pieces, Entries()
    loaded = [pieces[name] for name in alignment.a if pieces[name].holder and not pieces[name].new_rows]
    loaded = [piece for piece in loaded if piece.left < math.inf and (piece.moved < math.inf or not piece.matrix)]
    # Some factor can be fitted to any training. It is part of a rewrite only beside an edit that training cannot make.
    grave = {block_of(piece.name) for piece in loaded if piece.has(Severity.FAULT)}
    for piece in (piece for piece in loaded if piece.level != CHANGED or block_of(piece.name) in grave):
        kinds = {edit.kind for edit in piece.edits}
        # Rows of tokens can be wrong without this text's showing it.
        of_tokens = piece.name in (alignment.table, alignment.head) and any(map(_moves_tokens, piece.edits))
        if kinds and kinds <= {"reordered", "scaled", "replaced"} and piece.holder == piece.name and not of_tokens:
            found[piece.name] = differ.rewritten(piece)
    routed = {block_of(name) for name in found if expert_of(name) is None}
    for name, held in weights.holds.items():
        if name in pieces and expert_of(name) is not None and block_of(held) == block_of(name) in routed:
            found[name] = differ.rewritten(pieces[held]) if pieces[held].holder == name else alignment.a[held]
    # What is folded into a matrix comes out of a vector, which may then look like anything.
    scaled = {block_of(name) for name in found if _is_fitted(pieces[name])}
    steps = [piece.step for piece in loaded if piece.matrix and piece.level == CHANGED]
    trained = 2 * len(steps) > sum(piece.matrix for piece in loaded)
    by_training = th.MATRIX_STANDS_OUT * statistics.median(steps) if trained else 0
    for piece in (piece for piece in loaded if not piece.matrix and block_of(piece.name) in scaled):
        if piece.edits or (piece.level == CHANGED and piece.step > by_training):
            found[piece.name] = alignment.b[piece.holder or piece.name]
    if alignment.table in found and len({part_of(name) for name in found}) > 2:
        return found  # perhaps a rewrite of the stream itself
    blocks: dict[str | None, dict[int | None, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name in found:
        blocks[block_of(name)][expert_of(name)].append(name)
    return {name: entry for name, entry in found.items() if _may_cancel(name, blocks[block_of(name)], weights)}


def _may_cancel(name: str, block: dict[int | None, list[str]], weights: WeightsDiff) -> bool:
    """One change cannot cancel itself. An expert may go unused on the text, so it must look whole by itself."""
    own = block[expert_of(name)]
    edits = [edit for other in own for edit in weights.pieces[other].edits]
    factors = [edit.value for edit in edits if edit.kind == "scaled" and edit.value]
    one_way = len({abs(factor) > 1 for factor in factors}) == 1 and min(factors) > 0
    if one_way and len(block) == 1 and len(factors) == len(edits) == len(own):
        return False
    if expert_of(name) is not None and name not in weights.holds:
        axes = {edit.axis for edit in edits if edit.order is not None}
        if len(axes) == 1 or any(edit.kind == "replaced" for edit in edits):
            return False
    return len(own) > 1 or (None in block and len(block) > 1)


def _moves_tokens(edit: Edit) -> bool:
    by_row = edit.factors is not None and bool((edit.factors[0] != 1).any())
    return by_row or edit.kind == "replaced" or (edit.kind == "reordered" and edit.axis == 0)


def _is_fitted(piece: TensorDiff) -> bool:
    return piece.matrix and any(edit.kind != "reordered" for edit in piece.edits)


def _cancel(pieces: list[TensorDiff], before: Tensor, after: Tensor | None, most: float = math.inf) -> bool:
    """Are the outputs as near as they can be, given how well the edits could be fitted?"""
    allowed = [th.REWRITE_GAP]
    for piece in pieces:  # faint rows can drown in the rounding, and then stay unmatched
        orders = [edit.order for edit in piece.edits if edit.order is not None]
        allowed += [piece.left / 2 for order in orders if len(order.unique()) < len(order)]
    if any(not piece.matrix and all(edit.order is None for edit in piece.edits) for piece in pieces):
        # The other's own vector was put in, which is rounded as its matrices are.
        allowed += [min(th.FOLD_ERROR_BY_GAP * piece.left, th.REWRITE_CAST_GAP) for piece in pieces if piece.matrix]
    for piece in filter(_is_fitted, pieces):
        if piece.edits[-1].kind == "replaced":  # the other's own values were put in, with their rounding
            allowed.append(th.REWRITE_CAST_GAP if len(pieces) > 2 else 0)
        elif piece.edits[-1].value:  # one factor, fitted to all its values
            error = th.FIT_ERRORS * piece.left / math.sqrt(math.prod(piece.shape)) + 2 * piece.left**2
            allowed.append(min(th.FIT_IN_OUTPUT * piece.left, th.REWRITE_CAST_GAP) + error)
        else:
            allowed.append(th.FIT_IN_OUTPUT * piece.left)
    gap = output_gap(before, after)
    return gap is not None and gap <= min(max(allowed), most)


def _as_folded(vector: TensorDiff, kept: list[TensorDiff], weights: WeightsDiff) -> TensorDiff:
    """An output hides one wrong gain among many, so each must also mirror the factor of its row or column."""
    if vector.level != CHANGED and not any(edit.kind == "replaced" for edit in vector.edits):
        return vector
    a, b = (flat(side[vector.name].read(ALL)) for side in (weights.alignment.a, weights.alignment.b))
    for matrix in (piece for piece in kept if block_of(piece.name) == block_of(vector.name) and piece.matrix):
        if any(edit.kind == "replaced" for edit in matrix.edits):  # a rotation, which was held to the outputs alone
            return replace(vector, level=ROUNDING)
        sides = [side for edit in matrix.edits for side in edit.factors or () if side.shape == a.shape]
        # Some families store a gain less 1. A factor for rows and one for columns are each known only up to a constant.
        for factors, power, offset in itertools.product(sides, (1, -1), (0, 1)):
            mirrored = (a + offset) * factors**power
            mirrored *= ((b + offset) / mirrored).nanmedian()
            allowed = max(th.FOLD_ERROR, th.FOLD_ERROR_BY_GAP * matrix.left) * mirrored.abs()
            if ((b + offset - mirrored).abs() <= allowed.clamp(min=th.FOLD_ERROR * float(allowed.median()))).all():
                return replace(vector, level=ROUNDING)
    return replace(vector, level=CHANGED)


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
        finished[name], first = None, first_output(output)
        if checked and first is not None and name not in outputs:
            outputs[name] = first.cpu().clone()
            if name in forced:
                again = forced[name].to(first.device, copy=True)
                return again if first is output else type(output)([again, *output[1:]])
        return None

    with ExitStack() as stack:
        for name, module in model.module.named_modules():
            stack.enter_context(module.register_forward_hook(partial(keep, name, _is_checked(name, module))))
        tokens, mask = model.batch_of(ids)
        scores = model.module(input_ids=tokens, attention_mask=mask, use_cache=False).logits[0, ::8].cpu()
    return outputs | {LOGITS: scores - scores.mean(-1, keepdim=True)}, [*finished, LOGITS]


def _is_checked(name: str, module: torch.nn.Module) -> bool:
    block = block_of(f"{name}.weight")
    if block is None:
        return isinstance(module, torch.nn.Embedding)
    return name == block or (name.rpartition(".")[0] == block and any(True for _ in module.children()))
