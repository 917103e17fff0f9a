"""Where a tensor lies, read from its name. A piece is a tensor, or one expert of a stack, as in `experts.down[3]`."""

import re

IN_BLOCK = re.compile(r"((?:.*?\.)??(\d+))\.(.+)")
PIECE = re.compile(r"(.+)\[(\d+)\]")
EXPERT = re.compile(r"\.(\d+)\.|\[(\d+)\]$")


def block_of(name: str) -> str | None:
    """Such as "model.layers.3"."""
    return found[1] if (found := IN_BLOCK.fullmatch(name)) else None


def block_number(name: str) -> int | None:
    return int(found[2]) if (found := IN_BLOCK.fullmatch(name)) else None


def within_block(name: str) -> str:
    return found[3] if (found := IN_BLOCK.fullmatch(name)) else name


def tensor_of(piece: str) -> str:
    return found[1] if (found := PIECE.fullmatch(piece)) else piece


def expert_of(piece: str) -> int | None:
    found = EXPERT.search(within_block(piece)) if "expert" in piece or piece.endswith("]") else None
    return int(found[1] or found[2]) if found else None


def part_of(piece: str) -> str:
    """The same for this tensor in every block and expert, such as "self_attn.q_proj"."""
    return re.sub(r"\.\d+\.", ".*.", within_block(tensor_of(piece))).removesuffix(".weight")


def natural_order(name: str) -> list[tuple[int, str]]:
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"[.\[\]]", name)]
