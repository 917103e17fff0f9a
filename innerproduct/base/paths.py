"""Where things are. Relative paths start from the working directory."""

import sys
from pathlib import Path
from urllib.parse import quote

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the workflow inside the package; a clone keeps it beside the package.
ROOT = PACKAGE / "bundled" if (PACKAGE / "bundled" / "Snakefile").exists() else PACKAGE.parent

DEFAULT_CONFIG = ROOT / "config" / "config.yaml"
ARCHITECTURES = ROOT / "config" / "architectures"
PUBLISHED_CLAIMS = ROOT / "config" / "claims"

OWN_CONFIG = Path("config.yaml")
LOCK = Path("models.lock")
RESULTS = Path("results")
CACHE = RESULTS / ".cache"


def snakemake(*options: str, workflow: Path = ROOT) -> list[str]:
    """The command. -P keeps the working folder's files from standing in for modules."""
    return [sys.executable, "-P", "-m", "snakemake", *options, "--snakefile", str(workflow / "Snakefile")]


def layered(folder: str) -> list[Path]:
    """The user's own folder of this name, which wins, and then the workflow's."""
    own, shipped = Path(folder).resolve(), ROOT / folder
    return [own, shipped] if own != shipped and own.is_dir() else [shipped]


def folder_name(model: str) -> str:
    """A revision such as refs/pr/1 must not become nested folders."""
    return model.replace("/", quote("/", safe=""))


def step_folder(step: str, model: str | None) -> str:
    """Under results/."""
    return f"models/{folder_name(model)}/{step}" if model else f"foundations/{step}"


def series_folder(series: str) -> str:
    return f"series/{series}"


def comparison_folder(a: str, b: str) -> str:
    return f"comparisons/{folder_name(a)}/{folder_name(b)}"
