"""What goes into an archive: results/, the project that made them, and the workflow's source."""

import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml

from innerproduct.base import limits
from innerproduct.base.errors import UserError
from innerproduct.base.files import digest, files_under, read_json, sha256, to_json
from innerproduct.base.hashes import check_unchanged
from innerproduct.base.paths import ARCHITECTURES, PACKAGE, RESULTS, ROOT, folder_name, layered
from innerproduct.base.redact import without_secrets
from innerproduct.claims.load import read_claims
from innerproduct.config.settings import Settings
from innerproduct.pipeline.keys import named_files
from innerproduct.pipeline.plan import Plan
from innerproduct.pipeline.publish import read_receipt
from innerproduct.sources.lock import is_commit, lock_text
from innerproduct.sources.model_config import find_architecture, read_model_config

FORMAT = 1
DESCRIPTION, NUMBERS, CONFIG = "archive.json", "results/numbers.json", "project/config.yaml"
COMPARE_TEXT = "compare-text.txt"
Files = dict[str, bytes]

README = b"""\
# An innerproduct archive

Open `results/report.html`. Check the files with `innerproduct verify THIS.zip`, or unpack them and run
`sha256sum -c SHA256SUMS`. Add `--rerun` to measure again.

- `results/`: the reports, numbers.json, and every table and plot
- `project/`: the config, lock and claims, and any steps, data and templates of the author's own
- `source/`: the workflow that ran
- `archive.json`: the models' commits and weight hashes, and the machine
- `requirements.txt`: the exact version of every package
"""


def gather(config: Settings, plan: Plan) -> Files:
    # The published config holds paths as they were typed. The archive has its own, without them.
    published = {name: hashed for name, hashed in read_receipt().files.items() if name != "config.yaml"}
    files = {f"results/{name}": (RESULTS / name).read_bytes() for name in published}
    for name in (name for name, hashed in published.items() if sha256(files[f"results/{name}"]) != hashed):
        raise UserError(f"{RESULTS / name} changed while it was being archived. Run again.")
    made_them = _project(config, plan) | _source()
    check_unchanged(plan.stamps())  # or new code would lie beside an old number
    files |= {name: content if b"\0" in content else without_secrets(content) for name, content in made_them.items()}
    if sum(map(len, files.values())) > limits.ARCHIVE_BYTES:
        raise UserError(
            f"the archive would pass the limit of {limits.ARCHIVE_BYTES:,} bytes. Move large files out of steps/."
        )
    models = read_json(RESULTS / "numbers.json")["models"]
    described = [
        {"name": source.name, "status": source.status, "repo": source.repo, "commit": source.commit}
        | {
            "identity": source.identity,
            "weight_hashes": models[source.name]["checkpoint"].get("weight_hashes", source.weight_hashes),
        }
        for source in plan.sources.values()
    ]
    machine = environment()
    files[DESCRIPTION] = to_json({"format": FORMAT, "models": described, **machine}, indent=2).encode()
    files["requirements.txt"] = "".join(f"{name}=={one}\n" for name, one in machine["packages"].items()).encode()
    return {**files, "README.md": README}


def environment() -> dict[str, Any]:
    packages = {re.sub(r"[-_.]+", "-", one.name).lower(): one.version for one in metadata.distributions() if one.name}
    machine = {"python": platform.python_version(), "system": platform.system(), "processor": platform.machine()}
    return {"machine": machine, "packages": dict(sorted(packages.items()))}


def _project(config: Settings, plan: Plan) -> Files:
    files: Files = {}
    settings = {**config.resolved, "report": {k: v for k, v in config.report.items() if k != "fonts"}}

    def keep_architecture(architecture: dict[str, Any], name: str) -> str:
        files[f"architectures/{name}.json"] = to_json(architecture, indent=2).encode()
        return f"architectures/{name}.json"

    settings["models"] = []
    for typed in config.resolved["models"]:
        entry, name = dict(typed), folder_name(typed["name"])
        if "architecture" in entry:
            entry["architecture"] = keep_architecture(read_model_config(find_architecture(entry["architecture"])), name)
        if "path" in entry:
            source = plan.sources.get(entry["name"])
            if source and not entry.get("weights", True) and not source.reason:
                entry = {"name": entry["name"], "architecture": keep_architecture(source.settings, name)}
            else:
                entry["path"] = f"models/{name}"
            if source is None:  # a training run, whose checkpoints cannot be listed without its folder
                entry["revisions"] = [one.revision for one in plan.sources.values() if one.series == entry["name"]]
        settings["models"].append(entry)

    settings["claims"] = []
    for place, file in enumerate(config.own_claims, start=1):
        content = file.read_bytes()
        for index, named in enumerate(
            sorted({claim.architecture for claim in read_claims(file) if claim.architecture})
        ):
            if (found := find_architecture(named)).parent != ARCHITECTURES:
                kept = keep_architecture(read_model_config(found), f"claims/{place}-{index}")
                content = content.replace(named.encode(), kept.encode())
        files[f"claims/{place}/{file.name}"] = content
        settings["claims"].append(f"claims/{place}/{file.name}")

    if plan.compare_text is not None:
        files[COMPARE_TEXT], settings["compare_text"] = plan.compare_text.encode(), COMPARE_TEXT
    settings["inputs"] = {name: _keep_inputs(value, plan.input_files, files) for name, value in config.inputs.items()}
    for file in map(Path, plan.stamps()):  # modules beside the config, which a step imports
        if file.suffix == ".py" and file.is_relative_to(Path.cwd()) and not _is_shipped(file):
            files[file.relative_to(Path.cwd()).as_posix()] = file.read_bytes()

    files["config.yaml"] = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True).encode()
    pins = {key: commit for one in plan.sources.values() for key, commit in one.pins.items() if not is_commit(key[1])}
    files["models.lock"] = lock_text(pins).encode()
    for folder in ("steps", "templates"):
        for own in layered(folder)[:-1]:
            files |= _read_folder(own, folder)
    return {f"project/{name}": content for name, content in files.items()}


def _keep_inputs(value: Any, named: dict[str, Path], files: Files) -> Any:
    """Packs each file that an input names. One from outside the working folder gets a place inside, and a new name."""
    if isinstance(value, dict | list):
        kept = {
            key: _keep_inputs(item, named, files)
            for key, item in (value.items() if isinstance(value, dict) else enumerate(value))
        }
        return kept if isinstance(value, dict) else list(kept.values())
    under = {name.removeprefix(value.rstrip("/")): file for name, file in named_files(value).items() if name in named}
    if not under:
        return value
    path = Path(value)
    if path.is_absolute() or {"..", "~"} & set(path.parts) or path.parts[0] in ("results", "config.yaml"):
        value = f"inputs/{digest(value)[:8]}/{path.name}"
    files |= {Path(value).as_posix() + rest: file.read_bytes() for rest, file in under.items()}
    return value


def _is_shipped(file: Path) -> bool:
    return any(map(file.is_relative_to, (PACKAGE, ROOT / "steps", ROOT / "load.py")))


def _source() -> Files:
    files = {name: (ROOT / name).read_bytes() for name in ("Snakefile", "load.py", "LICENSE")}
    for folder in ("config", "profiles", "steps", "templates", "workflow"):
        files |= _read_folder(ROOT / folder, folder)
    package = _read_folder(PACKAGE, "innerproduct")
    files |= {name: content for name, content in package.items() if not name.startswith("innerproduct/bundled/")}
    return {f"source/{name}": content for name, content in files.items()}


def _read_folder(folder: Path, under: str) -> Files:
    return {f"{under}/{name}": file.read_bytes() for name, file in files_under(folder).items()}
