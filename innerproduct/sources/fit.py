"""Whether weights fit in memory, and text in a model's context."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import psutil

from innerproduct.base import limits
from innerproduct.base.errors import TooLong, UserError
from innerproduct.formats.container import ModelConfig
from innerproduct.sources.source import Source

CONTEXT_SETTINGS = ["max_position_embeddings", "n_positions", "max_seq_len", "max_target_positions", "n_ctx"]
CGROUP, OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For version 2, then 1: the folder, the files with the limit and the use, and what starts the counts of cached files.
CGROUP_FILES = [
    ("", "memory.max", "memory.current", ""),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
]
LIBRARIES = 350_000_000  # PyTorch, transformers and a tokenizer
BUFFERS = 50_000_000  # what a module holds besides the checkpoint's tensors
WORKING = 250_000_000  # kept clear for a pass's activations and a step's own arithmetic


def loaded_bytes(values: int, dtype: str, settings: ModelConfig) -> int:
    if dtype == "auto":
        dtype = str(settings.get("dtype") or settings.get("torch_dtype") or "float32")
    return values * (2 if "16" in dtype else 4)


def free_memory() -> int:
    """In a container the host's figure is too high."""
    return min([psutil.virtual_memory().available, *_left_in_groups()])


def worker_bytes(source: Source, memory: int | None) -> int:
    """What a worker with this model will take, where it may take `memory`. A streamed one takes it all."""
    whole = LIBRARIES + WORKING + source.loaded_bytes + BUFFERS
    return min(whole, free_memory() if memory is None else memory)


def room_for_weights(memory: int | None) -> int:
    """Asked by the worker itself, whose libraries are then no longer part of what is free."""
    return free_memory() if memory is None else memory - LIBRARIES


def check_one_block(source: Source, memory: int | None) -> None:
    """From the settings alone, and erring low. Loading checks again, on the real shapes."""
    text = source.settings.get("text_config") or source.settings
    rows, width, blocks = (
        next((text[name] for name in names if type(text.get(name)) is int and text[name] > 0), 0)
        for names in (["vocab_size"], ["hidden_size", "n_embd"], ["num_hidden_layers", "n_layer"])
    )
    if rows and width and blocks:
        table = min(loaded_bytes(rows * width, source.dtype, source.settings), source.loaded_bytes)
        block = max(source.loaded_bytes - 2 * table, 0) * 4 // (5 * blocks)
        blocks_that_stay(table, [block], (free_memory() if memory is None else memory) - LIBRARIES, source.dtype)


def blocks_that_stay(outside: int, blocks: list[int], room: int, dtype: str, held: int = 0) -> int:
    """How many of the first blocks can stay in memory beside the rest of the model, while the others take turns."""
    if held + outside + sum(blocks) + WORKING <= room:
        return len(blocks)
    largest = max(blocks, default=0)
    if outside + largest > room:
        half = "" if "16" in dtype else "`dtype: bfloat16` to halve that, or "
        raise UserError(
            f"even read block by block it needs at least {(LIBRARIES + outside + largest) / 1e9:,.2f} GB of memory "
            f"with dtype {dtype}, for its tables, one block and PyTorch. Beside the other processes, "
            f"{max(LIBRARIES + room, 0) / 1e9:,.2f} GB is left for it. Free memory or raise `memory_gb`, "
            f"or set {half}`weights: false` for shapes only."
        )
    # With room to spare, since it only saves time: reading holds a tensor's stored form too, and a step may keep one.
    spare = room - held - outside - 2 * largest - 2 * WORKING
    return sum(total <= spare for total in accumulate(blocks))


def _left_in_groups() -> Iterator[int]:
    """Under each cgroup limit on this process or a group above it. Cached files are given up on demand."""
    with suppress(OSError):
        for line in OWN_GROUPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            root, limit, use, cached = CGROUP_FILES[bool(controllers)]
            for above in (Path(group), *Path(group).parents):
                folder = CGROUP / root / above.relative_to("/")
                with suppress(OSError, ValueError):  # no such group in this container's view, or "max"
                    left = int((folder / limit).read_text()) - int((folder / use).read_text())
                    counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    yield left + sum(int(counts.get(f"{cached}{kind}_file", 0)) for kind in ("active", "inactive"))


def context_length(settings: ModelConfig) -> int | None:
    text_settings = settings.get("text_config") or settings
    lengths = (text_settings.get(name) for name in CONTEXT_SETTINGS)
    return next((length for length in lengths if isinstance(length, int) and length > 0), None)


def check_length(setting: str, tokens: int, context: int | None) -> None:
    if context is not None and tokens > context:
        raise TooLong(f"{setting} is {tokens} tokens long, past the model's context of {context} tokens. Shorten it.")
    if tokens > limits.PROMPT_TOKENS:
        raise TooLong(f"{setting} is {tokens} tokens long; the limit is {limits.PROMPT_TOKENS}. Shorten it.")
