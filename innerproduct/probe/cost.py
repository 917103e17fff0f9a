"""What `costs.case` gives, as the step `shapes` stores it."""

from typing import TypedDict


class OperationCost(TypedDict):
    name: str
    kind: str
    input: list[int]
    operand: list[int]
    output: list[int]
    flops: int | None  # an operator without a rule has no count, which is not a count of zero


class AttentionShapes(TypedDict):
    heads: int
    key_value_heads: int
    queries_per_key: int
    head_size: int
    q: list[int]
    k: list[int]
    v: list[int]
    scores: list[int]
    score_bytes: int  # in bfloat16


class Flops(TypedDict):
    weight_flops: int
    attention_flops: int
    other_flops: int


class BlockTrace(Flops):
    kind: str
    count: int
    stream: list[int] | None
    attention: AttentionShapes | None
    operations: list[OperationCost]


class BlockCost(BlockTrace):
    attention_share: float


class Traced(Flops):
    """All its numbers are whole, so that they can be extended to a longer text."""

    unknown_operations: list[str]
    blocks: list[BlockTrace]
    outside_blocks: list[OperationCost]


class Windowed(TypedDict):
    window: int | None
    windowed_blocks: int
    windowed_attention_flops: int
    windowed_attention_share: float


class Cost(Flops, Windowed):
    """Of one batch size and length."""

    batch: int
    tokens: int
    past_context: bool
    extended: bool
    unknown_operations: list[str]
    blocks: list[BlockCost]
    outside_blocks: list[OperationCost]
    attention_share: float
