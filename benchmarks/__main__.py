"""python -m benchmarks [targets] [growth] [counters]

This process never imports torch: a child starts with its parent's memory, which would spoil the peaks.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from benchmarks.timing import SMOLLM2, SNAKEMAKE, Cost, build, cost_of, heading, in_turn, row, target
from innerproduct.base.paths import DEFAULT_CONFIG, ROOT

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
    weighted = [entry for entry in yaml.safe_load(DEFAULT_CONFIG.read_text())["models"] if "architecture" not in entry]
    (work / "unimportable").mkdir()
    (work / "unimportable" / "torch.py").write_text("raise SystemExit('torch was imported')")
    (default / "templates" / "chapters").mkdir(parents=True)
    chapter = (ROOT / "templates" / "chapters" / "review.md").read_text()

    def edit_template(repeat: int) -> Cost:
        (default / "templates" / "chapters" / "review.md").write_text(f"{chapter}\nEdit {repeat}.\n")
        return build(default, {"PYTHONPATH": str(work / "unimportable")})

    load, one, three, edited = in_turn(
        5,
        lambda _: cost_of(sys.executable, "-c", BARE_LOAD, folder=work),
        lambda repeat: build(work / f"one{repeat}", models=[SMOLLM2]),
        lambda repeat: build(work / f"three{repeat}", models=weighted, compare=[]),
        edit_template,
    )
    start, *idle = in_turn(
        9,
        lambda _: cost_of(SNAKEMAKE, "--version", folder=work),
        lambda _: build(work / "one0"),
        lambda _: build(default),
    )

    bare, further = load.seconds, (three.seconds - one.seconds) / (len(weighted) - 1)
    heading(f"Targets (L = {bare:.1f} s)", "Case", "Measured", "At most", "Met", "Detail")
    target("One model, empty cache", one.seconds / bare, 3, "L", f"{one.seconds:.1f} s")
    target("Each further model", further / bare, 1, "L", f"{further:.1f} s")
    for case, cost in zip(("one model", "default config"), idle, strict=True):
        detail = f"{cost.seconds:.2f} s against {start.seconds:.2f} s"
        target(f"Nothing changed, {case}", cost.seconds / start.seconds, 1.6, "×", detail)
    detail = f"{edited.seconds:.1f} s, with torch unimportable"
    target("A template edited, default config", edited.seconds / bare, 1, "L", detail)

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
