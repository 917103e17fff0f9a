"""A GGUF model as the checkpoint that it stands for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from innerproduct.base.errors import listing
from innerproduct.formats.container import Description, Runtime
from innerproduct.formats.gguf.families import FAMILIES
from innerproduct.formats.gguf.metadata import Metadata
from innerproduct.formats.gguf.parts import read_parts
from innerproduct.formats.gguf.sizes import read_sizes
from innerproduct.formats.gguf.views import NAME, View, views_of
from innerproduct.formats.gguf.vocabulary import read_splitting, read_vocabulary
from innerproduct.formats.protocol import Contradiction

# llama.cpp acts on these in every architecture. Each is given with the values that change nothing.
NEUTRAL: dict[str, tuple[Any, ...]] = {
    ".attention.causal": (True,),
    ".attention.key_length_swa": (),
    ".attention.value_length_swa": (),
    ".rope.dimension_count_swa": (),
    ".embedding_length_out": (0,),
    ".expert_count": (0,),
    ".expert_used_count": (0,),
    ".expert_group_count": (0, 1),
    ".expert_group_used_count": (0, 1),
    ".nextn_predict_layers": (0,),
    ".decision.block_count": (0,),
    "prism.hadamard.version": (),
}
# These change no score.
HARMLESS = (".vocab_size", ".pooling_type", ".rope.scaling.finetuned", ".tensor_data_layout")
# llama.cpp reads these for other architectures only. With these values they say no more than the tensors do.
IDLE = {".expert_shared_feed_forward_length": 0, ".expert_shared_count": 0, ".attention.sliding_window": 0}
IDLE[".expert_gating_func"] = 1  # softmax


@dataclass(frozen=True, kw_only=True)
class GgufDescription(Description):
    views: dict[str, View]  # by the original's names
    recipe: str | None  # such as Q4_K_M
    imatrix: bool  # it was quantised with an importance matrix


def describe(paths: Sequence[Path]) -> GgufDescription:
    """Reads the headers alone. A tensor that is absent or misshapen is left for loading and comparing to report."""
    meta, tensors = read_parts(paths)
    check_kind(meta)
    if not tensors:
        raise meta.refusal("holds no tensors. Convert the model again, and not its vocabulary alone.")
    sizes = read_sizes(meta, tensors)
    family = FAMILIES[meta.architecture](meta, tensors, sizes)
    views = views_of(meta, tensors, family, sizes)
    vocabulary = read_vocabulary(meta)
    runtime = Runtime(unknown=_unknown_keys(meta), control_by_text=vocabulary.control_by_text)
    table = tensors.get("token_embd.weight")
    rows = table.shape[0] if table and table.shape[-1] == sizes.width else len(vocabulary.tokens)
    unloadable = {}
    if rows != len(vocabulary.tokens):
        unloadable[f"{family.names.outside['token_embd']}.weight"] = (
            f"{len(vocabulary.tokens):,} tokens for {rows:,} rows"
        )
    if any(int(match["block"] or 0) >= sizes.blocks for match in map(NAME.fullmatch, tensors) if match):
        unloadable[f"{family.names.prefix}.{sizes.blocks}"] = f"tensors past its {sizes.blocks} blocks"
    clauses = {name: f"GGUF file has {what}, so llama.cpp would not load it" for name, what in unloadable.items()}
    settings = {
        "model_type": family.model_type,
        "architectures": [family.class_name],
        "vocab_size": rows,
        "tie_word_embeddings": "output.weight" not in tensors,
        "bos_token_id": vocabulary.roles.get("bos"),
        "eos_token_id": vocabulary.stops[0] if len(vocabulary.stops) == 1 else vocabulary.stops or None,
        "pad_token_id": None,  # it only matters in training, and some families' default lies past a small table
        **family.settings,
    }
    return GgufDescription(
        settings,
        values=sum(math.prod(view.shape) for view in views.values()),
        notes=[*meta.notes, *(f"The {clause}." for clause in clauses.values())],
        runtime=runtime,
        contradictions=[Contradiction(name, f"the {clause}") for name, clause in clauses.items()],
        views=views,
        recipe=_file_type(meta),
        imatrix=any(key.startswith("quantize.imatrix.") for key in meta.values),
    )


def check_kind(meta: Metadata) -> None:
    """All that can be refused from the start of the metadata."""
    if (kind := meta.text("general.type", "model")) != "model":
        raise meta.refusal(f"is a GGUF file of the kind {kind!r:.40}, not a whole model. Name the model's own file.")
    if meta.text("general.architecture") not in FAMILIES:
        raise meta.refusal(
            f"has the architecture {meta.architecture!r:.40}, which is not read from GGUF files. Those read are "
            f"{listing(FAMILIES, len(FAMILIES))}. Use the original checkpoint."
        )
    if meta.has("tokenizer.ggml.model"):
        read_splitting(meta)


def _file_type(meta: Metadata) -> str | None:
    import gguf

    kind = next((kind for kind in gguf.LlamaFileType if kind == meta.values.get("general.file_type")), None)
    return None if kind is None else kind.name.partition("_")[2] or None


def _unknown_keys(meta: Metadata) -> list[str]:
    unread = meta.unread()
    for key, neutral in NEUTRAL.items():
        open_key = meta.spelt(key) in unread or not key.startswith(".")
        if open_key and meta.has(key) and meta.values[meta.spelt(key)] not in neutral:
            raise meta.cannot_follow(key, "it changes the arithmetic, and transformers has no setting for it")
    known = {meta.spelt(key) for key in (*NEUTRAL, *HARMLESS)}
    known |= {meta.spelt(key) for key, idle in IDLE.items() if meta.values.get(meta.spelt(key)) == idle}
    if unknown := [key for key in unread if key not in known]:
        meta.notes.append(
            f"The GGUF file sets {listing(map(meta.said, unknown), 20)}. That is not applied here, "
            f"since llama.cpp is not known to apply it to {meta.architecture} models."
        )
    return unknown
