"""Whether weights fit in memory, and text in a model's context."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from innerproduct.base import limits
from innerproduct.base.errors import UserError

CONTEXT_SETTINGS = ["max_position_embeddings", "n_positions", "max_seq_len", "max_target_positions", "n_ctx"]
CGROUP = Path("/sys/fs/cgroup")


def loaded_bytes(values: int, dtype: str, settings: dict[str, Any]) -> int:
    if dtype == "auto":
        dtype = str(settings.get("dtype") or settings.get("torch_dtype") or "float32")
    return values * (2 if "16" in dtype else 4)


def free_memory() -> int:
    free = psutil.virtual_memory().available
    # In a container the host's figure is too high.
    with suppress(OSError, ValueError):
        free = min(free, int((CGROUP / "memory.max").read_text()))
    return free


def check_memory(needed: int, dtype: str, free: int | None = None) -> None:
    free = free_memory() if free is None else free
    if needed > free:
        half = "" if "16" in dtype else "`dtype: bfloat16` to halve that, or "
        raise UserError(
            f"its weights need {needed / 1e9:,.1f} GB of memory with dtype {dtype}, and {free / 1e9:,.1f} GB is free. "
            f"Set {half}`weights: false` for shapes only."
        )


def context_length(settings: dict[str, Any]) -> int | None:
    text_settings = settings.get("text_config") or settings
    lengths = (text_settings.get(name) for name in CONTEXT_SETTINGS)
    return next((length for length in lengths if isinstance(length, int) and length > 0), None)


def check_length(setting: str, tokens: int, context: int | None) -> None:
    if context is not None and tokens > context:
        raise UserError(f"{setting} is {tokens} tokens long, past the model's context of {context} tokens. Shorten it.")
    if tokens > limits.PROMPT_TOKENS:
        raise UserError(f"{setting} is {tokens} tokens long; the limit is {limits.PROMPT_TOKENS}. Shorten it.")
