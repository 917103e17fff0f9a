"""python -m benchmarks.patching [PYTHON]

PYTHON is that of an environment with transformer-lens. Without it, the baseline is one whole pass for each head.
"""

import json
import statistics
import subprocess
import sys
from functools import partial

import torch
from torch import Tensor

import innerproduct as ip
from benchmarks.inside import timed
from benchmarks.timing import heading, row
from innerproduct.model import Example, Model, Patch
from innerproduct.step import default_input

THREADS = 2
TRANSFORMER_LENS = """
import json, sys, time
import torch
from transformer_lens import TransformerBridge, patching

torch.set_grad_enabled(False)
torch.set_num_threads(int(sys.argv[1]))
prompts, twins, answers = map(torch.tensor, json.load(sys.stdin))
model = TransformerBridge.boot_transformers("openai-community/gpt2", device="cpu")
model.enable_compatibility_mode()
def lead(logits):
    both = logits[:, -1].gather(1, answers)
    return (both[:, 0] - both[:, 1]).mean()
start = time.perf_counter()
_, cache = model.run_with_cache(prompts)
leads = patching.get_act_patch_attn_head_out_all_pos(model, twins, cache, lead)
print(json.dumps([leads.flatten().tolist(), time.perf_counter() - start]))
"""


def theirs(python: str, examples: list[Example]) -> tuple[list[float], float]:
    answers = [[word.id for word in (example.target, example.rival) if word] for example in examples]
    given = json.dumps([[example.prompt for example in examples], [example.twin for example in examples], answers])
    command = [python, "-I", "-c", TRANSFORMER_LENS, str(THREADS)]
    printed = subprocess.run(command, input=given, text=True, stdout=subprocess.PIPE, check=True).stdout
    leads, seconds = json.loads(printed.splitlines()[-1])
    return leads, seconds


def by_whole_passes(model: Model, examples: list[Example], patches: list[Patch]) -> list[float]:
    cache = model.run_with_cache([example.prompt for example in examples], sites=["z"])[1]

    def put_in(patch: Patch, z: Tensor) -> None:
        z[:, :, patch.head] = cache[patch.site][:, :, patch.head]

    def lead(patch: Patch) -> float:
        logits = model.run_with_hooks([e.twin or [] for e in examples], {patch.site: partial(put_in, patch)})[:, -1]
        pairs = zip(logits, examples, strict=True)
        return statistics.fmean(float(scores[e.target.id] - scores[e.rival.id]) for scores, e in pairs if e.rival)

    return [*map(lead, patches)]


def main(python: str | None = None) -> None:
    torch.set_num_threads(THREADS)
    model = ip.load("openai-community/gpt2")
    examples = [model.tokens.example(**case) for case in default_input("cases")]
    # The first time also finds the sites, and is the one that is compared.
    patches = [Patch(("z", block), head) for block in range(12) for head in range(12)]
    found, seconds = timed(lambda: model.patch(examples, patches))
    other, slower = theirs(python, examples) if python else timed(lambda: by_whole_passes(model, examples, patches))
    gaps = [abs(found.leads[patch] - lead) for patch, lead in zip(patches, other, strict=True)]

    heading("Patching GPT-2's 144 heads, on 8 prompts", "Baseline", "Its time", "Ours", "Faster by", "Largest gap")
    baseline = "TransformerLens" if python else "One whole pass for each head"
    gap = max(gaps) / (found.lead - found.twin_lead)
    row(baseline, f"{slower:.1f} s", f"{seconds:.1f} s", f"{slower / seconds:.1f} ×", f"{gap:.1g} of the lead")


if __name__ == "__main__":
    main(*sys.argv[1:])
