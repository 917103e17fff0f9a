"""A PEFT adapter's folder: whether it can be merged, and how it changes its base's settings."""

import io
import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from innerproduct.base import limits
from innerproduct.base.errors import UserError, describe
from innerproduct.base.files import read_json
from innerproduct.formats.container import BaseName, Checkpoint, Container, Description, Locate, ModelConfig
from innerproduct.formats.errors import damaged
from innerproduct.formats.protocol import Weights
from innerproduct.formats.safetensors.binary import read_header
from innerproduct.formats.tensor_names import HEAD, TABLE

CONFIG = "adapter_config.json"
FILES = ["adapter_model.safetensors", "adapter_model.bin"]

# PEFT gains options often, so any that is set and is in neither of these lists is refused.
APPLIED = {
    *("peft_type", "task_type", "r", "lora_alpha", "rank_pattern", "alpha_pattern", "use_rslora", "use_dora"),
    *("target_modules", "target_parameters", "modules_to_save", "trainable_token_indices", "ensure_weight_tying"),
    *("exclude_modules", "layers_to_transform", "layers_pattern", "init_lora_weights"),
    *("base_model_name_or_path", "revision"),
}
# These concern training alone, or say no more than the tensors do.
WITHOUT_EFFECT = {
    *("bias", "lora_bias", "fan_in_fan_out"),
    *("lora_dropout", "inference_mode", "auto_mapping", "peft_version", "megatron_core", "runtime_config"),
    *("eva_config", "loftq_config", "corda_config", "astra_config", "lora_ga_config", "qalora_group_size"),
    *("merge_weights", "modules_to_tie", "target_modules_to_tie"),
}
# The other ways to begin change the base's weights too, so the adapter belongs to another base than it names.
PLAIN_BEGINNINGS = (True, False, "gaussian", "eva", "orthogonal")
MERGE_IT = "Merge it into its base (in PEFT: merge_and_unload, then save_pretrained), and name the result."


@dataclass(frozen=True)
class Lora(Container):
    is_adapter = True

    def find(self, names: Collection[str]) -> list[str]:
        return [CONFIG] if CONFIG in names else []

    def files(self, name: str, names: Collection[str], locate: Locate) -> list[str]:
        if not (found := [file for file in FILES if file in names]):
            raise UserError(f"it holds {CONFIG}, but none of {', '.join(FILES)}. Copy that as well.")
        return found[:1]

    def base_name(self, locate: Locate) -> BaseName:
        config = read_adapter(locate(CONFIG).parent)
        return BaseName(str(config.get("base_model_name_or_path") or ""), str(config.get("revision") or "main"))

    def describe(self, checkpoint: Checkpoint) -> Description:
        settings, notes = checkpoint.settings, ["It is a LoRA adapter, merged into its base."]
        if settings and checkpoint.is_downloaded:
            settings = _adapted(checkpoint.paths[0], settings, notes)
        return Description(settings, notes=notes)

    def open(self, checkpoint: Checkpoint) -> Weights:
        from innerproduct.formats.lora.reader import AdapterWeights

        return AdapterWeights(checkpoint)


def read_adapter(folder: Path) -> ModelConfig:
    """The adapter's config, with PEFT's defaults."""
    path = folder / CONFIG
    try:
        if path.stat().st_size > limits.CONFIG_JSON_BYTES:
            raise UserError(f"{CONFIG} is larger than the limit of {limits.CONFIG_JSON_BYTES:,} bytes. Check the file.")
        config = {"r": 8, "lora_alpha": 8, "init_lora_weights": True} | read_json(path)
        if unread := _unread(config):
            raise UserError(f"the adapter {unread}, which cannot be merged here. {MERGE_IT}")
        for key, pattern in (("r", "rank_pattern"), ("lora_alpha", "alpha_pattern")):
            config[pattern] = config.get(pattern) or {}
            for name, value in [(key, config[key]), *config[pattern].items()]:
                re.compile(name)
                if not isinstance(value, int | float) or (key == "r" and value <= 0):
                    raise ValueError(f"{name} is {value!r}")
        for key in ("target_modules", "exclude_modules", "layers_pattern", "target_parameters", "modules_to_save"):
            names = config[key] = config.get(key) or []
            if key not in ("target_parameters", "modules_to_save") and isinstance(names, str):
                re.compile(names)
            elif not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
                raise ValueError(f"{key} is not a list of names")
    except (OSError, ValueError, TypeError, AttributeError, RecursionError, re.error) as error:
        raise UserError(f"{CONFIG} is not valid ({describe(error)}). Mend or replace the file.") from None
    return config


def _adapted(file: Path, settings: ModelConfig, notes: list[str]) -> ModelConfig:
    """The base's settings as the merge leaves them. What the user should know about that is added to `notes`."""
    config, changes = read_adapter(file.parent), ModelConfig()
    text = settings.get("text_config") or settings
    shapes = _shapes(file)
    for key, shape in shapes.items():
        layer, _, leaf = plain_key(key).rpartition(".")
        if leaf != "weight" or len(shape) != 2 or not _is_table_or_head(layer):
            continue
        if shape[0] != text.get("vocab_size", shape[0]):
            changes["vocab_size"] = shape[0]
        if is_own_copy(config, layer):
            changes["tie_word_embeddings"] = False
    if "vocab_size" in changes:
        notes.append(f"The adapter's table has {changes['vocab_size']:,} rows; its base's has {text['vocab_size']:,}.")
    on_table = any(_is_table_or_head(key.partition(".lora_")[0]) for key in shapes if ".lora_" in key)
    if on_table and (settings | text | changes).get("tie_word_embeddings", True):
        changes["tie_word_embeddings"] = False
        notes.append(
            "The adapter updates the embedding table or the output layer. They are measured as two matrices, as they "
            "were trained. Where the base ties them, PEFT's merge_and_unload gives another model."
        )
    if "tie_word_embeddings" in changes and "tie_embedding" in text:  # LFM2's name for it
        changes["tie_embedding"] = False
    if text is settings:
        return settings | changes
    outer = {key: value for key, value in changes.items() if key == "tie_word_embeddings" or key in settings}
    return settings | outer | {"text_config": text | changes}


def _is_table_or_head(layer: str) -> bool:
    return bool(TABLE.search(layer) or HEAD.search(layer))


def plain_key(key: str) -> str:
    """A tensor's name without the wrappers that PEFT puts round its layer."""
    return re.sub(r"\.(base_layer|token_adapter|modules_to_save)(?=\.)", "", key)


def is_own_copy(config: ModelConfig, layer: str) -> bool:
    """Whether PEFT trained a copy of the layer, which nothing is then tied to."""
    return any(layer.endswith(name) for name in config["modules_to_save"]) and not config.get("ensure_weight_tying")


def is_targeted(config: ModelConfig, layer: str) -> bool:
    """PEFT passes over factors for any other layer."""
    targets, blocks = config["target_modules"], config.get("layers_to_transform")
    if is_among(layer, config["exclude_modules"]):
        return False
    if targets == "all-linear" or not (targets or config["target_parameters"]):  # each family has its default
        return True
    if isinstance(targets, str) or layer in targets or blocks in (None, []):
        return is_among(layer, targets)
    stacks = config["layers_pattern"] or "[^.]*"
    found = re.search(rf"(?:^|\.)(?:{stacks if isinstance(stacks, str) else '|'.join(stacks)})\.(\d+)\.", layer)
    chosen = blocks if isinstance(blocks, list) else [blocks]
    return is_among(layer, targets) and found is not None and int(found.groups()[-1]) in chosen


def is_among(name: str, targets: str | list[str]) -> bool:
    """One pattern for the whole name, or a list of its endings."""
    if isinstance(targets, str):
        return re.fullmatch(targets, name) is not None
    return any(name == target or name.endswith(f".{target}") for target in targets)


def _unread(config: ModelConfig) -> str | None:
    if config.get("peft_type") != "LORA":
        return f"is of the kind {config.get('peft_type') or 'that has no peft_type'} and not LoRA"
    if config.get("task_type") not in (None, "CAUSAL_LM"):
        return f"is for the task {config['task_type']}"
    if config["init_lora_weights"] not in PLAIN_BEGINNINGS:
        return f"sets init_lora_weights to {config['init_lora_weights']}"
    others = [key for key, value in config.items() if value and key not in APPLIED | WITHOUT_EFFECT]
    return f"sets {', '.join(others)}" if others else None


class _ShapesOnly(pickle.Unpickler):
    """Reads a .bin file's table of contents without torch. Nothing that the file names is imported or run."""

    def find_class(self, module: str, name: str) -> Any:
        if name == "OrderedDict":
            return OrderedDict
        if name == "_rebuild_parameter":
            return lambda tensor, *_: tensor
        return (lambda _storage, _offset, shape, *_: shape) if name.startswith("_rebuild_tensor") else lambda *_: None

    def persistent_load(self, _: Any) -> None:
        return None


def _shapes(file: Path) -> dict[str, tuple[int, ...]]:
    if file.suffix == ".safetensors":
        return {key: place.shape for key, place in read_header(file).places.items()}
    try:
        with zipfile.ZipFile(file) as archive:
            [contents] = [name for name in archive.namelist() if name.endswith("/data.pkl")]
            state = _ShapesOnly(io.BytesIO(archive.read(contents))).load()
        return {key: shape for key, shape in state.items() if isinstance(shape, tuple)}
    except Exception as error:
        raise damaged(file, f"its table of contents cannot be read ({describe(error)})") from None
