"""What a comparison stores beside its verdict: each tensor, setting and module, and each position of the text."""

import csv
import math
import statistics
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import torch

from innerproduct.base.files import digest
from innerproduct.base.tables import Rows
from innerproduct.diff import thresholds as th
from innerproduct.diff.align import OLD_BUFFER
from innerproduct.diff.config_diff import differences, settings_of
from innerproduct.diff.kl import Divergence, Windows
from innerproduct.diff.names import block_number, natural_order, part_of, tensor_of
from innerproduct.diff.pair import evenly, flat, ratio
from innerproduct.diff.quant_check import low_rank
from innerproduct.diff.runs import Runs
from innerproduct.diff.tensor_diff import TensorDiff
from innerproduct.diff.weights_diff import WeightsDiff
from innerproduct.formats.container import ModelConfig
from innerproduct.formats.protocol import Stored
from innerproduct.probe.tokens import Tokens
from innerproduct.results.comparison import CHANGED, IDENTICAL, ROUNDING
from innerproduct.results.outcome import plain
from innerproduct.results.stored_comparison import Evidence, Movement, Row, TensorChange
from innerproduct.sources.source import Source
from innerproduct.text import dtype_name

USUAL_KL = Path(__file__).with_name("usual_kl.csv")
RANKED = 3  # matrices of each kind whose change is taken apart
BINS, DISAGREEMENTS, CONTEXT = 32, 8, 8
Tables = dict[str, Rows]


def numbers_only(a: Source, b: Source, reason: str) -> Evidence:
    """In place of `in_detail`, where the tensors cannot be set side by side."""
    config = differences(a.settings, b.settings) if a.settings.get("model_type") == b.settings.get("model_type") else []
    return {"numbers_only": reason, "tensors": [], "first_divergence": None, "config": config}


def in_detail(weights: WeightsDiff, runs: Runs, settings_differ: bool) -> tuple[Evidence, Tables]:
    first, second, rows = runs.first, runs.second, _tensor_rows(weights)
    # A tied output layer may be stored or left out, and it is the same model.
    one_sided = [row["name"] for row in rows if row["change"] in ("missing", "added")]
    copies = [name for name in one_sided if second and name == first.tied_head == second.tied_head]
    changed = {row["name"] for row in rows if row["change"] not in ("identical", "cast")} - {*copies}
    casts = [found.cast for found in weights.in_place.values() if found.cast and found.moved]
    outputs, modules = runs.on_the_prompt(changed, casts, settings_differ)
    facts = [_tokenizer_facts(side.loaded, runs.request.prompt) for side in (runs.vocabulary.a, runs.vocabulary.b)]
    return {
        "numbers_only": None,
        "counts": dict(Counter(row["change"] for row in rows).most_common()),
        "copies": copies,
        "dtypes": runs.dtypes,
        **outputs,
        "config": differences(*(settings_of(side.config) for side in runs.alignment.sides)),
        "tokenizer": differences(*facts),
        "same_ids": facts[0]["ids of the prompt"] == facts[1]["ids of the prompt"],
        "tensors": rows,
    }, {"modules": modules, "tensors": rows}


def along_the_text(runs: Runs, measured: bool) -> tuple[Evidence, Tables]:
    found, windows, tokens = runs.as_it_is, runs.windows, runs.tokens
    if found is None or not measured or found.mean == math.inf:
        return {"by_position": [], "disagreements": []}, {}
    numbers = Evidence(by_position=_by_position(found, windows), disagreements=_disagreements(found, windows, tokens))
    return numbers, {"positions": _position_rows(found, windows, tokens)}


def _tensor_rows(weights: WeightsDiff) -> list[TensorChange]:
    """Of every tensor in the files, used or not, against the one of its own name."""
    (a, b), pieces, rows = weights.alignment.stored, defaultdict(list), []
    for name, found in weights.in_place.items():
        pieces[tensor_of(name)].append(found)
    for name in sorted({*a, *b}, key=natural_order):
        change, relative, detail = "missing" if name in a else "added", None, ""
        if name in a and name in b:
            change, detail = _change(pieces[name], a[name].stored, b[name].stored)
            norms = [found.norms for found in pieces[name]]
            moved = ratio(math.hypot(*(norm.moved for norm in norms)), math.hypot(*(norm.a for norm in norms)))
            relative = 0.0 if change == "identical" else moved if a[name].shape == b[name].shape else None
            held = weights.pieces.get(weights.holds.get(name, ""))
            if change == "changed" and held and held.cast:
                detail = f"it holds the reference's {held.name}"
        elif OLD_BUFFER.search(name):
            continue
        block, part = block_number(name), part_of(name)
        rows.append(
            TensorChange(name=name, change=change, relative=plain(relative), detail=detail, block=block, part=part)
        )
    return rows


def _change(pieces: list[TensorDiff], a: Stored, b: Stored) -> tuple[str, str]:
    """Named only where that holds exactly, or but for a cast."""
    exact = {
        found.edits[0].change if len(found.edits) == 1 and found.level == ROUNDING else None
        for found in pieces
        if found.level != IDENTICAL
    }
    named = exact.pop() if len(exact) == 1 else None
    if a.shape != b.shape and not (named and named[0] == "transposed"):
        kept = pieces and pieces[0].new_rows and pieces[0].cast
        rows = f", and the first {min(a.shape[0], b.shape[0]):,} rows are kept" if kept else ""
        return "reshaped", f"{[*a.shape]} became {[*b.shape]}{rows}"
    before, after = ("float32" if stored.grid else stored.format for stored in (a, b))
    if all(found.cast for found in pieces):
        if before == after and all(found.level == IDENTICAL for found in pieces):
            return "identical", ""
        through = dtype_name(max(pieces, key=lambda found: found.moved).cast)
        return "cast", f"{before} to {after}" if before != after else f"rounded through {through}"
    if named and (named[0] == "permuted" or all(found.edits for found in pieces)):
        return named
    if any(found.norms.moved == math.inf for found in pieces):
        return "changed", "not all its values are finite"
    return "changed", "" if any(found.norms.a for found in pieces) else "it was all zeros"


def movements(weights: WeightsDiff) -> list[Movement]:
    """Of what was trained or merged, a row for each kind of tensor: matrices first, and the largest move first."""
    parts, totals, rows = defaultdict(list), Counter(map(part_of, weights.pieces)), []
    for found in weights.sound:
        if found.level == CHANGED and found.left < math.inf:
            parts[part_of(found.name)].append(found)
    for part, some in parts.items():
        gaps = [found.left if found.edits or found.moved == math.inf else found.moved for found in some]
        ranks = [_rank(some[0], weights)]
        ranks += [_rank(some[int(place)], weights) for place in evenly(len(some), RANKED)[1:] if ranks[0]]
        rows.append(
            Movement(
                part=part,
                changed=len(some),
                of=totals[part],
                matrix=some[0].matrix,
                relative=statistics.median(gaps),
                largest=max(gaps),
                rank=max(ranks) if all(ranks) else None,
            )
        )
    return sorted(rows, key=lambda row: (not row["matrix"], -row["relative"]))


def _rank(found: TensorDiff, weights: WeightsDiff) -> int:
    """0 where it has no low rank. Beside quantising, the low-rank part may be the lesser one."""
    if not found.matrix or found.edits or found.new_rows or found.holder is None:
        return 0
    a, b, rows = weights.differ.a[found.name], weights.differ.b[found.holder], weights.differ.slices(found.shape)[0]
    share = th.RANK_BESIDE_ROUNDING if b.stored.grid else th.RANK_ALONE
    return low_rank(flat(a.read(rows)), flat(b.read(rows)), share) or 0


def _tokenizer_facts(tokenizer: Any, prompt: str) -> ModelConfig:
    return {
        "ids of the prompt": tokenizer(prompt, verbose=False)["input_ids"],
        "adds a BOS token": tokenizer("a")["input_ids"][:1] == [tokenizer.bos_token_id],
        "tokens": len(tokenizer),
        "vocabulary (digest)": digest(tokenizer.get_vocab())[:12],
        "chat template (digest)": digest(tokenizer.chat_template)[:12] if tokenizer.chat_template else None,
        **{f"{role} token": getattr(tokenizer, f"{role}_token") for role in ("bos", "eos", "pad", "unk")},
    }


def _by_position(found: Divergence, windows: Windows) -> list[Row]:
    """Mean KL by how much of its window a model has read. A fault of rope or window grows along it."""
    places = torch.tensor([place for window in windows for place in range(1, len(window))])
    width = -(-int(places.max()) // BINS)
    bins = [(places > start) & (places <= start + width) for start in range(0, int(places.max()), width)]
    return [
        {"first": int(places[some].min()), "last": int(places[some].max()), "kl": float(found.kl[some].mean())}
        for some in bins
    ]


def _disagreements(found: Divergence, windows: Windows, tokens: Tokens) -> list[Row]:
    """Not within a character, where no reader could follow."""

    def is_whole(ids: list[int]) -> bool:
        return "\ufffd" not in tokens.tokenizer.decode(ids)

    places, rows = [(window, place) for window in windows for place in range(1, len(window))], list[Row]()
    for at in found.kl.argsort(descending=True, stable=True).tolist():
        if len(rows) == DISAGREEMENTS or found.kl[at] < th.KL_NOISE:
            break
        window, place = places[at]
        starts = range(max(place - CONTEXT, 0), place)  # a window may itself begin within a character
        after = next((window[start:place] for start in starts if is_whole(window[start:place])), None)
        if after and is_whole([window[place]]):
            row: Row = {"after": tokens.text(*after), "next": tokens.text(window[place])}
            for side, letter in enumerate("ab"):
                row[f"top_{letter}"] = tokens.text(int(found.top[side, at]))
                row[f"probability_{letter}"] = float(found.top_chance[side, at])
            rows.append(row | {"kl": float(found.kl[at])})
    return rows


def _position_rows(found: Divergence, windows: Windows, tokens: Tokens) -> list[Row]:
    """`token` is the last that the models have read, and `next` the one that came."""
    places = [
        (number, place, *window[place - 1 : place + 1])
        for number, window in enumerate(windows)
        for place in range(1, len(window))
    ]
    texts = {
        id_: tokens.text(id_) for id_ in {*found.top.flatten().tolist(), *(id_ for window in windows for id_ in window)}
    }
    return [
        {"window": number, "position": place, "next": texts[after], "kl": kl, "same_top": top_a == top_b}
        | {"token": texts[token], "token_id": token, "next_id": after, "top_a": texts[top_a], "top_b": texts[top_b]}
        for (number, place, token, after), kl, top_a, top_b in zip(
            places, found.kl.tolist(), *found.top.tolist(), strict=True
        )
    ]


def usual_kl(stored_as: str) -> list[Row]:
    """What this format costs other models, on the built-in text. benchmarks/usual_kl.py measures the table."""
    with USUAL_KL.open(encoding="utf-8", newline="") as stream:
        return [row for row in csv.DictReader(stream, quoting=csv.QUOTE_NONNUMERIC) if row["format"] == stored_as]
