"""Many prompts, in as few passes as memory allows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from innerproduct.base import limits
from innerproduct.base.errors import UserError
from innerproduct.probe.model import Model
from innerproduct.probe.residual.following import follow
from innerproduct.probe.residual.shares import NOT_FINITE, SAME_TOKEN, Shares, split_leads
from innerproduct.sources.fit import check_length

# A pass holds no more tokens than the longest prompt allowed, and so many numbers for each step of the stream.
KEPT_VALUES = 2**24
MOST_PROMPTS = 256
MOST_PADDING = 256  # tokens that one longer prompt may add to the others, past which a further pass is cheaper


@dataclass(frozen=True)
class Case:
    ids: tuple[int, ...]
    target: int
    rival: int | None


def read_case(model: Model, case: dict[str, Any], setting: str) -> tuple[Case | str, dict[str, Any]]:
    """The case as tokens, or why it has no lead; and what to record about it."""
    ids = model.tokens.encode(case["prompt"], f"{setting}.prompt")
    bos = model.tokenizer.bos_token_id
    has_bos = bos is not None and bos < len(model.table)
    if case.get("bos") and has_bos and ids[0] != bos:
        ids = [bos, *ids]
        check_length(f"inputs.{setting}.prompt, with its BOS,", len(ids), model.tokens.context)
    words = {side: model.tokens.word(case[side], f"{setting}.{side}") for side in ("target", "rival") if side in case}
    about = {
        "tokens": len(ids),
        "bos": ids[0] == bos,
        "bos_missing": bool(case.get("bos")) and not has_bos,
        "in_pieces": any(len(word.ids) > 1 or word.after_space for word in words.values()),
        "after_space": any(word.after_space for word in words.values()),
        **{f"{side}_scored": word.pieces[word.first] for side, word in words.items()},
    }
    target, rival = words["target"].id, words["rival"].id if "rival" in words else None
    if any(word.id == model.tokenizer.unk_token_id and word.unknown for word in words.values()):
        return "the tokenizer does not know the target or the rival", about
    return SAME_TOKEN if target == rival else Case(tuple(ids), target, rival), about


def read_cases(model: Model, cases: list[dict[str, Any]], lenient: bool) -> list[tuple[Case | str, dict[str, Any]]]:
    """`lenient` is for cases that the user did not choose, and that need not suit this model."""
    read: list[tuple[Case | str, dict[str, Any]]] = []
    for index, case in enumerate(cases):
        try:
            read.append(read_case(model, case, f"cases[{index}]"))
        except Exception as error:  # tokenizers raises this very class for text that it cannot spell
            if not lenient:
                raise
            too_long = isinstance(error, UserError) and "context" in str(error)
            read.append(("the model's context is too short" if too_long else "the tokenizer cannot spell it", {}))
    return read


def split_cases(model: Model, cases: list[Case]) -> dict[Case, Shares | str]:
    found: dict[Case, Shares | str] = {}
    for batch in _batches(model, sorted(dict.fromkeys(cases), key=lambda case: len(case.ids))):
        seen = follow(model, [list(case.ids) for case in batch], model.any_anatomy(batch[0].ids[0]))
        shares = split_leads(model, seen, seen.scores, [(case.target, case.rival) for case in batch])
        for case, one, finite in zip(batch, shares, seen.scores.isfinite().all(1).tolist(), strict=True):
            found[case] = one if finite else NOT_FINITE
    return found


def _batches(model: Model, shortest_first: list[Case]) -> Iterator[list[Case]]:
    if not shortest_first:
        return
    blocks = len(model.any_anatomy(shortest_first[0].ids[0]).blocks)
    most = min(MOST_PROMPTS, KEPT_VALUES // (model.table.shape[1] * max(blocks, 1)))
    # LongRoPE turns every prompt of a batch by other angles, once the longest passes this length.
    rope = getattr(model.module.config.get_text_config(), "rope_parameters", None) or {}
    switch = rope.get("original_max_position_embeddings", 0) if rope.get("rope_type") == "longrope" else 0
    batch: list[Case] = []
    for case in shortest_first:
        full = len(batch) >= most or (len(batch) + 1) * len(case.ids) > limits.PROMPT_TOKENS
        before, length = len(batch[-1].ids) if batch else 0, len(case.ids)
        if batch and (full or len(batch) * (length - before) > MOST_PADDING or before <= switch < length):
            yield batch
            batch = []
        batch.append(case)
    yield batch
