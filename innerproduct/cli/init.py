"""Start a working folder."""

from pathlib import Path

from innerproduct.base.errors import UserError
from innerproduct.base.files import write
from innerproduct.base.paths import OWN_CONFIG, ROOT
from innerproduct.config.settings import own_config


def init(folder: Path) -> int:
    for found in own_config(folder) if folder.is_dir() else []:
        raise UserError(f"{found} already exists, and is left as it is. Name a new folder.")
    files = {
        OWN_CONFIG.name: (ROOT / "config" / "starter.yaml").read_bytes(),
        "load.py": (ROOT / "load.py").read_bytes(),
        ".gitignore": b"/results/\n/.snakemake/\n__pycache__/\n",
    }
    for name, content in files.items():
        if not (folder / name).exists():
            write(folder / name, content)
            print(f"Wrote {folder / name}")
    print(f"Edit {folder / OWN_CONFIG}, then run `innerproduct run` in that folder.")
    return 0
