"""`innerproduct compare` against a bare transformers script that loads both models and works out the same KL."""

import sys
import tempfile
from pathlib import Path

from benchmarks.timing import SMOLLM2, cost_of, heading, target
from innerproduct.base.paths import PACKAGE

PAIR = (
    f"{SMOLLM2['repo']}@{SMOLLM2['revision']}",
    "HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac",
)
BARE = """
import sys, torch, transformers
named = [dict(zip(("pretrained_model_name_or_path", "revision"), typed.split("@"))) for typed in sys.argv[2:]]
ids = transformers.AutoTokenizer.from_pretrained(**named[0])(open(sys.argv[1], encoding="utf-8").read())["input_ids"]
models = [transformers.AutoModelForCausalLM.from_pretrained(**name, dtype=torch.float32) for name in named]
kls = []
with torch.no_grad():
    for window in torch.tensor([ids]).split(512, 1):
        a, b = (model(window).logits[0, :-1].log_softmax(1) for model in models)
        kls.append((a.exp() * (a - b)).sum(1))
print(float(torch.cat(kls).mean()))
"""


def main() -> None:
    ours = (str(Path(sys.executable).with_name("innerproduct")), "compare", *PAIR, "--allow", "changed")
    bare = (sys.executable, "-c", BARE, str(PACKAGE / "diff" / "text.txt"), *PAIR)
    heading("SmolLM2-135M against its fine-tune", "Case", "Measured", "At most", "Met", "Detail")
    with tempfile.TemporaryDirectory() as scratch:
        costs, said = [], []
        for command in (ours, bare):
            costs.append(cost_of(*command, folder=Path(scratch), memory=True))
            said.append(Path(scratch, "benchmark.log").read_text().strip())
    mine, theirs = costs
    target("Time", mine.seconds / theirs.seconds, 1.3, "× bare", f"{mine.seconds:.0f} s against {theirs.seconds:.0f} s")
    peaks = f"{mine.peak_gb:.2f} GB against {theirs.peak_gb:.2f} GB"
    target("Peak memory", mine.peak_gb / theirs.peak_gb, 1, "× bare", peaks)
    print(f"\n{said[0]}\nThe bare script's KL: {said[1].splitlines()[-1]}")


if __name__ == "__main__":
    main()
