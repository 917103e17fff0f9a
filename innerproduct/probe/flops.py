"""Shapes and FLOPs of one forward pass, operation by operation. A multiply-add counts as two FLOPs."""

from __future__ import annotations

import inspect
import math
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from innerproduct.base.errors import describe
from innerproduct.probe import operations as kinds
from innerproduct.probe.cost import AttentionShapes, BlockTrace, Cost, Flops, OperationCost, Traced, Windowed
from innerproduct.probe.operations import Operation, Trace
from innerproduct.probe.structure import Anatomy

if TYPE_CHECKING:
    from innerproduct.probe.architecture import Architecture

COUNTED = (kinds.WEIGHT, kinds.ATTENTION, kinds.MIXING, kinds.CONVOLUTION, kinds.UNKNOWN)
# A model that loops over its tokens is followed this far, and extended from shorter texts beyond.
SPARE_STEPS = 2500
# Long strides first: a model that works in chunks repeats itself only at multiples of its chunk.
STRIDES = (256, 64, 4, 1)
WINDOW_SETTINGS = ("sliding_window", "sliding_window_size", "attention_window_size", "window_size")


class Untraceable(Exception):
    """This architecture cannot be followed without values. The message says why."""


class Costs:
    def __init__(self, architecture: Architecture) -> None:
        self.architecture = architecture
        self.anatomy = architecture.anatomy
        self._traced: dict[tuple[int, int], Traced] = {}
        self._out_of_reach = math.inf
        self._obstacle = ""

    def case(self, batch: int, tokens: int) -> Cost:
        traced = self._try(batch, tokens)
        case = traced or self._extended(batch, tokens)
        context = self.architecture.context
        return {
            "batch": batch,
            "tokens": tokens,
            "past_context": context is not None and tokens > context,
            "extended": traced is None,
            "weight_flops": case["weight_flops"],
            "attention_flops": case["attention_flops"],
            "other_flops": case["other_flops"],
            "unknown_operations": case["unknown_operations"],
            "blocks": [{**block, "attention_share": _share(block)} for block in case["blocks"]],
            "outside_blocks": case["outside_blocks"],
            "attention_share": _share(case),
            **self._windowed(case, tokens),
        }

    def _windowed(self, case: Traced, tokens: int) -> Windowed:
        """transformers multiplies the whole square and masks it. A query need meet only the keys in its window."""
        config, windows, flops = self.architecture.module.config.get_text_config(), [], case["attention_flops"]
        for kind, block in zip(self.anatomy.block_kinds, case["blocks"], strict=True):
            for window in filter(None, (window_of(config, index) for index in kind.blocks if block["attention_flops"])):
                windows.append(window)
                flops -= block["attention_flops"] * max(tokens - window, 0) // tokens
        return {
            "window": max(windows, default=None),
            "windowed_blocks": len(windows),
            "windowed_attention_flops": flops,
            "windowed_attention_share": flops / (flops + case["weight_flops"]) if flops else 0.0,
        }

    def _try(self, batch: int, tokens: int) -> Traced | None:
        if (batch, tokens) not in self._traced and tokens < self._out_of_reach:
            try:
                trace = self.architecture.trace(batch, tokens, SPARE_STEPS)
                self._traced[batch, tokens] = _summary(self.anatomy, trace, batch, tokens)
            except Exception as error:  # a loop too long, or a mask that ends at the model's context
                self._obstacle = describe(error)
                self._out_of_reach = tokens if tokens > 4 else self._out_of_reach
        return self._traced.get((batch, tokens))

    def _extended(self, batch: int, tokens: int) -> Traced:
        for stride in STRIDES:
            # Longest first, so that a stride out of reach costs one attempt.
            samples = [
                self._try(batch, stride * multiple) for multiple in (4, 3, 2, 1) if 4 * stride < self._out_of_reach
            ]
            if len(samples) == 4 and all(samples):
                try:
                    return extend(samples[::-1], Fraction(tokens, stride))
                except ValueError:
                    continue
        raise Untraceable(f"this architecture cannot be traced at {tokens} tokens ({self._obstacle})")


def window_of(config: Any, block: int) -> int | None:
    """How many tokens a block's attention sees at most. A setting that the family does not declare is never read."""
    stated = getattr(config, "layer_types", None) or getattr(config, "attention_layers", None) or []
    kind = str(stated[block]) if block < len(stated) else "sliding"
    names = ["attention_chunk_size"] if "chunked" in kind else WINDOW_SETTINGS * ("sliding" in kind or kind == "local")
    declared = inspect.signature(type(config)).parameters
    return next((size for name in names if name in declared and type(size := getattr(config, name)) is int), None)


def extend(samples: list[Any], position: Fraction) -> Any:
    """Every integer in four like structures, taken at 1, 2, 3 and 4, carried to `position` along a parabola.

    Three fix the parabola. The fourth must lie on it exactly.
    """
    first = samples[0]
    if all(sample == first for sample in samples):
        return first
    if isinstance(first, dict):
        return {key: extend([sample[key] for sample in samples], position) for key in first}
    if isinstance(first, list):
        return [extend(list(items), position) for items in zip(*samples, strict=True)]
    if not all(isinstance(sample, int) for sample in samples):
        raise ValueError("the operations change with the length")
    slope, bend = samples[1] - first, samples[2] - 2 * samples[1] + first
    if samples[3] != first + 3 * slope + 3 * bend:
        raise ValueError("the cost is not quadratic in the length")
    return round(first + slope * (position - 1) + bend * (position - 1) * (position - 2) / 2)


def _share(part: Flops) -> float:
    return part["attention_flops"] / (part["weight_flops"] + part["attention_flops"] or 1)


def _summary(anatomy: Anatomy, trace: Trace, batch: int, tokens: int) -> Traced:
    by_block: dict[int | None, list[Operation]] = {}
    for operation in trace.of_kind(*COUNTED):
        by_block.setdefault(anatomy.block_of(operation.module), []).append(operation)
    head = trace.of_kind(kinds.WEIGHT)[-1]
    blocks: list[BlockTrace] = []
    for kind in anatomy.block_kinds:
        operations = by_block.get(kind.blocks[0], [])
        rows = _rows(anatomy, operations, batch, tokens, head)
        stream = list(trace.ran.get(f"{anatomy.stack}.{kind.blocks[0]}", ())) or None
        attention = _attention([operation for operation in operations if operation.kind == kinds.ATTENTION], batch)
        label, count = kind.label, len(kind.blocks)
        blocks.append(
            {
                "kind": label,
                "count": count,
                "stream": stream,
                "attention": attention,
                **_totals(rows),
                "operations": rows,
            }
        )
    outside = _rows(anatomy, by_block.get(None, []), batch, tokens, head)
    totals = _totals(outside + [row for block in blocks for row in block["operations"] * block["count"]])
    unknown = sorted({operation.name for operation in trace.of_kind(kinds.UNKNOWN)})
    return {**totals, "unknown_operations": unknown, "blocks": blocks, "outside_blocks": outside}


def _totals(rows: list[OperationCost]) -> Flops:
    def total(*wanted: str) -> int:
        return sum(row["flops"] or 0 for row in rows if row["kind"] in wanted)

    return {
        "weight_flops": total(kinds.WEIGHT),
        "attention_flops": total(kinds.ATTENTION),
        "other_flops": total(kinds.MIXING, kinds.CONVOLUTION),
    }


def _rows(
    anatomy: Anatomy, operations: list[Operation], batch: int, tokens: int, head: Operation
) -> list[OperationCost]:
    """One row for each operation, with the turns of a loop added up."""
    rows: dict[tuple[str, str], OperationCost] = {}
    previous = None
    for operation in operations:
        left, right, output = list(operation.left), list(operation.right), list(operation.output)
        name = anatomy.local_name(operation.name).removesuffix(".weight")
        if operation.kind == kinds.WEIGHT:
            name = "output layer" if operation is head else name
            each, rest = divmod(operation.rows, batch * tokens)
            lead = [operation.rows] if rest else [batch, tokens, *([each] if each > 1 else [])]
            left, output = [*lead, operation.inputs], [*lead, operation.outputs]
            right = [*([operation.pieces] if operation.pieces > 1 else []), *operation.stored_shape]
        elif operation.kind == kinds.ATTENTION:
            follows_scores = previous is not None and previous.kind == kinds.ATTENTION
            name = "scores times v" if follows_scores and previous and previous.module == operation.module else "scores"
            left, right, output = (
                _by_head(shape, batch) for shape in (operation.left, operation.right, operation.output)
            )
        elif operation.kind == kinds.MIXING:
            name = f"{anatomy.local_name(operation.module)}: products of activations"
        row = OperationCost(name=name, kind=operation.kind, input=left, operand=right, output=output, flops=0)
        row = rows.setdefault((operation.kind, name), row)
        row["flops"] = None if operation.kind == kinds.UNKNOWN else (row["flops"] or 0) + 2 * operation.multiply_adds
        previous = operation
    return list(rows.values())


def _by_head(shape: tuple[int, ...], batch: int) -> list[int]:
    return [batch, shape[0] // batch, *shape[1:]] if len(shape) == 3 and shape[0] % batch == 0 else list(shape)


def _attention(operations: list[Operation], batch: int) -> AttentionShapes | None:
    if len(operations) < 2 or len(queries := _by_head(operations[0].left, batch)) != 4:
        return None
    scores, mix = operations[:2]
    heads, seen = queries[1], scores.right[-1]
    group = scores.repeats if heads % scores.repeats == 0 else 1
    return {
        "heads": heads,
        "key_value_heads": heads // group,
        "queries_per_key": group,
        "head_size": queries[3],
        "q": queries,
        "k": [batch, heads // group, seen, queries[3]],
        "v": [batch, heads // group, seen, mix.right[-1]],
        "scores": _by_head(scores.output, batch),
        "score_bytes": 2 * math.prod(scores.output),
    }
