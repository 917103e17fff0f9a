"""Say whether a checkpoint came out right. Exits 0 if it did, 1 if not, and 2 if it could not be compared."""

import argparse
import math
import re
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from typing import cast

from innerproduct.base.errors import UserError, listing
from innerproduct.base.files import read_memo, to_json, write
from innerproduct.base.paths import comparison_folder
from innerproduct.base.terminal import say, say_refusal
from innerproduct.config.fields import ReportSettings
from innerproduct.results.comparison import QUANTISED, VERDICTS, Comparison, passes
from innerproduct.results.stored import Numbers
from innerproduct.results.stored_comparison import ListedComparison
from innerproduct.text import visible

NUMBERS = "numbers.json"
CONFIRMED = {True: "confirmed", False: "undoing it takes the outputs further", None: "not confirmed by the outputs"}
IN_HUB_CACHE = re.compile(r"models--[^/]*?--([^/]+)/snapshots/[^/]+/?$")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("a", metavar="A", help="the reference: a folder, a GGUF file, or a repo with an optional @revision")
    add("b", metavar="B", help="the checkpoint to judge, named in the same way")
    add("--text", type=Path, metavar="FILE", help="UTF-8 text on which to measure the effect; default: built in")
    add("--allow", type=_verdict, choices=VERDICTS, default=QUANTISED, help="the worst that passes; default: quantised")
    add("--max-kl", type=_limit, metavar="X", help="the largest mean KL that passes, in nats")
    add("--json", action="store_true", help="print the comparison as JSON, and nothing else")
    add("--report", type=Path, metavar="FOLDER", help="also write a short report, with its tables, in this folder")
    add("--costs", action="store_true", help="rank blocks and kinds of matrix by the KL they add; takes a pass each")
    add("--dtype", default="float32", help="in which to run B; default: float32, as A is")
    add("--device", choices=["cpu", "cuda", "mps"], default="cpu")


def _verdict(typed: str) -> str:
    return typed.lower().replace("quantized", QUANTISED)


def _limit(typed: str) -> float:
    try:
        if 0 <= float(typed) <= math.inf:
            return float(typed)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{typed!r} is not a number of 0 or more, such as 0.05")


def compare(
    a: str,
    b: str,
    text: Path | None,
    allow: str,
    max_kl: float | None,
    json: bool,
    report: Path | None,
    costs: bool,
    dtype: str,
    device: str,
) -> int:
    from innerproduct.diff.api import compare_entries, model_entry

    try:
        with redirect_stdout(sys.stderr):
            if report:
                _check_folder(report)
            comparison = compare_entries(model_entry("A", a), model_entry("B", b, dtype), text, costs, device)
            found: ListedComparison = {"a": a, "b": b, **comparison.numbers}
            if report:
                _write_report(comparison, found, report)
    except (UserError, OSError) as error:
        say_refusal(str(error))
        return 2
    except KeyboardInterrupt:
        raise
    except BaseException:  # a Rust library's panic too. Python's own status would be 1, which here means a verdict
        traceback.print_exc()
        return 2
    if json:
        sys.stdout.buffer.write(to_json(found, indent=1).encode(errors="backslashreplace"))
    else:
        print("\n".join(visible(line) for line in _lines(found)))
    if not passes(found, allow, None):
        say(f"Failed: the verdict is {found['verdict']}, and --allow is {allow}.")
    elif not passes(found, allow, max_kl):
        kl = (found["effect"] or {}).get("kl_mean")
        say(f"Failed: --max-kl is {max_kl:g}, and the KL {'could not be measured' if kl is None else f'is {kl:.4g}'}.")
    return 0 if passes(found, allow, max_kl) else 1


def _check_folder(folder: Path) -> None:
    """Only an earlier comparison's report is replaced."""
    held = [name for name in ("report.html", "report.pdf", NUMBERS) if (folder / name).exists()]
    if held and "examined" not in read_memo(folder / NUMBERS):
        raise UserError(f"{folder} already holds {held[0]}, which --report would replace. Name a new folder.")
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Name a folder for --report.")


def _write_report(comparison: Comparison, found: ListedComparison, folder: Path) -> None:
    from innerproduct.config.schema import default_config
    from innerproduct.report.build import build_report
    from innerproduct.report.figures import draw
    from innerproduct.results.outcome import Folder

    a, b = _short_names(found["a"], found["b"])
    named: ListedComparison = {**found, "a": a, "b": b}
    place, usual = comparison_folder(a, b), default_config()
    held = comparison.outcome().files | draw("compare", "plot", named).files
    # No step was run, so it has only those parts of numbers.json that its template reads.
    alone = {"comparisons": [named], "typed": [found["a"], found["b"]], "inputs": usual["inputs"]}
    numbers = cast(Numbers, {**alone, "models": {}, "foundations": {}, "claims": []})
    settings: ReportSettings = {**usual["report"], "title": f"{b} against {a}"}
    files = build_report(numbers, {place: Folder(held)}, settings, "comparison.md")
    files |= {f"{place}/{name}": content for name, content in held.items()}
    for stale in (folder / place).glob("*"):
        if stale.stem in ("tensors", "modules", "positions", "growth"):
            stale.unlink()
    for name, content in ({NUMBERS: to_json(found, indent=1).encode(errors="backslashreplace")} | files).items():
        write(folder / name, content)
    say(f"The report is {folder / 'report.html'}, and report.pdf beside it.")


def _short_names(a: str, b: str) -> list[str]:
    """The last part of each, without its revision; or the last two, where those are the same."""
    typed = [str(Path(text).resolve()) if Path(text).exists() and not Path(text).is_file() else text for text in (a, b)]
    paths = [Path(found[1] if (found := IN_HUB_CACHE.search(text)) else text.partition("@")[0]) for text in typed]
    for count in (1, 2):
        names = [re.sub(r"[^\w.+-]+", "-", "-".join(path.parts[-count:]))[-60:].strip(".+-") for path in paths]
        if all(names) and names[0].lower() != names[1].lower():
            return names
    return ["reference", "candidate"]


def _lines(found: ListedComparison) -> list[str]:
    lines = [found["sentence"]]
    for fault in found["faults"]:
        lines.append(f"  {fault['kind']} ({CONFIRMED[fault['confirmed']]}): {listing(fault['where'], 3)}")
    if (effect := found["effect"]) and effect["perplexity_a"] and effect["perplexity_b"]:
        lines.append(f"  perplexity: {effect['perplexity_a']:,.2f} for A, {effect['perplexity_b']:,.2f} for B")
    if usual := [f"{row['kl']:.2g} for {row['model']}" for row in found.get("usual_kl", [])]:
        lines.append(f"  KL of {found['formats'][1]} on the same text: {listing(usual)}")
    if costs := found.get("costs"):
        blocks = (f"{row['block']} ({row['kl']:.2g})" for row in costs["blocks"][:5] if row["kl"] is not None)
        parts = (f"{row['part']} ({row['kl']:.2g})" for row in costs["parts"][:5] if row["kl"] is not None)
        lines += [f"  blocks that add most KL: {listing(blocks)}", f"  kinds that add most KL: {listing(parts)}"]
    return lines
