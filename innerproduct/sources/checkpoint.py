"""Which files make up a checkpoint."""

import json
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from innerproduct.base.errors import UserError, listing, suggest
from innerproduct.sources.unfetchable import Damaged, PartMissing, Unfetchable

CONFIG = "config.json"
MARKS = (CONFIG, "adapter_config.json")
# In the order in which transformers prefers them.
WEIGHT_ENTRIES = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
]
SHARD = re.compile(r"(model|pytorch_model)-\d+-of-(?P<count>\d+)\.(safetensors|bin)")
LATER_PART = re.compile(r".*-(?!00001)\d{5}-of-\d{5}\.gguf", re.IGNORECASE)
VOCABULARIES = ("tokenizer.json", "vocab.json", "vocab.txt", "tekken.json", ".model", ".tiktoken")
TOKENIZER_SETTINGS = "tokenizer_config.json"
TOKENIZER_EXTRAS = ("merges.txt", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja", "emoji.json")
TEMPLATES_FOLDER = "additional_chat_templates"
Locate = Callable[[str], Path]


def weight_entries(names: Collection[str]) -> list[str]:
    """Each is a weights file or an index of shards. The first is the one to read."""
    return [entry for entry in WEIGHT_ENTRIES if entry in names]


def weight_files(entry: str, names: Collection[str], locate: Locate) -> list[str]:
    if not entry.endswith(".json"):
        return [entry]
    try:
        shards = sorted(set(json.loads(locate(entry).read_bytes())["weight_map"].values()))
        missing = [shard for shard in shards if shard not in names]
        if not shards or not all(isinstance(shard, str) for shard in shards):
            raise ValueError
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise Damaged(f"{entry} is not a valid index of shards. Copy or download it again.") from None
    for whole in _whole_sets(names):
        if Path(whole[0]).suffix == Path(shards[0]).suffix and (missing or set(shards) < set(whole)):
            raise Damaged(
                f"{entry} is stale: it lists {listing(shards, 2)}, but the whole set of shards beside it is "
                f"{listing(whole, 2)}. Use the index that was saved with those, or save the model again."
            )
    if missing:
        raise PartMissing(
            f"the shard {listing(missing)}, which {entry} lists, is missing. Copy or download it again.", missing
        )
    return shards


def passed_over(names: Collection[str], read: list[str], locate: Locate) -> list[list[str]]:
    """Other whole sets of weights, beside the one that is read."""
    found = _whole_sets(names)
    for entry in weight_entries(names):
        with suppress(Damaged):
            found.append(weight_files(entry, names, locate))
    return [list(files) for files in dict.fromkeys(map(tuple, found)) if list(files) != read]


def no_weights(names: Collection[str]) -> UserError:
    if shards := [name for name in names if SHARD.fullmatch(name)]:
        return UserError(f"it holds {listing(shards, 2)}, but no index of them. Copy the .index.json file as well.")
    inner = [name for name in names if "/" in name and name.endswith((*(f"/{mark}" for mark in MARKS), ".gguf"))]
    if folders := sorted({name.rpartition("/")[0] for name in inner}):
        return UserError(f"it holds no weights at its top. Name one of its folders as `subfolder`: {listing(folders)}.")
    return UserError(
        f"it holds no weights: none of {', '.join(WEIGHT_ENTRIES)}. Add them, or set `weights: false` for shapes only."
    )


def gguf_models(names: Collection[str]) -> list[str]:
    """One name for each: not a split model's later parts, a vision projector or an importance matrix."""
    ggufs = [name for name in names if "/" not in name and name.lower().endswith(".gguf") and name[0] != "."]
    first = [name for name in ggufs if not LATER_PART.fullmatch(name) and not re.search("mmproj|imatrix", name)]
    return first or ggufs[:1]


def choose_gguf(names: Collection[str], typed: str | None) -> str:
    models = gguf_models(names)
    if typed and typed not in names:
        raise Unfetchable(f"it has no file {typed!r}. {suggest(typed, models)}")
    if not typed and len(models) > 1:
        raise UserError(f"it holds several GGUF files. Name one of them as `file`: {listing(models, 30)}.")
    return typed or models[0]


def tokenizer_files(names: Collection[str], with_code: bool) -> list[str]:
    """With the model's own code, where that is allowed."""
    endings = (*VOCABULARIES, *TOKENIZER_EXTRAS, TOKENIZER_SETTINGS, *([".py"] if with_code else []))
    return sorted(name for name in names if "/" not in name and name.endswith(endings))


def code_files(names: Collection[str]) -> list[str]:
    return [name for name in names if "/" not in name and name.endswith(".py")]


def chat_files(names: Collection[str]) -> list[str]:
    """They change no score, but a comparison reads them."""
    wanted = ("generation_config.json", "chat_template.json")
    return sorted(name for name in names if name in wanted or name.startswith(f"{TEMPLATES_FOLDER}/"))


def has_tokenizer(names: Collection[str]) -> bool:
    return any("/" not in name and name.endswith(VOCABULARIES) for name in names)


def check_tokenizer(names: Collection[str]) -> None:
    # Without a vocabulary transformers builds an empty tokenizer and says nothing. Byte-level ones need only settings.
    if not has_tokenizer(names) and TOKENIZER_SETTINGS not in names:
        raise UserError(
            "it holds no tokenizer (tokenizer.json or the like). Save the tokenizer beside the weights, "
            "with tokenizer.save_pretrained(folder)."
        )


def _whole_sets(names: Collection[str]) -> list[list[str]]:
    sets: dict[tuple[str, ...], list[str]] = {}
    for shard in filter(None, map(SHARD.fullmatch, sorted(names))):
        sets.setdefault(shard.groups(), []).append(shard[0])
    return [shards for (_, count, _), shards in sets.items() if len(shards) == int(count)]
