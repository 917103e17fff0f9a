"""python -m benchmarks.series [CHECKPOINTS]"""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.__main__ import BARE_LOAD
from benchmarks.timing import build, cost_of, heading, row, target
from innerproduct.base.paths import ROOT

SAVE = """
import sys, torch
from tests.support import tiny

module = tiny.module(max_position_embeddings=256)
for step in range(1, int(sys.argv[2]) + 1):
    for weight in module.state_dict().values():
        weight += 0.01 * torch.randn_like(weight)
    tiny.save(f"{sys.argv[1]}/checkpoint-{100 * step}", module)
"""


def main(work: Path, count: int) -> None:
    subprocess.run([sys.executable, "-c", SAVE, work / "run", str(count)], cwd=ROOT, check=True)
    bare = cost_of(sys.executable, "-c", BARE_LOAD, folder=work).seconds
    whole = {"name": "run", "path": str(work / "run")}
    quick = whole | {"steps": ["surprise", "copying"]}
    heading(f"A series of {count} tiny checkpoints (L = {bare:.1f} s)", "Case", "Measured", "At most", "Met", "Detail")

    seconds = build(work / "quick", models=[quick]).seconds
    target("`steps: [surprise, copying]`", seconds / bare, 4, "L", f"{seconds:.1f} s")
    default = build(work / "default", models=[whole])
    for folder, case, detail in (
        ("quick", "Its page", ""),
        ("default", "The page with the default steps", f"{default.seconds:.0f} s"),
    ):
        target(case, (work / folder / "results" / "report.html").stat().st_size / 1e6, 4, "MB", detail)

    heading("Memory of a series", "Checkpoints", "Peak")
    for some in (max(count // 10, 2), count):
        listed = quick | {"revisions": [f"checkpoint-{100 * step}" for step in range(1, some + 1)]}
        row(some, f"{build(work / f'memory{some}', memory=True, models=[listed]).peak_gb:.2f} GB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 50)
