"""Measure an archive's models again, in a fresh folder."""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import chdir
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from innerproduct.archive.description import CONFIG, NUMBERS, ArchivedModel
from innerproduct.archive.read import Archive
from innerproduct.archive.source import source_files
from innerproduct.base.errors import UserError, listing, suggest
from innerproduct.base.files import files_under
from innerproduct.base.paths import ROOT, snakemake
from innerproduct.base.terminal import say
from innerproduct.config.entries import only, read_entries
from innerproduct.config.fields import ModelEntry
from innerproduct.config.schema import load_schema
from innerproduct.config.settings import Settings, load_config
from innerproduct.pipeline.run import UNPUBLISHED
from innerproduct.results.numbers import parse_numbers
from innerproduct.results.outcome import Outcome
from innerproduct.results.stored import ModelResults, Numbers, steps_of
from innerproduct.sources.resolve import Resolver
from innerproduct.sources.source import MEASURED, UNAVAILABLE

# The files of project/ that neither Python, Snakemake nor matplotlib would take for code or for settings of its own.
DATA = re.compile(
    r"project/(config\.yaml|models\.lock|claims/\d+/[^/]+|(?!(steps|templates|results|\.snakemake)/).+\.(csv|tsv|jsonl?|txt))",
    re.IGNORECASE,
)
# The parts of source/ that decide a number or a report.
CODE = ("innerproduct/", "steps/", "templates/", "workflow/", "config/claims/")
TRUST = "pass --trust-archive to run it"


@dataclass(frozen=True)
class Options:
    model_paths: dict[str, Path] = field(default_factory=dict)
    trust: bool = False
    device: str | None = None
    fonts: Path | None = None


class Rerun:
    """`folder` gets archived/, which is the archive as it is, and project/, which is the new run."""

    def __init__(self, archive: Archive, folder: Path, options: Options) -> None:
        self.archive, self.options, self.old = archive, options, archive.numbers()
        self.description = archive.description()
        self.archived, self.folder = folder / "archived", folder
        archive.unpack(self.archived, archive.names)
        with chdir(self.archived / "project"):
            self.settings: Settings = load_config()
        self.left_out: dict[str, str] = {}  # models, with the reason
        self.configured: list[str] = []  # every model that the archived config stands for

        installed = {name: file.read_bytes() for name, file in source_files().items() if name.startswith(CODE)}
        shipped = {
            name.removeprefix("source/"): archive.read(name)
            for name in archive.under(*(f"source/{top}" for top in CODE))
        }
        own = {
            name.removeprefix("project/"): archive.read(name)
            for name in archive.under("project/")
            if not DATA.fullmatch(name)
        }
        own = {name: code for name, code in own.items() if not code == shipped.get(name) == installed.get(name)}
        self.is_installed = shipped == installed  # the archive's workflow is the one that is running now
        self.same_source = options.trust or self.is_installed  # the re-run uses the archive's workflow
        self.runs_all_code = options.trust or not (own or "article" in self.settings.report)  # the author's, if any
        added = {name for name in shipped if name not in installed}
        self.untrusted_steps = set() if options.trust else _with_importers({*own, *added}, shipped | own)
        self.workflow = self.archived / "source" if options.trust else ROOT
        self._config = self._new_config()

    @property
    def environment(self) -> dict[str, str]:
        return {**os.environ, UNPUBLISHED: "1"} | ({"PYTHONPATH": str(self.workflow)} if self.options.trust else {})

    def measure(self) -> Numbers:
        config = self._config
        names = [name for name in self.archive.under("project/") if self.options.trust or DATA.fullmatch(name)]
        # The author's templates may need a model that is left out.
        self.archive.unpack(
            self.folder, [name for name in names if "report" in config or not name.startswith("project/templates/")]
        )
        (self.folder / CONFIG).write_text(yaml.safe_dump(config, sort_keys=False, allow_unicode=True), "utf-8")
        project = self.folder / "project"
        with chdir(project):  # where the archived lock is
            _check_folders(config["models"], self.description.models)
        command = snakemake("--cores", "4", workflow=self.workflow)
        subprocess.run(command, cwd=project, env=self.environment, stdout=sys.stderr, check=False)
        if not (project / NUMBERS).is_file():
            raise UserError("the archive could not be measured again; the cause is shown above.")
        return parse_numbers((project / NUMBERS).read_bytes(), "the new numbers.json")

    @cached_property
    def new_files(self) -> dict[str, Path]:
        """By the names that they have in an archive."""
        return {f"results/{name}": file for name, file in files_under(self.folder / "project" / "results").items()}

    def _new_config(self) -> dict[str, Any]:
        # As it was written, since the archive's own code would not know the settings that this release adds.
        config = yaml.safe_load(self.archive.read(CONFIG))
        in_folders = [entry["name"] for entry in config["models"] if "path" in entry]
        for name in self.options.model_paths.keys() - in_folders:
            raise UserError(
                f"--model-path names {name!r}, which is not a `path:` model here. {suggest(name, in_folders)}"
            )
        entries = [again for entry in config["models"] if (again := self._entry(entry))]
        while orphans := [entry for entry in entries if entry.get("base") and entry["base"] not in _all_names(entries)]:
            self.left_out |= dict.fromkeys(_all_names(orphans), "its base is not re-run")
            entries = [entry for entry in entries if entry not in orphans]
        names = _all_names(entries)
        if names != self.configured or not self.runs_all_code or "article" in config["report"]:
            # These may ask for what is not measured here. The report is checked apart.
            config = {key: value for key, value in config.items() if key not in ("report", "claims", "export")}
            config["published_claims"] = False
        if self.untrusted_steps:
            config.pop("track", None)
        if "article" in self.settings.report:
            config["compare"] = [[pair["a"], pair["b"]] for pair in self.old["comparisons"]]
        if not self.options.trust:
            standard = load_schema("inputs")["properties"].keys() - self.settings.foreign_inputs.keys()
            config["inputs"] = {name: value for name, value in config["inputs"].items() if name in standard}
        config.pop("memory_gb", None)
        return config | {
            # With no model left, the steps that need none can still be checked.
            "models": entries or [{"name": "none", "path": "models/none", "optional": True}],
            "compare": [pair for pair in config["compare"] if set(pair) <= set(names)],
            "device": self.options.device or self.old["provenance"]["device"],
            "threads": self.old["provenance"]["threads"],
            "strict": False,
        }

    def _entry(self, entry: ModelEntry) -> ModelEntry | None:
        """The entry as it really ran. A model that could not be had then has no numbers, and is not tried again."""
        self.configured += (names := _all_names([entry]))
        models = {name: self.old["models"][name] for name in names if name in self.old["models"]}
        had = [name for name, model in models.items() if model["status"] != UNAVAILABLE]
        if not had:
            return None
        if entry.get("trust_remote_code") and not self.options.trust:
            self.left_out |= dict.fromkeys(had, f"it has code of its own; {TRUST}")
            return None
        again = entry.copy()
        if (steps := self._steps(entry, list(models.values()))) is not None:
            again["steps"] = steps
        fetched = any(model["status"] == MEASURED or model["source"]["commit"] for model in models.values())
        if "architecture" in entry and not fetched:
            return only(again, "architecture", "steps", "trust_remote_code")
        again.pop("architecture", None)
        if "revisions" in entry:
            again["revisions"] = [name.removeprefix(entry["name"] + "@") for name in had]
        if "path" not in entry:
            return again | {"optional": True}  # so that one which cannot be fetched does not stop the others
        if path := self.options.model_paths.get(entry["name"]):
            return again | {"path": str(self._as_archived(path, models[had[0]])), "optional": False}
        self.left_out |= dict.fromkeys(had, f"it came from a folder; pass --model-path {entry['name']}=FOLDER")
        return None

    def _as_archived(self, path: Path, model: ModelResults) -> Path:
        """A model that is one file has that file's name in its results, and may have been renamed on its way here."""
        name = Path(model["source"].get("file") or path).name
        if not path.is_file() or name == path.name:
            return path
        link = Path(tempfile.mkdtemp(prefix="renamed-", dir=self.folder), name)
        link.symlink_to(path)
        return link

    def _steps(self, entry: ModelEntry, models: list[ModelResults]) -> list[str] | None:
        """An article's run measures only what the article needs, and its re-run is made without the article."""
        listed = entry.get("steps")
        if "article" in self.settings.report:
            results = [(step, result) for model in models for step, result in steps_of(model).items()]
            listed = [step for step, result in results if Outcome.read(result).skipped is None]
        return listed and [step for step in dict.fromkeys(listed) if step not in self.untrusted_steps]


def _all_names(entries: list[ModelEntry]) -> list[str]:
    """An entry stands for one model, or for one at each of its revisions."""
    return [
        name
        for entry in entries
        for name in [f"{entry['name']}@{revision.strip()}" for revision in entry.get("revisions", [])]
        or [entry["name"]]
    ]


def _with_importers(files: set[str], code: dict[str, bytes]) -> set[str]:
    """The names of these files that are modules in steps/, and of those that import one."""
    modules = {PurePosixPath(name).stem: name for name in code if re.fullmatch(r"steps/[^/]+\.py", name)}
    statement = re.compile(rb"^\s*from\s+(?:\.|steps\.)(?:(\w+)|\s+import\s+(.*))", re.MULTILINE)
    named = {module: b" ".join(map(b"".join, statement.findall(code[name]))) for module, name in modules.items()}
    imports = {module: set(re.findall(r"\w+", words.decode(errors="replace"))) for module, words in named.items()}
    found = {module for module, name in modules.items() if name in files}
    while more := {module for module in modules if imports[module] & found} - found:
        found |= more
    return found


def _check_folders(entries: list[ModelEntry], models: list[ArchivedModel]) -> None:
    given = [entry for entry in entries if "path" in entry and not entry["optional"]]
    bases = [entry for entry in entries if entry not in given and entry["name"] in [each.get("base") for each in given]]
    resolver = Resolver({}, loads_here=False)
    sources = {source.name: source for source in resolver.resolve(read_entries([*bases, *given]), download=False)}
    resolver.hashes.save()
    for entry in given:
        for model in (model for model in models if model.name in _all_names([entry])):
            source = sources[model.name]
            # An adapter's base is checked as a model of its own, or is held by the lock.
            expected = {file: hashed for file, hashed in model.weight_hashes.items() if not file.startswith("base/")}
            if wrong := [file for file in expected if expected[file] != source.weight_hashes.get(file)]:
                raise UserError(
                    f"{entry['path']} does not hold the archived weights of {model.name}: "
                    f"the hash of {listing(wrong)} differs."
                )
            if model.identity not in (source.identity, source.former_identity):
                say(f"Note: {entry['path']} has the archived weights, but its config or tokenizer files differ.")
