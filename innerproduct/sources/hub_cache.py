"""What the Hugging Face cache on this machine already holds. Needs no network, and no slow import."""

import os
from pathlib import Path

from innerproduct.base.errors import UserError
from innerproduct.sources import checkpoint


def cache_folder() -> Path:
    """By the variables that huggingface_hub documents."""
    home = os.environ.get("HF_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "huggingface"
    folder = os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE") or Path(home) / "hub"
    return Path(os.path.expandvars(folder)).expanduser().absolute()


def snapshot(repo: str, commit: str) -> Path:
    return cache_folder() / f"models--{repo.replace('/', '--')}" / "snapshots" / commit


def absence_mark(repo: str, commit: str, name: str) -> Path:
    """The empty file by which the cache records that a commit has no file of this name."""
    return snapshot(repo, commit).parent.parent / ".no_exist" / commit / name


def is_whole(repo: str, commit: str, weights: bool, with_code: bool) -> bool:
    folder = snapshot(repo, commit)
    if not (folder / "config.json").is_file() or (with_code and not any(folder.glob("*.py"))):
        return False
    if not weights:
        return True
    try:
        checkpoint.local_weight_files(folder)
    except UserError:
        return False
    settings = checkpoint.TOKENIZER_SETTINGS
    # The settings decide whether a BOS token is added, so a snapshot that merely lacks them is not whole.
    settled = (folder / settings).is_file() or absence_mark(repo, commit, settings).exists()
    return settled and checkpoint.has_tokenizer(checkpoint.names_in(folder))
