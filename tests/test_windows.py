"""Attention's count with a sliding window, against the keys that each block's mask really lets a query see."""

import pytest
import torch

from tests.support import direct, tiny

TOKENS = 12


@pytest.mark.parametrize(
    ("family", "changes", "window"),
    [
        ("mistral", {}, 4),
        ("gemma2", {}, 4),
        ("gemma3_text", {"sliding_window": 40}, 40),
        ("qwen2", {"sliding_window": 4}, None),
        ("qwen2", {"sliding_window": 4, "use_sliding_window": True, "max_window_layers": 1}, 4),
        ("llama", {"sliding_window": 4}, None),
        ("gpt_neo", {"window_size": 5, "attention_types": [[["global", "local"], 1]], "num_layers": 2}, 5),
    ],
)
def test_the_windowed_count_is_that_of_the_keys_seen(tmp_path, family, changes, window):
    model = tiny.module(family, **changes)
    source = direct.source_of(tiny.save(tmp_path, model))
    [case] = direct.measure("shapes", source, batches=[1], tokens=[TOKENS])["cases"]
    model.set_attn_implementation("eager")
    patterns = model(torch.arange(TOKENS)[None], output_attentions=True).attentions
    seen = sum(int((pattern[0, 0, -1] > 0).sum()) for pattern in patterns)
    assert case["window"] == window
    assert case["windowed_attention_flops"] * TOKENS * len(patterns) == case["attention_flops"] * seen
