"""Start a working folder."""

from pathlib import Path

from innerproduct.base.errors import UserError
from innerproduct.base.files import files_under, write
from innerproduct.base.paths import OWN_CONFIG, ROOT
from innerproduct.config.settings import own_config


def init(folder: Path, article: bool = False) -> int:
    for found in own_config(folder) if folder.is_dir() else []:
        raise UserError(f"{found} already exists, and is left as it is. Name a new folder.")
    shipped = ROOT / "config"
    starters = files_under(shipped / "starter-article") if article else {OWN_CONFIG.name: shipped / "starter.yaml"}
    files = {name: file.read_bytes() for name, file in (starters | {"load.py": ROOT / "load.py"}).items()}
    files[".gitignore"] = b"/results/\n/.snakemake/\n__pycache__/\n"
    for name, content in files.items():
        if (folder / name).exists():
            print(f"Kept your {folder / name}")
        else:
            write(folder / name, content)
            print(f"Wrote {folder / name}")
    print(f"Edit {folder / ('paper.md' if article else OWN_CONFIG)}, then run `innerproduct run` in that folder.")
    return 0
