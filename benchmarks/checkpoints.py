"""python -m benchmarks.checkpoints [FILE]

A model larger than its memory against the same one held whole. With FILE, also the cases of benchmarks/gguf.py.
"""

import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks import gguf
from benchmarks.timing import SMOLLM2, build, heading, target

MEMORY_GB = 2
# 3.04 GB in float32. Random values serve, since only time and memory are read off.
WRITE_LARGE = f"""
import sys, torch, transformers as t
sizes = dict(hidden_size=2048, intermediate_size=5632, num_hidden_layers=15, num_key_value_heads=4, vocab_size=49152)
with torch.device("meta"):
    model = t.LlamaForCausalLM(t.LlamaConfig(**sizes, tie_word_embeddings=True))
model.to_empty(device="cpu").tie_weights()
torch.manual_seed(0)
for parameter in model.requires_grad_(False).parameters():
    parameter.uniform_(-0.03, 0.03) if parameter.ndim > 1 else parameter.fill_(1)
model.save_pretrained(sys.argv[1])
t.AutoTokenizer.from_pretrained({SMOLLM2["repo"]!r}, revision={SMOLLM2["revision"]!r}).save_pretrained(sys.argv[1])
"""


def watched_build(folder: Path, **settings: Any) -> tuple[float, float]:
    """Seconds, and the peak in GB of all the run's processes together, with shared pages counted once."""
    peak, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.5):
            with suppress(psutil.Error):
                held = (child.memory_full_info() for child in psutil.Process().children(recursive=True))
                peak.append(sum(getattr(info, "pss", info.uss) for info in held))

    threading.Thread(target=watch, daemon=True).start()
    try:
        return build(folder, **settings).seconds, max(peak) / 1e9
    finally:
        done.set()


def larger_than_memory(work: Path) -> None:
    subprocess.run([sys.executable, "-c", WRITE_LARGE, work / "large"], check=True, capture_output=True)
    models = [{"name": "large", "path": str(work / "large")}]
    whole, whole_gb = watched_build(work / "whole", models=models)
    streamed, streamed_gb = watched_build(work / "streamed", models=models, memory_gb=MEMORY_GB)
    if len({(work / run / "results" / "numbers.json").read_bytes() for run in ("whole", "streamed")}) != 1:
        raise SystemExit("The streamed run gave other numbers.")
    case = f"3 GB of float32 weights with `memory_gb: {MEMORY_GB}`"
    target(f"{case}: memory", streamed_gb, MEMORY_GB, "GB", f"{whole_gb:.2f} GB held whole")
    target(f"{case}: time", streamed / whole, 2.5, "×", f"{streamed:.1f} s against {whole:.1f} s, the same numbers")


if __name__ == "__main__":
    heading("Checkpoints", "Case", "Measured", "At most", "Met", "Detail")
    with tempfile.TemporaryDirectory() as scratch:
        larger_than_memory(Path(scratch))
        for file in sys.argv[1:]:
            gguf.main(Path(file).resolve(), Path(scratch))
