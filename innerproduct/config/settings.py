"""The settings of a run: the defaults, overridden by the user's files, checked before any work."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from innerproduct.base.errors import UserError, suggest
from innerproduct.base.files import read_memo, to_json, write
from innerproduct.base.paths import CACHE, DEFAULT_CONFIG, OWN_CONFIG
from innerproduct.config import typed_yaml
from innerproduct.config.entries import Entry, read_choice, read_entries
from innerproduct.config.fields import Config, Export, Inputs, ReportSettings
from innerproduct.config.schema import check, default_config, first_problem, load_schema, loosened, show_place
from innerproduct.config.steps import RUN_INPUTS, Step, own_inputs

LAST_CONFIG_FILES = CACHE / "config-files.json"
DEVICES = ["cpu", "cuda", "mps", "auto"]


@dataclass(frozen=True)
class Settings:
    """docs/config.md explains each one."""

    files: list[Path]
    resolved: Config
    models: list[Entry]
    compare: list[tuple[str, str]]
    compare_text: Path | None
    compare_costs: bool
    inputs: Inputs
    given_inputs: frozenset[str]  # those that the user set
    foreign_inputs: dict[str, str]  # those that a user's step reads and that are not of the shipped type, with why not
    track: list[str]
    device: str
    threads: int
    memory: int | None  # in bytes
    own_claims: list[Path]
    published_claims: bool
    strict: bool
    report: ReportSettings
    export: dict[str, Export]

    def inputs_of(self, step: Step) -> Inputs:
        """A default in the user's own step wins over the workflow's, which may be for another thing of that name."""
        left_out = (
            step.optional - self.given_inputs - RUN_INPUTS if step.own else step.incidental & {*self.foreign_inputs}
        )
        return {name: self.inputs[name] for name in step.inputs if name in self.inputs and name not in left_out}

    def check_inputs(self, steps: Collection[Step]) -> None:
        read = {*load_schema("inputs")["properties"], *(name for step in steps for name in step.inputs)}
        for name in self.inputs.keys() - read:
            raise UserError(f"inputs.{name} is not a setting, and no step reads it. {suggest(name, read)}")
        for step in steps:
            for name in set(step.inputs) - self.inputs.keys() - step.optional:
                raise UserError(
                    f"steps/{step.name}.py reads inputs.{name}, which the config lacks. Add it under `inputs`."
                )


def load_config(files: Sequence[Path] = (), overrides: Mapping[str, Any] | None = None) -> Settings:
    """Without `files`, a config.yaml in the working directory is the user's file."""
    schema, loose = load_schema("config"), own_inputs()
    own_files = list(files) or own_config()
    own = [typed_yaml.read(path, schema, loose) for path in own_files]
    if overrides:
        check(dict(overrides), loosened(schema, loose), "--config")
        own.append(dict(overrides))
    merged: Any = default_config()
    for layer in [typed_yaml.read(DEFAULT_CONFIG, schema), *own]:
        merged |= {key: merged[key] | value if isinstance(value, dict) else value for key, value in layer.items()}
    settings: Config = merged  # each layer has been checked against the schema
    settings["device"] = read_choice("device", settings["device"], dict(zip(DEVICES, DEVICES, strict=True)))
    _check_encodable(settings)
    models = read_entries(settings["models"])
    names = [entry.name for entry in models]
    if any("models" in layer for layer in own) and not any("compare" in layer for layer in own):
        settings["compare"] = [pair for pair in settings["compare"] if set(pair) <= set(names)]
    report = settings["report"]
    return Settings(
        files=list(files),
        resolved=settings,
        models=models,
        given_inputs=frozenset(name for layer in own for name in layer.get("inputs", {})),
        foreign_inputs=_foreign({name: value for name, value in settings["inputs"].items() if name in loose}),
        compare=[_pair(pair, names) for pair in settings["compare"]],
        compare_text=Path(settings["compare_text"]).expanduser() if "compare_text" in settings else None,
        memory=round(settings["memory_gb"] * 1e9) if "memory_gb" in settings else None,
        published_claims=settings["published_claims"] and not (report.get("publish") or "article" in report),
        own_claims=[Path(typed).expanduser() for typed in settings["claims"]],
        compare_costs=settings["compare_costs"],
        inputs=settings["inputs"],
        track=settings["track"],
        device=settings["device"],
        threads=settings["threads"],
        strict=settings["strict"],
        report=report,
        export=settings["export"],
    )


def current_config(files: Sequence[Path] = ()) -> Settings:
    """For commands other than a run: the files named, or else those that the last run here was given."""
    if not files and (named := os.environ.get("INNERPRODUCT_CONFIG")):
        files = [Path(named)]
    return load_config(files or [Path(name) for name in read_memo(LAST_CONFIG_FILES).get("files", [])])


def remember_files(settings: Settings) -> None:
    """For load.py and the commands, which should see the config that the report saw."""
    here = Path.cwd()
    files = [str(file.relative_to(here) if file.is_relative_to(here) else file) for file in settings.files]
    if read_memo(LAST_CONFIG_FILES).get("files") != files:
        write(LAST_CONFIG_FILES, to_json({"files": files}))


def own_config(folder: Path = Path()) -> list[Path]:
    """config.yaml in the working directory, however its ending and letter case were typed."""
    found = sorted(path for path in folder.iterdir() if path.name.lower() in (OWN_CONFIG.name, "config.yml"))
    if len(found) > 1:
        raise UserError(f"this folder has both {found[0]} and {found[1]}. Keep one, or name it with --configfile.")
    return found


def _foreign(inputs: Inputs) -> dict[str, str]:
    problems = {name: first_problem({name: value}, load_schema("inputs")) for name, value in inputs.items()}
    return {
        name: f"inputs.{name} is for a step of your own. For this one, {show_place(found[0])} {found[1]}".rstrip(".")
        for name, found in problems.items()
        if found
    }


def _check_encodable(settings: Any, place: str = "") -> None:
    if isinstance(settings, str) and re.search("[\ud800-\udfff]", settings):
        raise UserError(f"{place.lstrip('.')} holds half of a character (a lone surrogate). Type the whole character.")
    if isinstance(settings, dict | list):
        for key, value in settings.items() if isinstance(settings, dict) else enumerate(settings):
            _check_encodable(value, f"{place}[{key}]" if isinstance(key, int) else f"{place}.{key}")


def _pair(pair: list[str], names: list[str]) -> tuple[str, str]:
    for name in pair:
        if name not in names:
            raise UserError(f"compare names {name!r}, which is not in `models`. {suggest(name, names)}")
    if pair[0] == pair[1]:
        raise UserError(f"compare sets {pair[0]!r} against itself. Name two different models.")
    return pair[0], pair[1]
