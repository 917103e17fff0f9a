"""Run `work` and `shapes` on every causal model type in the installed transformers.

python scripts/sweep.py > docs/sweep.md     the whole table
python scripts/sweep.py llama mamba         only these types
"""

import sys
import tempfile
import textwrap
import warnings
from pathlib import Path
from typing import Any

from innerproduct.base.errors import describe
from innerproduct.config.steps import import_step
from innerproduct.formats.skeleton import read_config
from innerproduct.formats.transformers_compat import CAUSAL_CLASSES, transformers
from innerproduct.probe.architecture import Architecture
from innerproduct.sources.model_config import read_model_config
from innerproduct.sources.source import SHAPES_ONLY, Source

HEADER = """\
# Every causal model type

`python scripts/sweep.py > docs/sweep.md` writes this page. It takes the default config of each causal model type in
transformers {version}, marked as a decoder, and runs `work` and `shapes` on it at B = 1 and T = 1, 128 and 2,048.
**{passed} of {total} types run**, {filled} of them once a size that the default leaves blank is filled in. The others
give the message shown. A default config need not be that of a released model, and where one cannot even be built, a
real config.json of that type may still work.

| Type | Parameters | Active | Multiply-adds a token | Attention share at T = 2,048 | Note |
|---|--:|--:|--:|--:|---|
"""


def fill_blanks(config: Any) -> list[str]:
    """Some default configs leave out a size that every released model gives."""
    heads = config.num_attention_heads
    usual = {"head_dim": config.hidden_size // heads, "num_key_value_heads": heads, "num_experts_per_tok": 2}
    blanks = {name: value for name, value in usual.items() if getattr(config, name, value) is None}
    config.update(blanks)
    return [f"with `{name}: {value}`, which the default leaves blank" for name, value in blanks.items()]


def measure_default(kind: str, folder: Path) -> str:
    config = transformers.CONFIG_MAPPING[kind]()
    try:
        return measure(kind, config, folder, [])
    except Exception:
        if hasattr(config, "num_attention_heads") and (filled := fill_blanks(config)):
            return measure(kind, config, folder, filled)
        raise


def measure(kind: str, config: Any, folder: Path, notes: list[str]) -> str:
    for name, value in (("is_decoder", True), ("is_encoder_decoder", False)):
        if getattr(config, name, value) != value:
            setattr(config, name, value)
    config.to_json_file(folder / "config.json", use_diff=False)
    architecture = Architecture(
        read_config(Source(kind, SHAPES_ONLY, settings=read_model_config(folder / "config.json")))
    )
    work = import_step("work").measure(architecture).numbers
    case = import_step("shapes").measure(architecture, [1], [1, 128, 2048]).numbers["cases"][-1]
    notes += [f"no rule for `{name}`" for name in case["unknown_operations"]]
    notes += ["extended from shorter texts"] if case["extended"] else []
    counts = " | ".join(f"{work[key]:,}" for key in ("parameters", "active_parameters", "multiply_adds"))
    return f"| {kind} | {counts} | {case['attention_share']:.1%} | {'; '.join(notes)} |"


def main(kinds: list[str]) -> None:
    warnings.simplefilter("ignore")
    rows, passed = [], 0
    for kind in kinds:
        print(kind, file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            try:
                rows.append(measure_default(kind, Path(folder)))
                passed += 1
            except Exception as error:
                message = textwrap.shorten(describe(error).partition(": ")[2], 220).replace("|", "/").replace("`", "'")
                rows.append(f"| {kind} | | | | | `{message}` |")
    counts = {"passed": passed, "total": len(kinds), "filled": sum("leaves blank" in row for row in rows)}
    print(HEADER.format(version=transformers.__version__, **counts) + "\n".join(rows))


if __name__ == "__main__":
    main(sys.argv[1:] or sorted(CAUSAL_CLASSES))
