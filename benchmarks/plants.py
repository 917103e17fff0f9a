"""Faults and harmless changes to plant in a small checkpoint of any family, and what may cover them."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

QUERY = r"(q_proj|qkv_proj|query_key_value|c_attn)\."
OUT = r"(o_proj|attention\.dense|attn\.c_proj)\.weight"
UP = r"(up_proj|c_fc|h_to_4h|experts\.1\.w3)\."
GATE = r"(gate_proj|experts\.1\.w1)\.weight"
DOWN = r"(down_proj|mlp\.c_proj|4h_to_h|experts\.1\.w2)\.weight"
NORM = r"(norm|ln_.)\.weight"
TABLE, HEAD = r"(embed_tokens|wte|embed_in)\.weight", r"(lm_head|embed_out)\.weight"
BLOCK = re.compile(r"(layers|\.h)\.(\d+)\.")


@dataclass
class Checkpoint:
    """In memory, to be changed and saved."""

    tensors: dict[str, Tensor]
    files: dict[str, Any]  # each JSON file's content

    @classmethod
    def read(cls, folder: Path) -> "Checkpoint":
        files = {file.name: json.loads(file.read_bytes()) for file in folder.glob("*.json")}
        return cls(load_file(folder / "model.safetensors"), files)

    def save(self, folder: Path) -> Path:
        folder.mkdir(parents=True)
        tensors = {name: one.clone(memory_format=torch.contiguous_format) for name, one in self.tensors.items()}
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
        for name, content in self.files.items():
            (folder / name).write_text(json.dumps(content))
        return folder

    @property
    def config(self) -> dict[str, Any]:
        return self.files["config.json"]

    def names(self, pattern: str, block: int | None = None) -> list[str]:
        found = [name for name in self.tensors if re.search(pattern, name)]
        return [name for name in found if block is None or _block(name) == block]

    def change(self, pattern: str, block: int | None, how: Callable[[Tensor], Tensor]) -> list[str]:
        """`how` is given a matrix as [out, in]."""
        for name in (names := self.names(pattern, block)):
            turned = self.config["model_type"] == "gpt2" and self.tensors[name].ndim == 2 and _block(name) is not None
            self.tensors[name] = how(self.tensors[name].T).t() if turned else how(self.tensors[name])
        return names

    def set(self, pattern: str, how: Callable[[Any], Any]) -> list[str]:
        keys = [key for key in self.config if re.search(pattern, key)]
        self.config.update({key: how(self.config[key]) for key in keys})
        return keys

    def move_blocks(self, sources: list[int]) -> list[str]:
        """Block i becomes the old block sources[i]. Gives the old names of the blocks that are not where they were."""
        old, self.tensors = self.tensors, {name: one for name, one in self.tensors.items() if _block(name) is None}
        for new, source in enumerate(sources):
            self.tensors |= {BLOCK.sub(rf"\g<1>.{new}.", name): old[name] for name in old if _block(name) == source}
        return [name for name in old if _block(name) not in (None, *(i for i, at in enumerate(sources) if i == at))]


def _block(name: str) -> int | None:
    return int(found[2]) if (found := BLOCK.search(name)) else None


def _interleaved(one: Checkpoint) -> list[str]:
    def interleave(weight: Tensor) -> Tensor:
        queries = weight[:32].unflatten(0, (-1, 2, 4)).transpose(1, 2).flatten(0, 2)
        return torch.cat([queries, weight[32:]])

    return one.change(QUERY + r"|k_proj\.", None, interleave)


def _slipped(one: Checkpoint) -> list[str]:
    one.set("vocab_size", lambda size: size + 4)
    return one.change(f"{TABLE}|{HEAD}", None, lambda w: torch.cat([w[:200], w[:1] / 9, w[200:], w[:3] / 9]))


def _swapped(one: Checkpoint) -> list[str]:
    gate, up = one.names(GATE, 1), one.names(UP + "weight", 1)
    first, second = gate + up if gate else up + one.names(UP + "weight", 2)
    one.tensors[first], one.tensors[second] = one.tensors[second], one.tensors[first]
    return [first, second]


def _tied(one: Checkpoint) -> list[str]:
    one.config["tie_word_embeddings"] = True
    for name in (names := one.names(HEAD)):
        del one.tensors[name]
    return names


def _dropped(one: Checkpoint) -> list[str]:
    name = (one.names(QUERY + "bias", 1) or one.names(DOWN, 1))[0]
    del one.tensors[name]
    return [name]


def _block_removed(one: Checkpoint) -> list[str]:
    names = one.names("", 1)
    one.move_blocks([0, 2, 3])
    one.set("^(num_hidden_layers|n_layer)$", lambda _: 3)
    one.set("layer_types", lambda kinds: [kinds[0], *kinds[2:]])
    return names


def _rope(one: Checkpoint) -> list[str]:
    return ["rope_theta"] * len(one.set("rope_parameters", lambda rope: rope | {"rope_theta": 50.0}))


def _no_bos(one: Checkpoint) -> list[str]:
    one.files["tokenizer.json"]["post_processor"] = None
    return ["bos_token"]


def _merges_cut(one: Checkpoint) -> list[str]:
    del one.files["tokenizer.json"]["model"]["merges"][-5:]
    return ["merges"]


def _other_stop(one: Checkpoint) -> list[str]:
    one.files["generation_config.json"]["eos_token_id"] = 7
    return ["eos_token_id"]


def _fresh(weight: Tensor) -> Tensor:
    return weight.std() * torch.randn_like(weight)


Plant = Callable[[Checkpoint], list[str]]
# Each gives the tensors or settings that it spoilt: none where the family has no such thing.
FAULTS: dict[str, tuple[str, Plant]] = {
    "A square matrix transposed": ("transposed", lambda one: one.change(OUT, 2, torch.t)),
    "An oblong matrix transposed": ("transposed", lambda one: one.change(DOWN, 1, torch.t)),
    "Rotary interleaving": ("reordered", _interleaved),
    "Shards joined on the wrong axis": (
        "reordered",
        lambda one: one.change(DOWN, 3, lambda w: torch.cat(w.chunk(2, 1)).reshape(w.shape)),
    ),
    "Rows slipped in a resize": ("reordered", _slipped),
    "Two matrices swapped": ("swapped", _swapped),
    "Blocks out of order": ("swapped", lambda one: one.move_blocks([0, 3, 1, 2])),
    "Head overwritten by tying": ("swapped", _tied),
    "A matrix scaled by 1.25": ("scaled", lambda one: one.change(DOWN, 0, lambda w: 1.25 * w)),
    "Every norm 1 too high": ("offset", lambda one: one.change(NORM, None, lambda w: w + 1)),
    "A bias or matrix not saved": ("missing", _dropped),
    "A block removed": ("missing", _block_removed),
    "An empty tensor": ("shape", lambda one: one.change(OUT, 0, lambda w: w[:0, 0])),
    "Biases or a matrix zeroed": (
        "zeroed",
        lambda one: one.change(QUERY + "bias", None, torch.zeros_like) or one.change(OUT, 1, torch.zeros_like),
    ),
    "Fresh random values": ("replaced", lambda one: one.change(UP + "weight", 2, _fresh)),
    "An overflow": ("not-finite", lambda one: one.change(DOWN, 2, lambda w: w.where(w < w.max(), torch.inf))),
    "Another rope theta": ("config", _rope),
    "Another epsilon": ("config", lambda one: one.set("norm_eps", lambda _: 0.03)),
    "Another activation": ("config", lambda one: one.set("hidden_act|activation_function", lambda _: "relu")),
    "A lost BOS": ("tokenizer", _no_bos),
    "Merges cut short": ("tokenizer", _merges_cut),
    "Another stop token": ("tokenizer", _other_stop),
}


def _neurons_reordered(one: Checkpoint, block: int | None) -> list[str]:
    order = torch.randperm(64)
    one.change(f"{UP}|{GATE}", block, lambda w: w.unflatten(0, (-1, 64))[:, order].flatten(0, 1))
    return one.change(DOWN, block, lambda w: w[:, order])


def _heads_reordered(one: Checkpoint) -> list[str]:
    """The two halves of the heads change places, each with its own keys and values."""

    def exchange(weight: Tensor) -> Tensor:
        sizes = {"gpt2": [32, 32, 32], "phi3": [32, 16, 16]}.get(one.config["model_type"], [len(weight)])
        return torch.cat([part.roll(len(part) // 2, 0) for part in weight.split(sizes)])

    one.change(QUERY + r"|[kv]_proj\.", None, exchange)
    return one.change(OUT, None, lambda w: w.roll(16, 1))


def _folded(one: Checkpoint, block: int, whole: bool) -> list[str]:
    plus, [norm] = one.config["model_type"] == "gemma2", one.names(r"(input_layernorm|ln_1)\.weight", block)
    scales = one.tensors[norm] + plus if whole else (0.4 * torch.randn(32)).exp()
    one.tensors[norm] = (one.tensors[norm] + plus) / scales - 1 * plus
    one.change(r"(input_layernorm|ln_1)\.bias", block, lambda bias: bias / scales)
    return one.change(QUERY + r"weight|[kv]_proj\.weight", block, lambda w: w * scales)


def _tokens_added(one: Checkpoint) -> list[str]:
    one.set("vocab_size", lambda size: size + 8)
    tokenizer = one.files["tokenizer.json"]
    new = {"id": len(tokenizer["model"]["vocab"]), "content": "<tool>"}
    tokenizer["added_tokens"].append(tokenizer["added_tokens"][0] | new)
    return one.change(f"{TABLE}|{HEAD}", None, lambda w: torch.cat([w, w.mean(0) + _fresh(w[:8]) / 10]))


def _renamed(one: Checkpoint, rename: Callable[[str], str]) -> list[str]:
    one.tensors = {rename(name): tensor for name, tensor in one.tensors.items()}
    return list(one.tensors)


def _with_lora(weight: Tensor, size: float) -> Tensor:
    update = torch.randn(len(weight), 2) @ torch.randn(2, weight.shape[1])
    return weight + size * weight.norm() / update.norm() * update


def _sampling(one: Checkpoint) -> list[str]:
    one.files["generation_config.json"] |= {"do_sample": True, "temperature": 0.6}
    return ["temperature"]


def _head_stored(one: Checkpoint) -> list[str]:
    one.config["tie_word_embeddings"] = False
    one.tensors |= {} if one.names(HEAD) else {"lm_head.weight": one.tensors[one.names(TABLE)[0]]}
    return one.names(HEAD)


def _rescaled(one: Checkpoint) -> list[str]:
    return one.change(GATE, 1, torch.clone) and one.change(UP, 1, lambda w: 4 * w) + one.change(
        DOWN, 1, lambda w: w / 4
    )


# Each with the verdict that it should get where nothing covers it.
HARMLESS: dict[str, tuple[str, Plant]] = {
    "A copy": ("identical", lambda one: list(one.tensors)),
    "A prefix lost": ("identical", lambda one: _renamed(one, lambda name: re.sub(r"^(model|transformer)\.", "", name))),
    "A wrapper's prefix": ("identical", lambda one: _renamed(one, lambda name: f"_orig_mod.{name}")),
    "A tied head stored": ("identical", _head_stored),
    "No cache, other dropout": (
        "identical",
        lambda one: one.set("use_cache|drop$|dropout", lambda old: False if isinstance(old, bool) else 0.2),
    ),
    "Sampling defaults": ("identical", _sampling),
    "A longer context": ("identical", lambda one: one.set("^max_position_embeddings", lambda size: 2 * size)),
    "A cast to float16 and back": ("rounding", lambda one: one.change("", None, lambda w: w.half().float())),
    "One block's neurons reordered": ("rounding", lambda one: _neurons_reordered(one, 2)),
    "Every block's neurons reordered": ("rounding", lambda one: _neurons_reordered(one, None)),
    "Heads reordered": ("rounding", _heads_reordered),
    "A norm folded in": ("rounding", lambda one: _folded(one, 1, whole=True)),
    "Scales moved out of a norm": ("rounding", lambda one: _folded(one, 2, whole=False)),
    "Up times 4, down over 4": ("rounding", _rescaled),
    "Tokens added": ("changed", _tokens_added),
    "A LoRA merged": ("changed", lambda one: one.change(QUERY + "weight", None, lambda w: _with_lora(w, 0.1))),
    "A strong LoRA merged": ("changed", lambda one: one.change(f"{OUT}|{DOWN}", None, lambda w: _with_lora(w, 0.5))),
    "1% of noise": ("changed", lambda one: one.change("", None, lambda w: w + 0.01 * _fresh(w))),
    "20% of noise": ("changed", lambda one: one.change("", None, lambda w: w + 0.2 * _fresh(w))),
    "Weight decay": ("changed", lambda one: one.change("", None, lambda w: 0.97 * w + 0.005 * _fresh(w))),
    "Only norms trained": (
        "changed",
        lambda one: one.change(NORM, None, lambda w: w + 0.03 + 0.02 * torch.randn_like(w)),
    ),
    "A few tokens trained": (
        "changed",
        lambda one: one.change(TABLE, None, lambda w: torch.cat([w[:300], _fresh(w[:3]), w[303:]])),
    ),
}


def rounded(weight: Tensor, bits: int, group: int = 16) -> Tensor:
    """To the nearest level, with a scale for each group."""
    runs = weight.reshape(-1, group)
    steps = runs.abs().amax(1, keepdim=True).clamp(min=1e-12) / (2 ** (bits - 1) - 1)
    return ((runs / steps).round() * steps).reshape(weight.shape)


def _quantising(bits: int) -> Plant:
    return lambda one: one.change("", None, lambda w: rounded(w, bits) if w.ndim > 1 and w.numel() else w)


# With the verdict that each gives alone. A fine-tune comes before the plant, and the others after it.
COVERS: dict[str, tuple[str, Plant]] = {
    "Bare": ("identical", lambda one: []),
    "bfloat16": ("rounding", lambda one: one.change("", None, torch.Tensor.bfloat16)),
    "8 bits": ("quantised", _quantising(8)),
    "4 bits": ("quantised", _quantising(4)),
    "Fine-tuned": ("changed", lambda one: []),
}
