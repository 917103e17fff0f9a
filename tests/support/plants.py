"""Faults and harmless changes to plant in a small checkpoint of any family, and what may cover them."""

import json
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from innerproduct.diff.comparison import Request, compare_sources
from innerproduct.results.stored_comparison import StoredComparison
from tests.support import tiny
from tests.support.direct import INPUTS, source_of
from tests.support.stored import conforms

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
        tensors = {name: tensor.clone(memory_format=torch.contiguous_format) for name, tensor in self.tensors.items()}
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
        old, self.tensors = (
            self.tensors,
            {name: tensor for name, tensor in self.tensors.items() if _block(name) is None},
        )
        for new, source in enumerate(sources):
            self.tensors |= {BLOCK.sub(rf"\g<1>.{new}.", name): old[name] for name in old if _block(name) == source}
        return [name for name in old if _block(name) not in (None, *(i for i, at in enumerate(sources) if i == at))]


def _block(name: str) -> int | None:
    return int(found[2]) if (found := BLOCK.search(name)) else None


def _interleaved(checkpoint: Checkpoint) -> list[str]:
    def interleave(weight: Tensor) -> Tensor:
        queries = weight[:32].unflatten(0, (-1, 2, 4)).transpose(1, 2).flatten(0, 2)
        return torch.cat([queries, weight[32:]])

    return checkpoint.change(QUERY + r"|k_proj\.", None, interleave)


def _slipped(checkpoint: Checkpoint) -> list[str]:
    checkpoint.set("vocab_size", lambda size: size + 4)
    return checkpoint.change(f"{TABLE}|{HEAD}", None, lambda w: torch.cat([w[:200], w[:1] / 9, w[200:], w[:3] / 9]))


def _swapped(checkpoint: Checkpoint) -> list[str]:
    gate, up = checkpoint.names(GATE, 1), checkpoint.names(UP + "weight", 1)
    first, second = gate + up if gate else up + checkpoint.names(UP + "weight", 2)
    checkpoint.tensors[first], checkpoint.tensors[second] = checkpoint.tensors[second], checkpoint.tensors[first]
    return [first, second]


def _tied(checkpoint: Checkpoint) -> list[str]:
    checkpoint.config["tie_word_embeddings"] = True
    for name in (names := checkpoint.names(HEAD)):
        del checkpoint.tensors[name]
    return names


def _dropped(checkpoint: Checkpoint) -> list[str]:
    name = (checkpoint.names(QUERY + "bias", 1) or checkpoint.names(DOWN, 1))[0]
    del checkpoint.tensors[name]
    return [name]


def _block_removed(checkpoint: Checkpoint) -> list[str]:
    names = checkpoint.names("", 1)
    checkpoint.move_blocks([0, 2, 3])
    checkpoint.set("^(num_hidden_layers|n_layer)$", lambda _: 3)
    checkpoint.set("layer_types", lambda kinds: [kinds[0], *kinds[2:]])
    return names


def _rope(checkpoint: Checkpoint) -> list[str]:
    return ["rope_theta"] * len(checkpoint.set("rope_parameters", lambda rope: rope | {"rope_theta": 50.0}))


def _no_bos(checkpoint: Checkpoint) -> list[str]:
    checkpoint.files["tokenizer.json"]["post_processor"] = None
    return ["bos_token"]


def _merges_cut(checkpoint: Checkpoint) -> list[str]:
    del checkpoint.files["tokenizer.json"]["model"]["merges"][-5:]
    return ["merges"]


def _other_stop(checkpoint: Checkpoint) -> list[str]:
    checkpoint.files["generation_config.json"]["eos_token_id"] = 7
    return ["eos_token_id"]


def _fresh(weight: Tensor) -> Tensor:
    return weight.std() * torch.randn_like(weight)


Plant = Callable[[Checkpoint], list[str]]
# Each gives the tensors or settings that it spoilt: none where the family has no such thing.
FAULTS: dict[str, tuple[str, Plant]] = {
    "A square matrix transposed": ("transposed", lambda checkpoint: checkpoint.change(OUT, 2, torch.t)),
    "An oblong matrix transposed": ("transposed", lambda checkpoint: checkpoint.change(DOWN, 1, torch.t)),
    "Rotary interleaving": ("reordered", _interleaved),
    "Shards joined on the wrong axis": (
        "reordered",
        lambda checkpoint: checkpoint.change(DOWN, 3, lambda w: torch.cat(w.chunk(2, 1)).reshape(w.shape)),
    ),
    "Rows slipped in a resize": ("reordered", _slipped),
    "Two matrices swapped": ("swapped", _swapped),
    "Blocks out of order": ("swapped", lambda checkpoint: checkpoint.move_blocks([0, 3, 1, 2])),
    "Head overwritten by tying": ("swapped", _tied),
    "A matrix scaled by 1.25": ("scaled", lambda checkpoint: checkpoint.change(DOWN, 0, lambda w: 1.25 * w)),
    "Every norm 1 too high": ("offset", lambda checkpoint: checkpoint.change(NORM, None, lambda w: w + 1)),
    "A bias or matrix not saved": ("missing", _dropped),
    "A block removed": ("missing", _block_removed),
    "An empty tensor": ("shape", lambda checkpoint: checkpoint.change(OUT, 0, lambda w: w[:0, 0])),
    "Biases or a matrix zeroed": (
        "zeroed",
        lambda checkpoint: (
            checkpoint.change(QUERY + "bias", None, torch.zeros_like) or checkpoint.change(OUT, 1, torch.zeros_like)
        ),
    ),
    "Fresh random values": ("replaced", lambda checkpoint: checkpoint.change(UP + "weight", 2, _fresh)),
    "An overflow": (
        "not-finite",
        lambda checkpoint: checkpoint.change(DOWN, 2, lambda w: w.where(w < w.max(), torch.inf)),
    ),
    "Another rope theta": ("config", _rope),
    "Another epsilon": ("config", lambda checkpoint: checkpoint.set("norm_eps", lambda _: 0.03)),
    "Another activation": (
        "config",
        lambda checkpoint: checkpoint.set("hidden_act|activation_function", lambda _: "relu"),
    ),
    "A lost BOS": ("tokenizer", _no_bos),
    "Merges cut short": ("tokenizer", _merges_cut),
    "Another stop token": ("tokenizer", _other_stop),
}


def _neurons_reordered(checkpoint: Checkpoint, block: int | None) -> list[str]:
    order = torch.randperm(64)
    checkpoint.change(f"{UP}|{GATE}", block, lambda w: w.unflatten(0, (-1, 64))[:, order].flatten(0, 1))
    return checkpoint.change(DOWN, block, lambda w: w[:, order])


def _heads_reordered(checkpoint: Checkpoint) -> list[str]:
    """The two halves of the heads change places, each with its own keys and values."""

    def exchange(weight: Tensor) -> Tensor:
        sizes = {"gpt2": [32, 32, 32], "phi3": [32, 16, 16]}.get(checkpoint.config["model_type"], [len(weight)])
        return torch.cat([part.roll(len(part) // 2, 0) for part in weight.split(sizes)])

    checkpoint.change(QUERY + r"|[kv]_proj\.", None, exchange)
    return checkpoint.change(OUT, None, lambda w: w.roll(16, 1))


def _folded(checkpoint: Checkpoint, block: int, whole: bool) -> list[str]:
    plus, [norm] = (
        checkpoint.config["model_type"] == "gemma2",
        checkpoint.names(r"(input_layernorm|ln_1)\.weight", block),
    )
    scales = checkpoint.tensors[norm] + plus if whole else (0.4 * torch.randn(32)).exp()
    checkpoint.tensors[norm] = (checkpoint.tensors[norm] + plus) / scales - 1 * plus
    checkpoint.change(r"(input_layernorm|ln_1)\.bias", block, lambda bias: bias / scales)
    return checkpoint.change(QUERY + r"weight|[kv]_proj\.weight", block, lambda w: w * scales)


def _tokens_added(checkpoint: Checkpoint) -> list[str]:
    checkpoint.set("vocab_size", lambda size: size + 8)
    tokenizer = checkpoint.files["tokenizer.json"]
    new = {"id": len(tokenizer["model"]["vocab"]), "content": "<tool>"}
    tokenizer["added_tokens"].append(tokenizer["added_tokens"][0] | new)
    return checkpoint.change(f"{TABLE}|{HEAD}", None, lambda w: torch.cat([w, w.mean(0) + _fresh(w[:8]) / 10]))


def _renamed(checkpoint: Checkpoint, rename: Callable[[str], str]) -> list[str]:
    checkpoint.tensors = {rename(name): tensor for name, tensor in checkpoint.tensors.items()}
    return list(checkpoint.tensors)


def _with_lora(weight: Tensor, size: float) -> Tensor:
    update = torch.randn(len(weight), 2) @ torch.randn(2, weight.shape[1])
    return weight + size * weight.norm() / update.norm() * update


def _sampling(checkpoint: Checkpoint) -> list[str]:
    checkpoint.files["generation_config.json"] |= {"do_sample": True, "temperature": 0.6}
    return ["temperature"]


def _head_stored(checkpoint: Checkpoint) -> list[str]:
    checkpoint.config["tie_word_embeddings"] = False
    checkpoint.tensors |= (
        {} if checkpoint.names(HEAD) else {"lm_head.weight": checkpoint.tensors[checkpoint.names(TABLE)[0]]}
    )
    return checkpoint.names(HEAD)


def _rescaled(checkpoint: Checkpoint) -> list[str]:
    return checkpoint.change(GATE, 1, torch.clone) and checkpoint.change(UP, 1, lambda w: 4 * w) + checkpoint.change(
        DOWN, 1, lambda w: w / 4
    )


# Each with the verdict that it should get where nothing covers it.
HARMLESS: dict[str, tuple[str, Plant]] = {
    "A copy": ("identical", lambda checkpoint: list(checkpoint.tensors)),
    "A prefix lost": (
        "identical",
        lambda checkpoint: _renamed(checkpoint, lambda name: re.sub(r"^(model|transformer)\.", "", name)),
    ),
    "A wrapper's prefix": ("identical", lambda checkpoint: _renamed(checkpoint, lambda name: f"_orig_mod.{name}")),
    "A tied head stored": ("identical", _head_stored),
    "No cache, other dropout": (
        "identical",
        lambda checkpoint: checkpoint.set(
            "use_cache|drop$|dropout", lambda old: False if isinstance(old, bool) else 0.2
        ),
    ),
    "Sampling defaults": ("identical", _sampling),
    "A longer context": (
        "identical",
        lambda checkpoint: checkpoint.set("^max_position_embeddings", lambda size: 2 * size),
    ),
    "A cast to float16 and back": (
        "rounding",
        lambda checkpoint: checkpoint.change("", None, lambda w: w.half().float()),
    ),
    "One block's neurons reordered": ("rounding", lambda checkpoint: _neurons_reordered(checkpoint, 2)),
    "Every block's neurons reordered": ("rounding", lambda checkpoint: _neurons_reordered(checkpoint, None)),
    "Heads reordered": ("rounding", _heads_reordered),
    "A norm folded in": ("rounding", lambda checkpoint: _folded(checkpoint, 1, whole=True)),
    "Scales moved out of a norm": ("rounding", lambda checkpoint: _folded(checkpoint, 2, whole=False)),
    "Up times 4, down over 4": ("rounding", _rescaled),
    "Tokens added": ("changed", _tokens_added),
    "A LoRA merged": (
        "changed",
        lambda checkpoint: checkpoint.change(QUERY + "weight", None, lambda w: _with_lora(w, 0.1)),
    ),
    "A strong LoRA merged": (
        "changed",
        lambda checkpoint: checkpoint.change(f"{OUT}|{DOWN}", None, lambda w: _with_lora(w, 0.5)),
    ),
    "1% of noise": ("changed", lambda checkpoint: checkpoint.change("", None, lambda w: w + 0.01 * _fresh(w))),
    "20% of noise": ("changed", lambda checkpoint: checkpoint.change("", None, lambda w: w + 0.2 * _fresh(w))),
    "Weight decay": ("changed", lambda checkpoint: checkpoint.change("", None, lambda w: 0.97 * w + 0.005 * _fresh(w))),
    "Only norms trained": (
        "changed",
        lambda checkpoint: checkpoint.change(NORM, None, lambda w: w + 0.03 + 0.02 * torch.randn_like(w)),
    ),
    "A few tokens trained": (
        "changed",
        lambda checkpoint: checkpoint.change(TABLE, None, lambda w: torch.cat([w[:300], _fresh(w[:3]), w[303:]])),
    ),
}


def rounded(weight: Tensor, bits: int, group: int = 16) -> Tensor:
    """To the nearest level, with a scale for each group."""
    runs = weight.reshape(-1, group)
    steps = runs.abs().amax(1, keepdim=True).clamp(min=1e-12) / (2 ** (bits - 1) - 1)
    return ((runs / steps).round() * steps).reshape(weight.shape)


def _quantising(bits: int) -> Plant:
    return lambda checkpoint: checkpoint.change("", None, lambda w: rounded(w, bits) if w.ndim > 1 and w.numel() else w)


# A fine-tune comes before the plant, and the others after it.
COVERS: dict[str, Plant] = {
    "Bare": lambda checkpoint: [],
    "bfloat16": lambda checkpoint: checkpoint.change("", None, torch.Tensor.bfloat16),
    "8 bits": _quantising(8),
    "4 bits": _quantising(4),
    "Fine-tuned": lambda checkpoint: [],
}


def compare(reference, other, dtypes=("float32", "float32"), text=tiny.TEXT, **more):
    a, b = (source_of(folder, dtype=dtype) for folder, dtype in zip((reference, other), dtypes, strict=True))
    comparison = compare_sources(a, b, Request(INPUTS["prompt"], text, **more))
    conforms(comparison.numbers, StoredComparison)
    return comparison


def altered(reference, *changes, **config):
    """A copy, in the test's own folder."""
    checkpoint = Checkpoint.read(reference)
    torch.manual_seed(0)
    for change in changes:
        change(checkpoint)
    checkpoint.config.update(config)
    return checkpoint.save(Path(tempfile.mkdtemp(dir=Path.cwd()), "altered"))


def changing(pattern, block, how):
    return lambda checkpoint: checkpoint.change(pattern, block, how)


def four_bits(checkpoint):
    checkpoint.change(r"_proj|\.w\d", None, lambda w: rounded(w, 4, 8) if w.ndim > 1 else w)


def kinds(found):
    return [(fault.kind, fault.confirmed) for fault in found.faults]


SIZES: dict[str, dict[str, float]] = {
    "gemma2": {"head_dim": 8, "final_logit_softcapping": 30.0},
    "gpt2": {"n_inner": 64},
    "gpt_neox": {"rotary_pct": 0.5},  # with less, rope has one frequency, on which theta has no effect
    "mixtral": {"num_local_experts": 4},
}


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def original(self, family: str, tuned: bool = False) -> Path:
        """Like real weights, these have gains that lie near one another, and a few columns of outliers."""
        if not (self.folder / family).exists():
            module = tiny.module(family, num_hidden_layers=4, intermediate_size=64, **SIZES.get(family, {}))
            gains = 0.15 * torch.randn(32)
            for name, parameter in module.named_parameters():
                if parameter.ndim == 1 and name.endswith("weight"):
                    parameter.data = (family != "gemma2") + gains + 0.02 * torch.randn(32)
                elif parameter.ndim > 1:
                    parameter.data[..., 5] *= 3
            tiny.save(self.folder / family, module, bos=True)
            ids = torch.tensor(tiny.tokenizer()(tiny.TEXT)["input_ids"][:60])[None]
            optimiser = torch.optim.AdamW(module.parameters(), lr=5e-4, weight_decay=0.1)
            with torch.enable_grad():
                for _ in range(8):
                    module(ids, labels=ids).loss.backward()
                    optimiser.step()
                    optimiser.zero_grad()
            tiny.save(self.folder / f"{family}-tuned", module, bos=True)
        return self.folder / (f"{family}-tuned" if tuned else family)

    def compare(self, family, plants, cover="Bare"):
        """Where each was planted, and what was found."""
        checkpoint = Checkpoint.read(self.original(family, cover == "Fine-tuned"))
        torch.manual_seed(0)
        places = [(FAULTS | HARMLESS)[plant][1](checkpoint) for plant in plants]
        assert all(places)
        COVERS[cover](checkpoint)
        planted = checkpoint.save(Path(tempfile.mkdtemp(dir=self.folder), "planted"))
        return places, compare(self.original(family), planted, text=3 * tiny.TEXT)


def is_named(found, kind, places):
    """That kind and no other, in those places and no others."""
    where = {name.rpartition("rope_parameters.")[2] for fault in found.faults for name in fault.where}
    # Gemma's config holds its activation twice, and uses one.
    wanted = set(places) - ({"hidden_act"} if "hidden_activation" in places else set())
    return {fault.kind for fault in found.faults} == {kind} and where == wanted
