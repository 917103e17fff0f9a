"""The `innerproduct` command."""

import argparse
import importlib
import io
import os
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

from innerproduct.base.errors import UserError
from innerproduct.base.terminal import say_refusal
from innerproduct.cli import compare

COMMANDS = {
    "init": ("start a working folder with a commented config", ["", "my-article"]),
    "run": (
        "build the report; every option goes on to Snakemake",
        ["", "--cores 8 --configfile mine.yaml", "-n", "archive", "--profile slurm"],
    ),
    "compare": (
        "say whether a checkpoint came out right, against a reference",
        ["original/ out/model-Q4_K_M.gguf", "HuggingFaceTB/SmolLM2-135M out/tuned --allow changed --max-kl 0.2 --json"],
    ),
    "check": ("check the marked values in Markdown or Quarto files", ["article.md", "chapters/*.qmd --fix"]),
    "names": ("list or search the numbers' names, with their values", ["target probability", "--model gpt2 9.4%"]),
    "update": ("move models.lock to where each branch or tag stands now", ["", "smollm2 --dry-run"]),
    "verify": (
        "check an archive's checksums, and with --rerun its numbers",
        ["results/archive-1a2b3c4d5e6f.zip", "paper.zip --rerun --model-path mine=checkpoints/step-1000"],
    ),
    "prune": ("free cached results that the current config does not use", ["--dry-run", "--configfile mine.yaml"]),
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="innerproduct",
        description="The linear algebra inside a language model, with numbers that anyone can check.",
        epilog="examples:\n  innerproduct init my-article\n  cd my-article && innerproduct run",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=metadata.version("innerproduct"))
    subparsers = parser.add_subparsers(dest="command", required=True)
    commands = {
        name: subparsers.add_parser(
            name,
            help=summary,
            description=summary[0].upper() + summary[1:] + ".",
            epilog="examples:\n" + "\n".join(f"  innerproduct {name} {example}".rstrip() for example in examples),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        for name, (summary, examples) in COMMANDS.items()
    }
    commands["init"].add_argument("folder", nargs="?", type=Path, default=Path(), help="default: this one")
    commands["init"].add_argument(
        "--article",
        action="store_true",
        default=argparse.SUPPRESS,
        help="start an article of your own, in place of the lesson",
    )
    commands["run"].add_argument("options", nargs="*", help="for Snakemake; without --cores, 4 are used")
    compare.add_arguments(commands["compare"])
    commands["update"].add_argument("models", nargs="*", help="default: all")
    commands["check"].add_argument(
        "files", nargs="*", type=Path, metavar="FILE", help="default: the config's `claims` and `report.article`"
    )
    commands["check"].add_argument("--fix", action="store_true", help="rewrite the values that differ")
    commands["names"].add_argument("words", nargs="*", help="parts of a name, or a value as printed; default: all")
    commands["names"].add_argument("--model", help="default: every model, and the numbers that are about none")
    commands["names"].add_argument("--all", action="store_true", help="show every item of long lists")
    for command in (commands[name] for name in ("update", "prune", "check", "names")):
        command.add_argument("--configfile", nargs="+", type=Path, default=[], help="default: that of the last run")
        command.add_argument("-d", "--directory", type=Path, help="the working folder")
    for command in (commands["update"], commands["prune"]):
        command.add_argument("-n", "--dry-run", action="store_true", help="say what would happen, and change nothing")
    verify = commands["verify"].add_argument
    verify("archive", type=Path, help="the zip, or the folder that it was unpacked to")
    verify("--rerun", action="store_true", help="measure again in a fresh folder, and compare each number")
    verify("--model-path", action="append", default=[], metavar="NAME=FOLDER", help="the folder of a `path:` model")
    verify("--trust-archive", action="store_true", help="run the archive's own code instead of the installed code")
    verify("--allow-partial", action="store_true", help="exit with 0, not 2, where only a part could be re-run")
    verify("--fonts", type=Path, metavar="FOLDER", help="the author's `report.fonts`, to check the PDF with")
    verify("--device", choices=["cpu", "cuda", "mps", "auto"], help="default: the archived one")
    verify("--keep", type=Path, metavar="FOLDER", help="run in this new folder, and keep it")
    return parser


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a token can hold what the terminal cannot show
    given = sys.argv[1:]
    passing_on = given[:1] == ["run"] and not {"-h", "--help"} & set(given)
    arguments: dict[str, Any] = (
        {"command": "run", "options": given[1:]} if passing_on else vars(build_parser().parse_args(given))
    )
    name = str(arguments.pop("command"))
    try:
        if directory := arguments.pop("directory", None):
            for key in arguments.keys() & {"configfile", "files"}:
                arguments[key] = [Path(file).absolute() for file in arguments[key]]
            os.chdir(str(directory))
        return getattr(importlib.import_module(f"innerproduct.cli.{name}"), name)(**arguments)
    except UserError as error:
        message = str(error)
    except BrokenPipeError:  # whoever was reading has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        message = f"{error.filename}: {error.strerror}."
    except KeyboardInterrupt:
        return 130
    say_refusal(message)
    return 2 if name == "check" else 1  # its 1 is a verdict
