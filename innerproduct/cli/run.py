"""Hand over to Snakemake, with this package's workflow."""

import argparse
import os
import sys
from pathlib import Path
from typing import NoReturn

from innerproduct.base.paths import ROOT, snakemake
from innerproduct.config import typed_yaml


def run(options: list[str]) -> NoReturn:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--configfile", "--configfiles", nargs="+", type=Path, default=[])
    parser.add_argument("--cores", "-c", "--jobs", "-j", nargs="?", const="all")
    parser.add_argument("--profile")
    known = parser.parse_known_args(options)[0]
    # Snakemake reads these before the workflow starts, and has less to say about one that is not YAML.
    for file in known.configfile:
        typed_yaml.compose(file)
    options = [
        part for option in options for part in (option.split("=", 1) if option.startswith("--profile=") else [option])
    ]
    for place, name in enumerate(options[1:], start=1):
        if options[place - 1] == "--profile" and not Path(name).exists() and (ROOT / "profiles" / name).is_dir():
            options[place] = str(ROOT / "profiles" / name)
    cores = [] if known.cores or known.profile else ["--cores", "4"]
    os.execv(sys.executable, [*snakemake(*cores), *options])
