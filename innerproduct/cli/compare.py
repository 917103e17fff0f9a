"""Say whether a checkpoint came out right. Exits 0 if it did, 1 if not, and 2 if it could not be compared."""

import argparse
import math
import re
import shutil
import subprocess
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from innerproduct.base.errors import UserError, listing
from innerproduct.base.files import read_json, read_text, to_json, write
from innerproduct.base.paths import OWN_CONFIG, RESULTS
from innerproduct.base.terminal import say, say_refusal
from innerproduct.results.comparison import QUANTISED, VERDICTS, passes
from innerproduct.results.numbers import Numbers
from innerproduct.results.outcome import Outcome
from innerproduct.text import visible

GENERATED = "# Written by `innerproduct compare --report`, which writes it afresh each time.\n"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("a", metavar="A", help="the reference: a folder, a GGUF file, or a repo with an optional @revision")
    add("b", metavar="B", help="the checkpoint to judge, named in the same way")
    add("--text", type=Path, metavar="FILE", help="UTF-8 text on which to measure the effect; default: built in")
    add("--allow", type=_verdict, choices=VERDICTS, default=QUANTISED, help="the worst that passes; default: quantised")
    add("--max-kl", type=_limit, metavar="X", help="the largest mean KL that passes, in nats")
    add("--json", action="store_true", help="print the comparison as JSON, and nothing else")
    add("--report", type=Path, metavar="FOLDER", help="also build the whole report on the two, in this folder")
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


def compare(a: str, b: str, allow: str, max_kl: float | None, json: bool, report: Path | None, **how: Any) -> int:
    try:
        with redirect_stdout(sys.stderr):
            found = _through_report(a, b, report, **how) if report else _directly(a, b, **how)
    except (UserError, OSError) as error:
        say_refusal(str(error))
        return 2
    except Exception:  # Python's own status would be 1, which here means a verdict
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


def _directly(a: str, b: str, text: Path | None, costs: bool, dtype: str, device: str) -> Numbers:
    from innerproduct.diff.api import compare_entries, model_entry

    found = compare_entries(model_entry("A", a), model_entry("B", b, dtype), text, costs, device)
    return {"a": a, "b": b, **found.numbers}


def _through_report(a: str, b: str, folder: Path, text: Path | None, costs: bool, dtype: str, device: str) -> Numbers:
    import yaml

    from innerproduct.diff.api import model_entry, only_one

    names = [re.sub(r"[^\w.+-]+", "-", Path(one).name)[-60:].strip(".+-") for one in (a, b)]
    names = names if all(names) and names[0].lower() != names[1].lower() else ["reference", "candidate"]
    models = [model_entry(names[0], a), model_entry(names[1], b, dtype)]
    for model in models:
        only_one(model)
    config, numbers = folder / OWN_CONFIG, folder / RESULTS / "numbers.json"
    if not (config.is_file() and config.read_bytes().startswith(GENERATED.encode())):
        held = [name for name in (OWN_CONFIG, RESULTS, "report.html", "report.pdf") if (folder / name).exists()]
        if held:
            raise UserError(f"{folder} already holds {held[0]}, which --report would replace. Name a new folder.")
    settings = {"models": models, "compare": [names], "compare_costs": costs, "device": device}
    if text:
        read_text(text, "--text")
        settings["compare_text"] = str(text.absolute())
    write(config, GENERATED + yaml.safe_dump({**settings, "published_claims": False}, sort_keys=False))
    numbers.unlink(missing_ok=True)  # or a run that stops would leave the last one's verdict
    run = "from innerproduct.cli.run import run; run([])"
    subprocess.run([sys.executable, "-P", "-c", run], cwd=folder, stdout=sys.stderr, check=False)
    if not numbers.is_file():
        raise UserError("the run stopped before the two were compared. Its own message, above, says why.")
    for name in ("report.html", "report.pdf"):
        shutil.copyfile(folder / RESULTS / name, folder / name)
    [found] = read_json(numbers)["comparisons"]
    if reason := Outcome.read(found).reason:
        raise UserError(reason)
    return found


def _lines(found: Numbers) -> list[str]:
    lines = [found["sentence"]]
    for fault in found["faults"]:
        state = {True: "confirmed", False: "not confirmed", None: "cannot be undone"}[fault["confirmed"]]
        lines.append(f"  {fault['kind']} ({state}): {listing(fault['where'], 3)}")
    if (effect := found["effect"]) and effect["perplexity_a"] and effect["perplexity_b"]:
        lines.append(f"  perplexity: {effect['perplexity_a']:,.2f} for A, {effect['perplexity_b']:,.2f} for B")
    if costs := found.get("costs"):
        blocks = (f"{row['block']} ({row['kl']:.2g})" for row in costs["blocks"][:5] if row["kl"] is not None)
        parts = (f"{row['part']} ({row['kl']:.2g})" for row in costs["parts"][:5] if row["kl"] is not None)
        lines += [f"  blocks that add most KL: {listing(blocks)}", f"  kinds that add most KL: {listing(parts)}"]
    return lines
