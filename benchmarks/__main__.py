"""python -m benchmarks [targets] [growth] [counters]

This process never imports torch: a child starts with its parent's memory, which would spoil the peaks.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from benchmarks.timing import SMOLLM2, SNAKEMAKE, Cost, build, cost_of, heading, median, row, target
from innerproduct.paths import DEFAULT_CONFIG, ROOT

BARE_LOAD = (
    "from transformers import AutoModelForCausalLM as M, AutoTokenizer as T\n"
    f"at = dict(pretrained_model_name_or_path={SMOLLM2['repo']!r}, revision={SMOLLM2['revision']!r})\n"
    "T.from_pretrained(**at, local_files_only=True), M.from_pretrained(**at, local_files_only=True)"
)


def inside(*arguments: str) -> list[str]:
    command = [sys.executable, "-m", "benchmarks.inside", *arguments]
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()


def targets(work: Path) -> None:
    default = work / "default"
    whole = build(default)  # also downloads the weights, if need be
    bare = median(lambda _: cost_of(sys.executable, "-c", BARE_LOAD, folder=work), 5).seconds
    heading(f"Targets (L = {bare:.1f} s)", "Case", "Measured", "At most", "Met", "Detail")

    one = median(lambda repeat: build(work / f"one{repeat}", models=[SMOLLM2]), 3)
    target("One model, empty cache", one.seconds / bare, 3, "L", f"{one.seconds:.1f} s")
    weighted = [entry for entry in yaml.safe_load(DEFAULT_CONFIG.read_text())["models"] if "architecture" not in entry]
    three = median(lambda repeat: build(work / f"three{repeat}", models=weighted, compare=[]), 3)
    further = (three.seconds - one.seconds) / (len(weighted) - 1)
    target("Each further model", further / bare, 1, "L", f"{further:.1f} s")

    start = median(lambda _: cost_of(SNAKEMAKE, "--version", folder=work), 7).seconds
    for case, folder in (("one model", work / "one0"), ("default config", default)):
        idle = median(lambda _, folder=folder: build(folder), 7).seconds  # type: ignore[misc]
        target(f"Nothing changed, {case}", idle / start, 1.6, "×", f"{idle:.2f} s against {start:.2f} s")

    (work / "torch.py").write_text("raise SystemExit('torch was imported')")
    (default / "templates" / "chapters").mkdir(parents=True)
    chapter = (ROOT / "templates" / "chapters" / "review.md").read_text()

    def edit_template(repeat: int) -> Cost:
        (default / "templates" / "chapters" / "review.md").write_text(f"{chapter}\nEdit {repeat}.\n")
        return build(default, {"PYTHONPATH": str(work)})

    edited = median(edit_template, 3).seconds
    target("A template edited, default config", edited / bare, 1, "L", f"{edited:.1f} s, with torch unimportable")

    share, detail = inside("flips")
    target("The flip sweep, in bfloat16", float(share), 0.1, "×", detail)
    seconds = float(inside("shapes")[0])
    target("Shapes of Llama-3.1-70B, 8 cases", seconds / bare, 0.5, "L", f"{seconds:.2f} s")
    weights = float(inside("size")[0])
    peak = max(whole.peak_gb, three.peak_gb)
    target("Peak memory beyond the weights", peak - weights, 1.5, "GB", f"{peak:.2f} GB in all, default config")


def growth(work: Path) -> None:
    inside("models", str(work))
    heading("Growth", "Case", "Time", "Peak memory")

    def show(case: str, **settings: object) -> None:
        cost = build(work / "run", None, **settings)
        shutil.rmtree(work / "run")
        row(case, f"{cost.seconds:.1f} s", f"{cost.peak_gb:.2f} GB")

    show("SmolLM2-135M (0.54 GB of weights in float32), 3 words", models=[SMOLLM2])
    show("The same with 300 words", models=[SMOLLM2], inputs={"words": [f" word{count}" for count in range(300)]})
    for dtype, size in (("float32", 5.7), ("bfloat16", 2.9)):
        large = {"name": "large", "path": str(work / "large"), "dtype": dtype}
        show(f"1.4B random weights ({size} GB in {dtype})", models=[large])
    for count in (4, 40):
        show(f"{count} tiny models", models=[{"name": f"m{n}", "path": str(work / f"tiny{n}")} for n in range(count)])


def counters(_: Path) -> None:
    print("\n".join(inside("counters")))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (targets, growth, counters)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
