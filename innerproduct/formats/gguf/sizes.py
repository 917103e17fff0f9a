"""The settings that every architecture has, with llama.cpp's defaults."""

from dataclasses import dataclass

from innerproduct.base import limits
from innerproduct.formats.gguf.binary import Placed
from innerproduct.formats.gguf.metadata import REQUIRED, Metadata

KV_HEADS, ROTATED = ".attention.head_count_kv", ".rope.dimension_count"


@dataclass(frozen=True)
class Sizes:
    blocks: int
    context: int
    width: int
    inner: int  # of the feed-forward part
    heads: int
    kv_heads: int
    head: int  # its width
    rotated: int  # how many of a head's numbers
    longest: int  # axis of any tensor, which no size can pass


def read_sizes(meta: Metadata, tensors: dict[str, Placed]) -> Sizes:
    blocks = meta.whole(".block_count", most=limits.LAYERS)
    # Twice, so that a setting that is merely wrong is reported with the tensors that it does not fit.
    longest = 2 * max(max(placed.shape) for placed in tensors.values())

    def common(key: str, default: int = REQUIRED) -> int:
        """A block without attention has no heads."""
        values = set(meta.per_block(key, blocks, default)) - ({0} if meta.architecture == "lfm2" else set())
        if len(values) != 1:
            raise meta.cannot_follow(key, "transformers needs the same in every block")
        if not 0 < (value := values.pop()) <= longest:
            raise meta.cannot_follow(key, "no tensor in the file is near that size")
        return value

    width = meta.whole(".embedding_length", most=longest)
    heads = common(".attention.head_count")
    kv_heads = common(KV_HEADS, heads)
    head = meta.whole(".attention.key_length", width // heads, most=longest // heads)
    if not head or heads % kv_heads:
        raise meta.cannot_follow(".attention.head_count", f"it does not go with {kv_heads} KV heads and width {width}")
    if meta.whole(".attention.value_length", width // heads) != head:
        raise meta.refusal(f"has keys of {head} numbers, and another attention.value_length. Convert the model again.")
    rotated = meta.whole(ROTATED, head, least=0, most=head)
    context = meta.whole(".context_length", most=longest if meta.architecture == "gpt2" else 2**32)
    return Sizes(blocks, context, width, common(".feed_forward_length"), heads, kv_heads, head, rotated, longest)
