"""python -m benchmarks.cases"""

import itertools
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import cost_of, heading, row

NAMES = "John Mary Tom James Dan Sid Martin Amy Paul Anna Kate Mark Lucy Sam Jane Bob Eve Max Ann Joe Ben Tim Kim"
# Prints the step's own time, and its tokens.
MEASURE = """
import time, torch, innerproduct as ip
torch.set_num_threads(2)
model = ip.load("EleutherAI/pythia-70m")
start = time.perf_counter()
cases = ip.measure("cases", model, cases={"file": "cases.jsonl"}).numbers["cases"]
print(time.perf_counter() - start, sum(case["tokens"] for case in cases))
"""


def main(work: Path) -> None:
    heading("Cases from a file, on Pythia-70m", "Cases", "Tokens", "Time", "For each token", "Peak memory")
    for count in (1000, 10_000):
        names = itertools.islice(itertools.permutations(NAMES.split(), 3), count)
        cases = [{"prompt": f"{c} saw {a} and {b}. {a} met", "target": f" {b}", "rival": f" {a}"} for a, b, c in names]
        (work / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
        peak = cost_of(sys.executable, "-c", MEASURE, folder=work, memory=True).peak_gb
        seconds, tokens = map(float, (work / "benchmark.log").read_text().splitlines()[-1].split())
        row(f"{count:,}", f"{tokens:,.0f}", f"{seconds:.1f} s", f"{seconds / tokens * 1e3:.2f} ms", f"{peak:.2f} GB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
