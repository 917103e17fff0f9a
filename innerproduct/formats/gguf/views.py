"""How each of the original's tensors is got from a stored one: a right conversion undone, so that a wrong one shows."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from innerproduct.base import limits
from innerproduct.base.errors import listing
from innerproduct.formats.gguf.binary import Placed
from innerproduct.formats.gguf.families import Family
from innerproduct.formats.gguf.metadata import Metadata
from innerproduct.formats.gguf.sizes import Sizes

NAME = re.compile(r"(?:blk\.(?P<block>0|[1-9][0-9]{0,5})\.)?(?P<part>.+)\.(?P<kind>weight|bias)")


@dataclass(frozen=True)
class View:
    placed: Placed
    rows: range  # of the stored tensor, with all axes but the last taken as one; of a vector, its numbers
    shape: tuple[int, ...]  # once read
    swap: tuple[int, int, int, int] | None = None  # the rows are laid out in this shape, and its middle axes swapped
    transposed: bool = False
    less_one: bool = False


def views_of(meta: Metadata, tensors: dict[str, Placed], family: Family, sizes: Sizes) -> dict[str, View]:
    views: dict[str, View] = {}
    strange = []
    for name, placed in tensors.items():
        found = dict(_originals(name, placed, family, sizes))
        if not found or found.keys() & views.keys():
            strange.append(f"{name:.80}")
        views |= found
        if len(views) > limits.MODULES:
            raise meta.refusal(f"holds more than {limits.MODULES:,} matrices, which is the limit. Check the file.")
    if strange:
        raise meta.refusal(
            f"holds {listing(strange)}, which a {family.model_type} model has no place for here. To measure it "
            "without would give wrong numbers. Use the original checkpoint."
        )
    return views


def _originals(name: str, placed: Placed, family: Family, sizes: Sizes) -> Iterator[tuple[str, View]]:
    if not (match := NAME.fullmatch(name)):
        return
    block, kind, names = match["block"], match["kind"], family.names
    table, prefix = (names.outside, "") if block is None else (names.inside, f"{names.prefix}.{block}.")
    stacked = "_exps" in name
    if len(placed.shape) not in ((3,) if stacked else (1, 2)) or (stacked and placed.shape[0] > limits.EXPERTS):
        return
    shape = placed.shape[1:] if stacked else placed.shape
    for part, rows in _unfused(match["part"], shape[0], table, sizes).items():
        if part not in table or (kind == "bias" and part not in names.biased):
            return
        for expert in range(placed.shape[0] if stacked else 1):
            first = expert * shape[0] + rows.start
            view = View(placed, range(first, first + len(rows)), (len(rows), *shape[1:]))
            yield f"{prefix}{table[part].format(expert)}.{kind}", _undone(view, part, block is not None, family, sizes)


def _unfused(part: str, rows: int, table: dict[str, str], sizes: Sizes) -> dict[str, range]:
    """The converter has options to join matrices that have the same input."""
    q, k = sizes.heads * sizes.head, sizes.kv_heads * sizes.head
    if part == "attn_qkv" and part not in table and rows == q + 2 * k:
        return {"attn_q": range(q), "attn_k": range(q, q + k), "attn_v": range(q + k, rows)}
    if part == "ffn_gate_up_exps" and rows % 2 == 0:
        return {"ffn_gate_exps": range(rows // 2), "ffn_up_exps": range(rows // 2, rows)}
    return {part: range(rows)}


def _undone(view: View, part: str, in_block: bool, family: Family, sizes: Sizes) -> View:
    """Rows that do not come in whole heads keep their order: such a tensor is reported by its shape."""
    rows = len(view.rows)
    if family.interleaves and part in ("attn_q", "attn_k"):
        swap = (rows // sizes.head, sizes.head // 2, 2, 1)
    elif family.groups_qkv and part == "attn_qkv":
        swap = (1, 3, sizes.heads, sizes.head)
    elif family.transposes and in_block and len(view.shape) == 2:
        return replace(view, shape=view.shape[::-1], transposed=True)
    elif part == "ffn_gate_inp_shexp" and len(view.shape) == 1:  # llama-quantize drops its axis of length 1
        return replace(view, shape=(1, rows))
    elif part == "shortconv.conv":
        return replace(view, shape=(rows, 1, *view.shape[1:]))
    else:
        return replace(view, less_one=family.adds_one and part.endswith("norm"))
    return replace(view, swap=swap) if math.prod(swap) == rows else view
