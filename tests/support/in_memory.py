"""Tiny models that are never saved, and steps run on them."""

import torch

from innerproduct.model import Model
from innerproduct.pipeline.tasks import run_step
from tests.support import tiny
from tests.support.direct import INPUTS, STEPS

PROMPT = "I put my money in the bank of France"  # longer than the tiny models' windows
# Values other than 1, which would hide a factor that was forgotten.
CHANGES = {
    "granite": {"residual_multiplier": 0.3},
    "falcon_h1": {"ssm_out_multiplier": 0.7, "attention_out_multiplier": 1.6},
}


def model_of(family="llama", dtype=torch.float32, tokenizer=None, **changes):
    module = tiny.module(family, **CHANGES.get(family, {}), **changes).to(dtype)
    module.set_experts_implementation("eager")
    return Model(module, tokenizer or tiny.tokenizer())


def run(step, model, **inputs):
    given = INPUTS | {"prompt": PROMPT} | inputs
    return run_step(
        step, {"model": model, **{name: given[name] for name in STEPS[step].inputs if name in given}}
    ).stored()
