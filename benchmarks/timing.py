"""Run commands in fresh folders, and measure their wall time and peak memory."""

import os
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import yaml

from innerproduct.base.paths import ROOT

SNAKEMAKE = str(Path(sys.executable).with_name("snakemake"))
SMOLLM2 = {
    "name": "smollm2",
    "repo": "HuggingFaceTB/SmolLM2-135M",
    "revision": "93efa2f097d58c2a74874c7e644dbc9b0cee75a2",
}


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float


def cost_of(*command: str, folder: Path, environment: dict[str, str] | None = None, memory: bool = False) -> Cost:
    """With `memory`, also the peak of all its processes together. Watching them takes time from the run."""
    log, peak = folder / "benchmark.log", 0
    start = time.perf_counter()
    with log.open("w") as stream:
        child = psutil.Popen(command, cwd=folder, env=os.environ | (environment or {}), stdout=stream, stderr=stream)
        while memory and child.poll() is None:
            with suppress(psutil.Error):
                held = [process.memory_full_info() for process in (child, *child.children(recursive=True))]
                peak = max(peak, sum(getattr(one, "pss", one.uss) for one in held))  # shared pages count once
            time.sleep(0.25)
        child.communicate()
    seconds = time.perf_counter() - start
    if child.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{log.read_text()}")
    return Cost(seconds, peak / 1e9)


def build(
    folder: Path, environment: dict[str, str] | None = None, cores: int = 4, memory: bool = False, **settings: Any
) -> Cost:
    folder.mkdir(exist_ok=True)
    if settings:
        (folder / "config.yaml").write_text(yaml.safe_dump(settings))
    command = (SNAKEMAKE, "--cores", str(cores), "--snakefile", str(ROOT / "Snakefile"))
    return cost_of(*command, folder=folder, environment=environment, memory=memory)


def in_turn(repeats: int, *cases: Callable[[int], Cost]) -> list[Cost]:
    """Each case's median time and highest peak. They take turns, so a machine's slow spell falls on all alike."""
    rounds = [[case(repeat) for case in cases] for repeat in range(repeats)]
    return [
        Cost(statistics.median(cost.seconds for cost in costs), max(cost.peak_gb for cost in costs))
        for costs in zip(*rounds, strict=True)
    ]


def row(*cells: Any) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def target(case: str, measured: float, most: float, unit: str, detail: str) -> None:
    row(case, f"{measured:.2f} {unit}", f"{most:g} {unit}", "yes" if measured <= most else "**no**", detail)
