"""What an archive holds of the author's: the config, and the files that the run read."""

import copy
import os
import re
from pathlib import Path
from typing import Any

import yaml

from innerproduct.archive.description import CONFIG, Files
from innerproduct.archive.source import edited_files, source_files
from innerproduct.base import limits
from innerproduct.base.errors import UserError
from innerproduct.base.files import digest, to_json
from innerproduct.base.paths import ARCHITECTURES, PUBLISHED_CLAIMS, ROOT, folder_name
from innerproduct.base.redact import without_secrets, without_tokens
from innerproduct.claims.load import claims_files, read_claims, without_prose
from innerproduct.config.article import article_files, read_article
from innerproduct.config.entries import only
from innerproduct.config.fields import Config, ModelEntry, ReportSettings
from innerproduct.config.schema import load_schema
from innerproduct.config.settings import Settings
from innerproduct.config.steps import find_steps, own_inputs
from innerproduct.pipeline.plan import Plan
from innerproduct.sources.lock import is_commit, lock_text
from innerproduct.sources.model_config import find_architecture, read_model_config

COMPARE_TEXT = "compare-text.txt"
# An input that names a file outside the working folder is made to name its copy here.
MOVED_INPUT = re.compile(r"inputs/[0-9a-f]{8}/.+")
CREDENTIALS = re.compile(
    r".*\.(env|pem|key)|\.env.*|\.netrc|\.git-credentials|id_(rsa|ed25519)|"
    r"(secrets?|credentials?)\.(json|ya?ml|toml|ini)",
    re.IGNORECASE,
)
# Libraries read these without Python, so that a run cannot see whether a step opened one that its input names.
READ_UNSEEN = (".parquet", ".arrow", ".feather", ".h5", ".hdf5", ".nc")
RESERVED = ("results", "config.yaml", "models.lock")


class Contents:
    """The folders project/ and source/, with an account of the author's files."""

    def __init__(self, settings: Settings, plan: Plan, home_is_public: bool) -> None:
        """Where the results show the home folder, as a prompt may, the files that made them must keep it too."""
        self.files: Files = {}
        self.packed: dict[str, str] = {}  # each of the author's files, with a remark or none
        self.left_out: dict[str, str] = {}  # each that was read and is not packed, with the reason
        self._settings, self._plan, self._read = settings, plan, _files_read(settings, plan)
        self._bytes = 0
        self._redact = without_tokens if home_is_public else without_secrets

        shipped = source_files()
        self.files |= {f"source/{name}": self._redact(file.read_bytes()) for name, file in shipped.items()}
        self.files["source/README.md"] = b"The release of innerproduct that made this archive.\n"
        self.packed |= {_shown(shipped[name]): "" for name in edited_files() & shipped.keys()}
        self._read -= set(shipped.values())

        config = yaml.safe_dump(self._config(), sort_keys=False, allow_unicode=True)
        self.files[CONFIG] = without_tokens(config.encode())
        pins = {key: commit for source in plan.sources.values() for key, commit in source.pins.items()}
        lock = lock_text({(repo, revision): pins[repo, revision] for repo, revision in pins if not is_commit(revision)})
        self.files["project/models.lock"] = lock.encode()
        for file in sorted(self._read):
            for place in _places(file):
                self._pack(place, file)
            if _shown(file) not in self.packed and _shown(file) not in self.left_out:
                self.left_out[_shown(file)] = "it lies in results/ or outside the working folder, and no input names it"

    def _config(self) -> Config:
        settings, plan = self._settings, self._plan
        config = copy.deepcopy(settings.resolved)
        config["report"].pop("fonts", None)
        config["models"] = list(map(self._model, config["models"]))
        whole = self._article(config["report"])
        config["claims"] = [
            os.path.relpath(file) if file.resolve() in whole else self._claims(place, file)
            for place, file in enumerate(claims_files(settings.own_claims, list(plan.sources)), start=1)
        ]
        # A default that is written out would win over the default of a user's step.
        unwritten = own_inputs() - settings.given_inputs
        config["inputs"] = {
            name: self._input(value) for name, value in settings.inputs.items() if name not in unwritten
        }
        if settings.compare_text and plan.compare_text is not None:
            self._pack(f"project/{COMPARE_TEXT}", settings.compare_text, plan.compare_text.encode())
            config["compare_text"] = COMPARE_TEXT
        return config

    def _article(self, report: ReportSettings) -> set[Path]:
        """It is the report, so it is packed whole. Its files name each other, so each keeps its place."""
        if (article := read_article(report)) is None:
            return set()
        report["article"] = article.file.as_posix()
        files = [*article_files(report), *claims_files([], list(self._plan.sources), article)]
        for file in files:
            if _inside(str(file)) != str(file):
                raise UserError(f"the article uses {file}, which an archive cannot place. Move it into this folder.")
            self._pack(f"project/{file.as_posix()}", file.absolute())
        return {file.resolve() for file in files}

    def _model(self, entry: ModelEntry) -> ModelEntry:
        name, sources = folder_name(entry["name"]), self._plan.sources
        source, architecture = sources.get(entry["name"]), f"architectures/{name}.json"
        if "path" in entry and source and not entry.get("weights", True) and not source.reason:
            self.files[f"project/{architecture}"] = to_json(source.settings, indent=2).encode()
            return {**only(entry, "steps"), "architecture": architecture}
        if "architecture" in entry:
            self._architecture(entry["architecture"], architecture)
            entry["architecture"] = architecture
        if "path" in entry:
            entry["path"] = f"models/{name}"
            if source is None:  # a training run, whose checkpoints cannot be listed without its folder
                entry["revisions"] = [str(each.revision) for each in sources.values() if each.series == entry["name"]]
        return entry

    def _architecture(self, typed: str, place: str) -> None:
        file = find_architecture(typed)
        self.files[f"project/{place}"] = self._redact(to_json(read_model_config(file), indent=2).encode())
        if file.parent != ARCHITECTURES:
            self.packed[_shown(file)] = ""

    def _claims(self, place: int, file: Path) -> str:
        models = list(self._plan.sources)
        content = without_prose(file, models)
        remark = "" if content == file.read_bytes() else "its claims, without the prose"
        for typed in sorted({claim.architecture for claim in read_claims(file, models) if claim.architecture}):
            if (found := find_architecture(typed)).parent != ARCHITECTURES:
                moved = _inside(typed)
                self._architecture(typed, moved if found.name == Path(typed).name else f"{moved}/{found.name}")
                content = content.replace(typed.encode(), moved.encode())
        self._pack(f"project/claims/{place}/{file.name}", file, self._redact(content), remark)
        return f"claims/{place}/{file.name}"

    def _input(self, value: Any) -> Any:
        """Packs what was read under each path that an input holds, and gives the input as the archive has it."""
        if isinstance(value, dict):
            return {key: self._input(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._input, value))
        if not isinstance(value, str) or (moved := _inside(value)) == value:
            return value
        path = Path(os.path.normpath(Path(os.path.expanduser(value)).absolute()))  # noqa: PTH111, which raises on ~nobody
        read = {file: Path(os.path.normpath(file)) for file in self._read}
        # A folder that holds the working folder, as / does, is no place that a step was sent to.
        under = [] if Path.cwd().is_relative_to(path) else [file for file in read if read[file].is_relative_to(path)]
        for file in under:
            self._pack(Path("project", moved, read[file].relative_to(path)).as_posix(), file)
        return moved if under else value

    def _pack(self, place: str, file: Path, content: bytes | None = None, remark: str = "") -> None:
        if CREDENTIALS.fullmatch(file.name):
            self.left_out[_shown(file)] = "files of this name hold credentials"
            return
        self._bytes += file.stat().st_size
        if self._bytes > limits.ARCHIVE_BYTES:
            raise UserError(f"with {file}, the archive would pass the limit of {limits.ARCHIVE_BYTES:,} bytes.")
        content = file.read_bytes() if content is None else content
        # Data is measured, so it is left as it is unless it holds a token.
        self.files[place] = (self._redact if file.suffix == ".py" else without_tokens)(content)
        remarks = [remark, "without a token or your home folder" if self.files[place] != content else ""]
        if not Path(_shown(file)).is_absolute() and Path.cwd() not in file.resolve().parents:
            remarks.append(f"a link to {file.resolve()}")
        self.packed[_shown(file)] = "; ".join(filter(None, remarks))


def claims_of(settings: Settings) -> list[Path]:
    """The files that a run with these settings judges."""
    published = sorted(PUBLISHED_CLAIMS.glob("*.yaml")) if settings.published_claims else []
    models = [entry.name for entry in settings.models]
    return published + claims_files(settings.own_claims, models, read_article(settings.report))


def _files_read(settings: Settings, plan: Plan) -> set[Path]:
    files = plan.files_read() | {file for file in plan.input_files.values() if file.suffix.lower() in READ_UNSEEN}
    files |= {step.file for step in find_steps().values()}  # the config may have inputs for one that did not run
    shipped = load_schema("inputs")["properties"].keys() - settings.foreign_inputs.keys()
    named = [
        value.get("file") for name, value in settings.inputs.items() if name in shipped and isinstance(value, dict)
    ]
    files |= {plan.input_files[name] for name in named if name in plan.input_files}
    return {file for file in files if not {"site-packages", "dist-packages"} & set(file.parts)}


def _inside(typed: str) -> str:
    """The path itself if it can stand in project/, and else a place for its copy."""
    path = Path(typed)
    if path.is_absolute() or typed.startswith("~") or ".." in path.parts or (path.parts and path.parts[0] in RESERVED):
        return f"inputs/{digest(typed)[:8]}/{path.name}"
    return typed


def _places(file: Path) -> list[str]:
    """Where a re-run will look for it. In a clone, a step may find its data from the working folder or its own."""
    file, here = Path(os.path.normpath(file)), Path.cwd()
    if here == ROOT and ROOT in file.parents and file.suffix == ".py":
        return [f"source/{file.relative_to(ROOT).as_posix()}"]
    # The user's steps/ and templates/ are read at their real place, if they are links.
    roots = {Path(folder).resolve(): f"project/{folder}" for folder in ("steps", "templates")}
    roots |= {ROOT / folder: f"source/{folder}" for folder in ("steps", "templates")}
    if here in file.parents and file.relative_to(here).parts[0] not in RESERVED:
        roots[here] = "project"
    return [f"{place}/{file.relative_to(root).as_posix()}" for root, place in roots.items() if root in file.parents]


def _shown(file: Path) -> str:
    file = Path(os.path.normpath(file.absolute()))
    return str(file.relative_to(Path.cwd()) if Path.cwd() in file.parents else file)
