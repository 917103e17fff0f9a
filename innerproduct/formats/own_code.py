"""The classes that a checkpoint brings in place of transformers' own. No torch."""

from pathlib import Path
from typing import Any

from innerproduct.base.files import read_memo
from innerproduct.formats.container import Checkpoint

TOKENIZER_SETTINGS = "tokenizer_config.json"


def own_classes(checkpoint: Checkpoint) -> dict[str, str]:
    """For each of transformers' Auto classes that the model replaces: "file.Class", or "owner/repo--file.Class"."""
    folder = checkpoint.tokenizer_folder
    tokenizer = read_memo(Path(folder, TOKENIZER_SETTINGS)) if folder else {}
    classes: dict[str, Any] = {}
    for listed in (checkpoint.settings.get("auto_map"), tokenizer.get("auto_map")):
        classes |= listed if isinstance(listed, dict) else {"AutoTokenizer": listed} if listed else {}
    for key, value in classes.items():
        if isinstance(value, list):  # a tokenizer has a slow and a fast class
            classes[key] = next(filter(None, value[::-1]), "")
    return {
        key: str(classes[key]) for key in ("AutoConfig", "AutoModelForCausalLM", "AutoTokenizer") if classes.get(key)
    }


def code_revision(checkpoint: Checkpoint, auto_class: str) -> dict[str, str]:
    """A class from another repo is taken from that repo's locked commit."""
    commit = checkpoint.code_commits.get(own_classes(checkpoint).get(auto_class, "").partition("--")[0])
    return {"code_revision": commit} if commit else {}
