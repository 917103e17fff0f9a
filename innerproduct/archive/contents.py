"""What goes into an archive: results/, the project that made them, and the workflow's source."""

import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml

from innerproduct.base.files import files_under, read_json, to_json
from innerproduct.base.paths import ARCHITECTURES, PACKAGE, RESULTS, ROOT, folder_name, layered
from innerproduct.base.scrubbing import without_secrets
from innerproduct.claims.reading import read_claims
from innerproduct.config.settings import Settings
from innerproduct.pipeline.plan import Plan
from innerproduct.pipeline.publishing import read_receipt
from innerproduct.sources.lock import is_commit, lock_text
from innerproduct.sources.model_config import find_architecture, read_model_config
from innerproduct.sources.source import Source

FORMAT = 1
DESCRIPTION, NUMBERS, CONFIG = "archive.json", "results/numbers.json", "project/config.yaml"
Files = dict[str, bytes]

README = b"""\
# An innerproduct archive

Open `results/report.html`. Check the files with `innerproduct verify THIS.zip`, or unpack them and run
`sha256sum -c SHA256SUMS`. Add `--rerun` to measure again.

- `results/`: the reports, numbers.json, and every table and plot
- `project/`: the config, lock and claims, and any steps and templates of the author's own
- `source/`: the workflow that ran
- `archive.json`: the models' commits and weight hashes, and the machine
- `requirements.txt`: the exact version of every package
"""


def gather(config: Settings, plan: Plan) -> Files:
    sources = list(plan.sources.values())
    # The published config holds paths as they were typed. The archive has its own, without them.
    published = [name for name in read_receipt().files if name != "config.yaml"]
    files = {f"results/{name}": (RESULTS / name).read_bytes() for name in published}
    files |= {name: without_secrets(content) for name, content in (_project(config, sources) | _source()).items()}
    models = read_json(RESULTS / "numbers.json")["models"]
    described = [
        {"name": source.name, "status": source.status, "repo": source.repo, "commit": source.commit}
        | {"identity": source.identity, "weight_hashes": models[source.name]["checkpoint"].get("weight_hashes", {})}
        for source in sources
    ]
    machine = environment()
    files[DESCRIPTION] = to_json({"format": FORMAT, "models": described, **machine}, indent=2).encode()
    files["requirements.txt"] = "".join(f"{name}=={one}\n" for name, one in machine["packages"].items()).encode()
    return {**files, "README.md": README}


def environment() -> dict[str, Any]:
    packages = {re.sub(r"[-_.]+", "-", one.name).lower(): one.version for one in metadata.distributions() if one.name}
    machine = {"python": platform.python_version(), "system": platform.system(), "processor": platform.machine()}
    return {"machine": machine, "packages": dict(sorted(packages.items()))}


def _project(config: Settings, sources: list[Source]) -> Files:
    files: Files = {}
    settings = {**config.resolved, "report": {k: v for k, v in config.report.items() if k != "fonts"}}

    def keep_architecture(file: Path, name: str) -> str:
        files[f"architectures/{name}.json"] = to_json(read_model_config(file), indent=2).encode()
        return f"architectures/{name}.json"

    settings["models"] = []
    for typed in config.resolved["models"]:
        entry, name = dict(typed), folder_name(typed["name"])
        if "architecture" in entry:
            entry["architecture"] = keep_architecture(find_architecture(entry["architecture"]), name)
        if "path" in entry:
            outline = Path(entry["path"]).expanduser() / "config.json"
            if entry.get("weights", True) or not outline.is_file():
                entry["path"] = f"models/{name}"
            else:
                entry = {"name": entry["name"], "architecture": keep_architecture(outline, name)}
        settings["models"].append(entry)

    settings["claims"] = []
    for place, file in enumerate(config.own_claims, start=1):
        content = file.read_bytes()
        for index, named in enumerate(
            sorted({claim.architecture for claim in read_claims(file) if claim.architecture})
        ):
            if (found := find_architecture(named)).parent != ARCHITECTURES:
                content = content.replace(named.encode(), keep_architecture(found, f"claims/{place}-{index}").encode())
        files[f"claims/{place}/{file.name}"] = content
        settings["claims"].append(f"claims/{place}/{file.name}")

    files["config.yaml"] = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True).encode()
    moving = [one for one in sources if one.repo and one.commit and not is_commit(one.revision or "")]
    files["models.lock"] = lock_text(
        {(one.repo or "", one.revision or ""): one.commit or "" for one in moving}
    ).encode()
    for folder in ("steps", "templates"):
        for own in layered(folder)[:-1]:
            files |= _read_folder(own, folder)
    return {f"project/{name}": content for name, content in files.items()}


def _source() -> Files:
    files = {name: (ROOT / name).read_bytes() for name in ("Snakefile", "load.py", "LICENSE")}
    for folder in ("config", "profiles", "steps", "templates", "workflow"):
        files |= _read_folder(ROOT / folder, folder)
    package = _read_folder(PACKAGE, "innerproduct")
    files |= {name: content for name, content in package.items() if not name.startswith("innerproduct/bundled/")}
    return {f"source/{name}": content for name, content in files.items()}


def _read_folder(folder: Path, under: str) -> Files:
    weights = (".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".gguf")
    return {
        f"{under}/{name}": file.read_bytes() for name, file in files_under(folder).items() if not name.endswith(weights)
    }
