"""The benchmarks that need torch in their own process."""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torchinfo
import transformers
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.timing import SMOLLM2, heading, row
from innerproduct.config.entries import Entry
from innerproduct.config.settings import load_config
from innerproduct.config.steps import import_step
from innerproduct.formats.skeleton import read_config
from innerproduct.probe.architecture import Architecture
from innerproduct.probe.loading import load, load_tokenizer
from innerproduct.sources.resolve import Resolver
from innerproduct.sources.source import Source

CONFIG = load_config()
TOKENS = 512


def source_of(entry: Entry) -> Source:
    return Resolver(CONFIG.inputs).resolve([entry])[0]


def smollm2(dtype: str = "float32") -> Source:
    return source_of(Entry("smollm2", SMOLLM2["repo"], SMOLLM2["revision"], dtype=dtype))


def timed(action: Callable[[], Any], repeats: int = 1) -> tuple[Any, float]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = action()
        times.append(time.perf_counter() - start)
    return result, statistics.median(times)


def shapes() -> None:
    source, step = source_of(Entry("llama", architecture="Llama-3.1-70B")), import_step("shapes")
    transformers.LlamaForCausalLM  # noqa: B018 (importing it is not part of the time)
    print(
        timed(
            lambda: step.measure(Architecture(read_config(source)), CONFIG.inputs["batches"], CONFIG.inputs["tokens"])
        )[1]
    )


def models(folder: str, kind: str) -> None:
    """Random weights, for the growth cases."""
    transformers.logging.disable_progress_bar()
    tokenizer = load_tokenizer(smollm2())
    sizes = {"large": (2048, 5632, 28, 32), **{f"tiny{seed}": (32, 48, 2, 4) for seed in range(40)}}
    for seed, (name, (width, inner, blocks, heads)) in enumerate(
        entry for entry in sizes.items() if entry[0].startswith(kind)
    ):
        torch.manual_seed(seed)
        shape = {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": blocks}
        config = transformers.LlamaConfig(
            vocab_size=len(tokenizer), num_attention_heads=heads, num_key_value_heads=4, **shape
        )
        transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(Path(folder, name))
        tokenizer.save_pretrained(Path(folder, name))


def true_multiply_adds(config: Any) -> int:
    """The closed form for GPT-2 and Llama, with no tracing."""
    width, blocks = config.hidden_size, config.num_hidden_layers
    if config.model_type == "gpt2":
        block = 12 * width**2
    else:
        block = (
            2 * width * (width + config.num_key_value_heads * config.head_dim) + 3 * width * config.intermediate_size
        )
    return TOKENS * (blocks * block + width * config.vocab_size) + blocks * 2 * TOKENS**2 * width


def counters() -> None:
    heading(f"Beside other counters (T = {TOKENS})", "Model", "Counter", "Count ÷ true multiply-adds", "Time")
    for entry in (entry for entry in CONFIG.models if entry.name in ("gpt2", "smollm2")):
        source = source_of(entry)
        module = load(source).module
        for counter in (innerproduct, torchinfo_summary, flop_counter_mode):
            count, seconds = timed(lambda: counter(source, module), 3)  # noqa: B023 (called at once)
            row(entry.name, counter.__doc__, f"{count / true_multiply_adds(module.config):.6g}", f"{seconds:.2f} s")


def innerproduct(source: Source, _: Any) -> int:
    """`work` and `shapes`, without weights"""
    architecture = Architecture(read_config(source))
    per_token = import_step("work").measure(architecture).numbers["multiply_adds"]
    [case] = import_step("shapes").measure(architecture, [1], [TOKENS]).numbers["cases"]
    return per_token * TOKENS + case["attention_flops"] // 2


def torchinfo_summary(_: Source, module: Any) -> int:
    """torchinfo"""
    ids = torch.zeros(1, TOKENS, dtype=torch.long)
    return torchinfo.summary(module, input_data=ids, verbose=0, use_cache=False).total_mult_adds


def flop_counter_mode(_: Source, module: Any) -> int:
    """FlopCounterMode"""
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        module(torch.zeros(1, TOKENS, dtype=torch.long), use_cache=False)
    return counter.get_total_flops() // 2


if __name__ == "__main__":
    parts: list[Callable[..., None]] = [shapes, models, counters]
    {part.__name__: part for part in parts}[sys.argv[1]](*sys.argv[2:])
