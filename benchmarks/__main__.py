"""python -m benchmarks [targets] [growth] [counters]"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.timing import SMOLLM2, SNAKEMAKE, Cost, build, cost_of, heading, in_turn, row, target
from innerproduct.base.paths import ROOT

FOUR = [SMOLLM2["repo"], f"{SMOLLM2['repo']}-Instruct", "openai-community/gpt2", "distilbert/distilgpt2"]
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
    whole = build(default, memory=True)  # also downloads the weights, if need be
    inside("models", str(work), "tiny")
    (work / "unimportable").mkdir()
    (work / "unimportable" / "torch.py").write_text("raise SystemExit('torch was imported')")
    (default / "templates" / "chapters").mkdir(parents=True)
    chapter = (ROOT / "templates" / "chapters" / "review.md").read_text()

    def edit_template(repeat: int) -> Cost:
        (default / "templates" / "chapters" / "review.md").write_text(f"{chapter}\nEdit {repeat}.\n")
        return build(default, {"PYTHONPATH": str(work / "unimportable")})

    load, one, edited = in_turn(
        3,
        lambda _: cost_of(sys.executable, "-c", BARE_LOAD, folder=work),
        lambda repeat: build(work / f"one{repeat}", models=[SMOLLM2]),
        edit_template,
    )
    start, *idle = in_turn(
        7,
        lambda _: cost_of(SNAKEMAKE, "--version", folder=work),
        lambda _: build(work / "one0"),
        lambda _: build(default),
    )
    bare = load.seconds
    heading(f"Targets (L = {bare:.1f} s)", "Case", "Measured", "At most", "Met", "Detail")
    target("One model, empty cache", one.seconds / bare, 2.5, "L", f"{one.seconds:.1f} s")
    for case, cost in zip(("one model", "default config"), idle, strict=True):
        detail = f"{cost.seconds:.2f} s against {start.seconds:.2f} s"
        target(f"Nothing changed, {case}", cost.seconds / start.seconds, 1.4, "×", detail)
    detail = f"{edited.seconds:.1f} s, with torch unimportable"
    target("A template edited, default config", edited.seconds / bare, 1, "L", detail)

    four = [{"name": repo.rpartition("/")[2], "repo": repo} for repo in FOUR]
    serial, parallel = (build(work / f"cores{n}", cores=n, models=four, threads=1).seconds for n in (1, 2))
    if len({(work / f"cores{n}" / "results" / "numbers.json").read_bytes() for n in (1, 2)}) != 1:
        raise SystemExit("Another number of cores gave other numbers.")
    detail = f"{parallel:.1f} s against {serial:.1f} s, the same bytes"
    target("Four models with `threads: 1`, `--cores 2` against `--cores 1`", parallel / serial, 0.7, "×", detail)
    many = build(work / "many", models=[{"name": f"m{n}", "path": str(work / f"tiny{n}")} for n in range(40)]).seconds
    target("40 tiny models", many / bare, 8, "L", f"{many:.1f} s")
    seconds = float(inside("shapes")[0])
    target("Shapes of Llama-3.1-70B, 8 cases", seconds / bare, 0.5, "L", f"{seconds:.2f} s")
    print(f"\nThe default config takes {whole.seconds:.0f} s, and {whole.peak_gb:.1f} GB at its peak.")


def growth(work: Path) -> None:
    inside("models", str(work), "large")
    heading("Growth", "Case", "Time", "Peak memory")

    def show(case: str, **settings: Any) -> None:
        cost = build(work / "run", memory=True, **settings)
        shutil.rmtree(work / "run")
        row(case, f"{cost.seconds:.1f} s", f"{cost.peak_gb:.2f} GB")

    show("SmolLM2-135M (0.54 GB of weights in float32), 3 words", models=[SMOLLM2])
    show("The same with 300 words", models=[SMOLLM2], inputs={"words": [f" word{count}" for count in range(300)]})
    claims = "".join(f"  - {{number: work.blocks, published: {count}}}\n" for count in range(10_000))
    files = [work / f"claims{place}.yaml" for place in range(10)]
    for file in files:
        file.write_text(f"model: smollm2\nclaims:\n{claims}")
    show("The same with 100,000 claims", models=[SMOLLM2], claims=list(map(str, files)))
    for dtype, size in (("float32", 5.7), ("bfloat16", 2.9)):
        large = {"name": "large", "path": str(work / "large"), "dtype": dtype}
        show(f"1.4B random weights ({size} GB in {dtype})", models=[large])


def counters(_: Path) -> None:
    print("\n".join(inside("counters")))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (targets, growth, counters)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
