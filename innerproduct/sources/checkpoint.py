"""Which files make up a checkpoint, and whether they are whole."""

import json
from collections.abc import Callable, Collection
from pathlib import Path

from innerproduct.base.errors import UserError, listing

# In the order in which transformers prefers them.
WEIGHT_ENTRIES = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
]
VOCABULARIES = ("tokenizer.json", "vocab.json", "vocab.txt", "tekken.json", ".model", ".tiktoken")
TOKENIZER_SETTINGS = "tokenizer_config.json"
TOKENIZER_EXTRAS = ("merges.txt", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja", "emoji.json")


def weight_entry(names: Collection[str]) -> str:
    """The one weights file, or index of shards, that will be read."""
    for entry in WEIGHT_ENTRIES:
        if entry in names:
            return entry
    if "adapter_config.json" in names:
        raise UserError(
            "it holds only an adapter (adapter_config.json), not a whole model. Merge the adapter into its base "
            "model (in PEFT: merge_and_unload, then save_pretrained), and name the result."
        )
    if any(name.endswith(".gguf") for name in names):
        raise UserError("it holds only GGUF files, which cannot be read here. Use the safetensors checkpoint.")
    raise UserError(
        f"it holds no weights: none of {', '.join(WEIGHT_ENTRIES)}. Add them, or set `weights: false` for shapes only."
    )


def weight_files(names: Collection[str], locate: Callable[[str], Path]) -> list[str]:
    """The files that hold tensors. `locate` gives the index of a sharded checkpoint."""
    entry = weight_entry(names)
    if not entry.endswith(".json"):
        return [entry]
    try:
        shards = sorted(set(json.loads(locate(entry).read_bytes())["weight_map"].values()))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UserError(f"{entry} is not a valid index of shards. Copy or download it again.") from None
    if missing := [str(shard) for shard in shards if shard not in names]:
        raise UserError(f"the shard {listing(missing)}, which {entry} lists, is missing. Copy or download it again.")
    return shards


def side_files(names: Collection[str], with_code: bool) -> list[str]:
    """The tokenizer's files, and the model's own code where that is allowed."""
    endings = (*VOCABULARIES, *TOKENIZER_EXTRAS, TOKENIZER_SETTINGS, *([".py"] if with_code else []))
    return sorted(name for name in names if "/" not in name and name.endswith(endings))


def has_tokenizer(names: Collection[str]) -> bool:
    return any("/" not in name and name.endswith(VOCABULARIES) for name in names)


def check_tokenizer(names: Collection[str]) -> None:
    # Without a vocabulary transformers builds an empty tokenizer and says nothing. Byte-level ones need only settings.
    if not has_tokenizer(names) and TOKENIZER_SETTINGS not in names:
        raise UserError(
            "it holds no tokenizer (tokenizer.json or the like). Save the tokenizer beside the weights, "
            "with tokenizer.save_pretrained(folder)."
        )


def names_in(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.iterdir() if path.is_file())


def local_weight_files(folder: Path) -> list[Path]:
    return [folder / name for name in weight_files(names_in(folder), folder.joinpath)]
