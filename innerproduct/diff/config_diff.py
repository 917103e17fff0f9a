"""Every setting in which two configs differ. It counts unless it is listed as inert, or is only spelt another way."""

import ast
import inspect
import math
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from torch import Tensor

from innerproduct.diff import messages
from innerproduct.diff import thresholds as th
from innerproduct.diff.align import Alignment
from innerproduct.diff.kl import UNFIT
from innerproduct.diff.pair import cast_between
from innerproduct.diff.verdict import Finding, Severity
from innerproduct.formats.container import ModelConfig
from innerproduct.formats.skeleton import skeleton_of
from innerproduct.formats.transformers_compat import ACTIVATIONS
from innerproduct.results.outcome import plain
from innerproduct.results.stored_comparison import SettingChange
from innerproduct.sources.fit import CONTEXT_SETTINGS, context_length
from innerproduct.sources.source import Source

# How a checkpoint is stored, which the tensors tell better, and who saved it.
STORAGE = ("dtype", "torch_dtype", "transformers_version")
# Known to leave inference alone: they serve training, other heads than the next token's, or other tools. The ids of
# special tokens are compared with the tokenizer.
INERT = re.compile(
    r"dropout|pdrop$|layerdrop$|^initializer_|^init_std$|_init_scale$|aux_loss|z_loss|jitter_noise$|^gradient_checkpointing$"
    r"|^(use_cache|cache_implementation|return_dict|pretraining_tp|chunk_size_feed_forward|reorder_and_upcast_attn)$"
    r"|^output_(attentions|hidden_states|router_logits|past)$|^summary_|^(id2label|label2id|problem_type)$"
    r"|^(task_specific_params|transformers\.js_config|unsloth_(version|fixed)|model_name|name_or_path)$"
    r"|^(bos|eos|pad|sep)_token_id$"
)
# A family that lacks one of these computes otherwise, even where the text is too tame to show it.
LIMITS = re.compile(r"softcap|clip_qkv|_limit$")
WINDOWS = re.compile(r"sliding_window$|window_size$|^attention_chunk_size$")
ROPE = "rope_parameters"
# These only give the frequencies and the cosines' scale, which are compared in their place.
FOR_FREQUENCIES = re.compile(
    r"(type|theta|factor|original_max_position_embeddings|beta_fast|beta_slow|truncate|mscale)$"
)
READ = re.compile(r"config(?:\(\))?(?:\.|, ')(\w+)")
BUILDING = re.compile(r"__init__|_init_weights|compute_\w*rope\w*")


class ConfigDiff:
    """A setting is a key of the config, or of one within it, such as `text_config`. Rope's go together as one."""

    def __init__(self, alignment: Alignment, resized: bool) -> None:
        self._alignment, self._sources = alignment, [side.source for side in alignment.sides]
        self._skeletons = [side.parameters.skeleton for side in alignment.sides]
        self._whole = [skeleton.config.to_dict() for skeleton in self._skeletons]
        self._a, self._b = (_settings(skeleton.config) for skeleton in self._skeletons)
        self._same_family = type(self._skeletons[0]) is type(self._skeletons[1])
        self._read = [_read_by(skeleton, running=False) for skeleton in self._skeletons]
        self._context = context_length(self._whole[0]) or math.inf
        # The tensors' own shapes account for these.
        shapes = {*alignment.rewritten_settings, *["vocab_size"] * resized}
        keys = [key for key in {**self._a, **self._b} if not _same(self._a.get(key), self._b.get(key))]
        self._kept = [key for key in keys if _last(key) in shapes]
        keys = [key for key in keys if key not in self._kept and not self._is_inert(key)]
        self._rope_differs = not _same_rope(self._skeletons[0], self._skeletons[1], self._context)
        keys = [key for key in keys if not self._is_respelt(key)]
        if self._rope_differs and not any(_last(key) in (ROPE, *CONTEXT_SETTINGS) for key in keys):
            keys += [key for key in self._a if _last(key) == ROPE and not keys]
        self._unknown = [key for key in keys if not any(_last(key) in read for read in self._read)]
        self._unknown = [
            key for key in self._unknown if _last(key) not in (ROPE, *CONTEXT_SETTINGS, "tie_word_embeddings")
        ]
        self._used = [key for key in keys if key not in self._unknown]
        # Thought to change nothing, which one pass has still to bear out.
        self.dormant = self._dormant(self._used) + ["model_type"] * (not self._same_family)

    def findings(self) -> Iterator[Finding]:
        for key in self._used:
            if key not in self.dormant:
                yield self.finding([key], Severity.UNLESS_TRAINED)
        # A format that holds its own settings has no place for one that the family's code does not read.
        if self._unknown and not any(source.format.self_contained for source in self._sources):
            yield replace(self.finding(self._unknown, Severity.UNEXPLAINED), settings=())

    def finding(self, keys: list[str], severity: Severity) -> Finding:
        rows = [row for key in keys for row in self._described(key)]
        where = [row["setting"] for row in rows] or keys
        return Finding("config", where, messages.settings(rows, keys), severity, settings=tuple(keys))

    def source(self, keeping: Collection[str] = ()) -> Source:
        """The reference's, run as the other is, with the other's values for these settings."""
        whole = {key: dict(value) if isinstance(value, dict) else value for key, value in self._whole[0].items()}
        for key in (key for key in (*self._kept, *keeping) if key != "model_type"):
            outer, _, inner = key.partition(".")
            holder, name = (whole[outer], inner) if isinstance(whole.get(outer), dict) and inner else (whole, key)
            holder[name] = self._b.get(key)
        return replace(self._sources[0], settings=whole, dtype=self._sources[1].dtype)

    def following_from(self, names: list[str], blocks: int | None) -> list[str]:
        """The settings that only say that these tensors are gone, and perhaps some of that many blocks."""

        def counts_blocks(key: str) -> bool:
            value = self._a.get(key)
            return bool(blocks) and (len(value) if isinstance(value, list) else "layer" in key and value) == blocks

        biases = any(name.endswith("bias") for name in names)
        return [key for key in self._used if counts_blocks(key) or (biases and "bias" in key)]

    def _is_inert(self, key: str) -> bool:
        last, a, b = _last(key), self._a.get(key), self._b.get(key)
        if last in ("model_type", *STORAGE) or INERT.search(last) or INERT.search(key):
            return True
        if last == "architectures":
            return not (a and b and self._same_family)
        if last == "tie_word_embeddings":
            return not b or self._head_is_table()
        absent = key not in self._a or key not in self._b
        if absent and (not (a or b) or (last == "layer_types" and set(a or b or ()) == {"full_attention"})):
            return True
        # One family's own switch that the other lacks, and that its code never reads.
        return absent and not self._same_family and not any(last in read for read in self._read)

    def _head_is_table(self) -> bool:
        """transformers keeps a stored output layer whatever the config says, but other runtimes tie it."""
        table, head = (self._alignment.b.get(name) for name in (self._alignment.table, self._alignment.head))
        if table is None or head is None or table is head:
            return True
        return table.shape == head.shape and bool(cast_between(table.read(slice(256)), head.read(slice(256))))

    def _is_respelt(self, key: str) -> bool:
        last, a, b = _last(key), self._a.get(key), self._b.get(key)
        if last in CONTEXT_SETTINGS:
            rope_by_context = self._rope_differs and all(
                self._a[key] == self._b.get(key) for key in self._a if _last(key) == ROPE
            )
            if a is None or b is None:  # one of several names for it
                a, b = map(context_length, self._whole)
            return isinstance(a, int) and isinstance(b, int) and a <= b and not rope_by_context
        if last == ROPE:
            others = [row for row in differences({key: a}, {key: b}) if not FOR_FREQUENCIES.search(row["setting"])]
            return not self._rope_differs and not others
        return (
            bool(WINDOWS.search(last)) and last != "use_sliding_window" and self._window(0, key) == self._window(1, key)
        )

    def _window(self, side: int, key: str) -> Any:
        """None where the model has no use for it, or no text is long enough to meet it."""
        settings = (self._a, self._b)[side]
        window, kinds = settings.get(key), settings.get(key.removesuffix(_last(key)) + "layer_types")
        # Another runtime may apply a window that this family's code does not.
        used = (_last(key) in self._read[side] or self._same_family) and set(kinds or [""]) != {"full_attention"}
        return window if used and isinstance(window, int) and 0 < window < self._context else None

    def _dormant(self, keys: list[str]) -> list[str]:
        """Those that only the modules' constructors read, where they build the same modules."""
        special = [key for key in keys if _last(key) in (ROPE, *CONTEXT_SETTINGS, "tie_word_embeddings")]
        keys = [key for key in keys if key not in special and not (WINDOWS.search(key) or LIMITS.search(key))]
        # A bias that one side lacks is a tensor, and is judged as one.
        biases = [key for key in keys if "bias" in key and {self._a.get(key), self._b.get(key)} <= {True, False, None}]
        if not self._same_family:
            return [key for key in keys if key in biases or key not in self._a or key not in self._b]
        running = _read_by(self._skeletons[0], running=True)
        keys = [key for key in keys if key not in biases and _last(key) not in running]

        def modules(keeping: list[str]) -> list[Any] | None:
            with suppress(*UNFIT):
                return _modules(skeleton_of(self.source(keeping)))
            return None

        if not keys or (ours := modules([])) == modules(keys):
            return biases + keys
        return biases + [key for key in keys if len(keys) > 1 and modules([key]) == ours]

    def _described(self, key: str) -> list[SettingChange]:
        """Each value that differs within a setting, spelt as the config files spell it."""
        rows = differences({key: self._a.get(key)}, {key: self._b.get(key)})
        written = _flat(self._sources[0].settings)
        for row in rows:
            prefix, rope, rest = row["setting"].partition(f"{ROPE}.")
            if rope and not any(rope in name for name in written):  # transformers gathered them from older keys
                alike = [name for name in written if re.search("rope|rotary", name) and written[name] == row["a"]]
                usual = (
                    _last(rest) if _last(rest) in ("rope_theta", "partial_rotary_factor") else f"rope_scaling.{rest}"
                )
                row["setting"] = alike[0] if len(alike) == 1 and row["a"] is not None else prefix + usual
        return [row for row in rows if not row["setting"].endswith(".type")] or rows


def settings_of(config: Any) -> ModelConfig:
    """With transformers' defaults filled in, so that a key left out does not differ from its default written down."""
    return plain({key: value for key, value in config.to_dict().items() if not key.startswith("_")})


def differences(a: ModelConfig, b: ModelConfig) -> list[SettingChange]:
    first, second = _flat(a), _flat(b)
    return [
        {"setting": key, "a": first.get(key), "b": second.get(key)}
        for key in {**first, **second}
        if first.get(key) != second.get(key) and _last(key) not in (*STORAGE, "_name_or_path", "_commit_hash")
    ]


def _flat(settings: ModelConfig) -> ModelConfig:
    """Nested settings by their dotted names. A list stays one value."""
    flat: ModelConfig = {}
    for key, value in settings.items():
        inner = _flat(value) if isinstance(value, dict) else None
        flat |= {key: value} if inner is None else {f"{key}.{name}": item for name, item in inner.items()}
    return flat


def _settings(config: Any) -> ModelConfig:
    settings = {key: value for key, value in config.to_dict().items() if not key.startswith("_")}
    for outer in (outer for outer in config.sub_configs if isinstance(settings.get(outer), dict)):
        settings |= {f"{outer}.{key}": value for key, value in settings.pop(outer).items() if not key.startswith("_")}
    return settings


def _last(key: str) -> str:
    return key.rpartition(".")[2]


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, str) and isinstance(b, str) and a != b and a in ACTIVATIONS and b in ACTIVATIONS:
        x = torch.linspace(-12, 12, 97)
        return torch.allclose(ACTIVATIONS[a](x), ACTIVATIONS[b](x), atol=th.SAME_SETTING)
    numbers = {type(a), type(b)} in ({float}, {int, float})
    return a == b or (numbers and math.isclose(a, b, rel_tol=th.SAME_SETTING / 10))


def _read_by(skeleton: Any, running: bool) -> set[str]:
    """The settings that the code of its modules reads; with `running`, only those read once it is built."""
    files = {type(module).__module__ for module in skeleton.modules()}
    read = {name for file in files if not file.startswith("torch.") for name in _read_in(file)[running]}
    return read | {own for usual, own in skeleton.config.attribute_map.items() if usual in read}


@cache
def _read_in(module: str) -> tuple[set[str], set[str]]:
    every, running = set[str](), set[str]()
    for node in ast.walk(ast.parse(inspect.getsource(sys.modules[module]))):
        if isinstance(node, ast.FunctionDef):
            every |= (names := set(READ.findall(ast.unparse(node))))
            running |= set() if BUILDING.fullmatch(node.name) else names
    return every, running


def _modules(skeleton: Any) -> list[Any]:
    """All that its constructors made of the config."""
    values = int | float | str | tuple | list | None
    return [
        (name, type(module), {key: value for key, value in vars(module).items() if isinstance(value, values)})
        for name, module in skeleton.named_modules()
    ] + [(name, tensor.shape) for name, tensor in skeleton.state_dict().items()]


def _same_rope(a: Any, b: Any, context: float) -> bool:
    """Rope can be spelt in many ways, so the frequencies are compared. A model that hides them must spell it alike."""
    first, second = (_frequencies(skeleton, 1 if context == math.inf else int(context)) for skeleton in (a, b))
    if not first or len(first) != len(second):
        ours, theirs = (getattr(skeleton.config.get_text_config(), ROPE, None) for skeleton in (a, b))
        return ours == theirs
    return all(
        x.shape == y.shape and torch.allclose(x, y, th.SAME_SETTING, 0) for x, y in zip(first, second, strict=True)
    )


def _frequencies(skeleton: Any, context: int) -> list[Tensor]:
    """With the cosines' scale: at the start of a text, at the end of the context, and past it."""
    found = []
    for module in (module for module in skeleton.modules() if "RotaryEmbedding" in type(module).__name__):
        with suppress(*UNFIT, AttributeError):
            rotary = type(module)(module.config)
            for position in (1, context - 1, 2 * context):
                with suppress(*UNFIT, KeyError):  # some also want to know the kind of block, and none of those adapts
                    rotary(torch.zeros(1), torch.tensor([[position]]))
                scales = [value for key, value in sorted(vars(rotary).items()) if key.endswith("attention_scaling")]
                tables = [table for key, table in sorted(rotary.named_buffers()) if "original" not in key]
                found.append(torch.cat([torch.tensor(scales, dtype=torch.float32), *tables]))
    return found
