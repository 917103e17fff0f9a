"""A trial of `compare` on real weights and real quantised files.

    python -m benchmarks.trial --gguf FOLDER --llama-bin FOLDER [CASE ...]

The first folder holds distilgpt2-F16.gguf, pythia-F16.gguf and smollm2-F16.gguf, made by llama.cpp's
convert_hf_to_gguf.py. The second holds llama-quantize. The table goes to standard output, and each case's sentence
and faults go to standard error.
"""

import argparse
import re
import shutil
import sys
import traceback
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import innerproduct
from benchmarks.trial_cases import CASES, Case
from benchmarks.trial_copies import Copy, download
from innerproduct.results.comparison import IDENTICAL, QUANTISED, ROUNDING, Comparison

TEXT = Path(__file__).with_name("trial_text.txt")
PASSED, NAMED, UNNAMED = "passed though broken", "named", "stopped but not named"
RIGHT, FALSE_ALARM, ERROR = "passed", "false alarm", "error"


def build(case: Case, scratch: Path, gguf: Path, llama_bin: Path) -> Path:
    folder = shutil.copytree(download(case.model), scratch / "copy", copy_function=shutil.copyfile)
    copy = Copy(folder, gguf / f"{case.model}-F16.gguf", llama_bin / "llama-quantize")
    case.build(copy)
    return copy.path


def score(case: Case, comparison: Comparison) -> str:
    passed = comparison.verdict in (IDENTICAL, ROUNDING, QUANTISED)
    if case.pattern is None:
        return RIGHT if passed else FALSE_ALARM
    if passed:
        return PASSED
    mentions = (" ".join([*fault.where, fault.summary]) for fault in comparison.faults)
    return NAMED if any(re.search(case.pattern, mention, re.IGNORECASE) for mention in mentions) else UNNAMED


def judge(case: Case, checkpoint: Path, text: Path) -> tuple[str, str]:
    """The verdict and its score. An error is counted apart: it neither passes a checkpoint nor names a fault."""
    try:
        comparison = innerproduct.compare(str(download(case.model)), str(checkpoint), text=text)
    except Exception:
        traceback.print_exc()
        return "none", ERROR
    print(f"{case.name}: {comparison.sentence}", file=sys.stderr)
    for fault in comparison.faults:
        print(f"  {fault.kind} in {', '.join(fault.where)}: {fault.summary}", file=sys.stderr)
    return comparison.verdict, score(case, comparison)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="all of them if none is named")
    parser.add_argument("--gguf", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--llama-bin", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--text", type=Path, default=TEXT, metavar="FILE")
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in CASES]:
        parser.error(f"no case is named {', '.join(unknown)}. The cases are {', '.join(CASES)}")
    cases = [CASES[name] for name in options.cases or CASES]

    scores: Counter[str] = Counter()
    print("| Case | Model | Verdict | Result |\n|---|---|---|---|")
    for case in cases:
        with TemporaryDirectory() as scratch:
            verdict, result = judge(case, build(case, Path(scratch), options.gguf, options.llama_bin), options.text)
        scores[result] += 1
        print(f"| {case.name} | {case.model} | {verdict} | {result} |", flush=True)

    broken = sum(case.pattern is not None for case in cases)
    print(f"\n- Broken and passed: {scores[PASSED]} of {broken}")
    print(f"- Broken and named: {scores[NAMED]} of {broken}")
    print(f"- False alarms: {scores[FALSE_ALARM]} of {len(cases) - broken}")
    print(f"- Errors: {scores[ERROR]} of {len(cases)}")


if __name__ == "__main__":
    main()
