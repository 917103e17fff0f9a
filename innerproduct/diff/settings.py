"""Which differences between two configs change the arithmetic. Each is tried on the same weights."""

import inspect
import math
import re
import sys
from contextlib import suppress
from functools import cache
from typing import Any

import torch
from transformers.activations import ACT2FN

from innerproduct.diff.divergence import output_gap
from innerproduct.diff.effect import WINDOW, Reading
from innerproduct.diff.pairing import Pairing
from innerproduct.diff.rope import same_rope
from innerproduct.diff.survey import Survey
from innerproduct.diff.trials import UNFIT, Trials, with_settings
from innerproduct.formats.protocol import Weights
from innerproduct.results.outcome import plain
from innerproduct.sources.fit import context_length
from innerproduct.sources.model_config import BOOKKEEPING

Settings = dict[str, Any]
# How a checkpoint is stored, which the tensors tell better.
STORAGE = BOOKKEEPING | {"dtype", "torch_dtype"}
# Known to leave a forward pass alone, so not worth a trial.
INERT = re.compile(
    r"_token_id$|drop|initializer|^(use_cache|architectures|auto_map|model_type|tie_word_embeddings|return_dict)$"
    r"|^(output_|id2label|label2id|problem_type)|aux_loss"
)
# These count even where the text is too short or too tame to show them.
ALWAYS_ARITHMETIC = re.compile(r"eps|softcap|clip_qkv|_limit$")
WINDOWS = re.compile(r"window(_size)?$|^attention_chunk_size$")
ROPE = ("rope_parameters", "rope_scaling", "rope_theta")
SAME_OUTPUTS = 1e-5


def settings_of(config: Any) -> Settings:
    """With transformers' defaults filled in, so that a key left out does not differ from its default written down."""
    return plain({key: value for key, value in config.to_dict().items() if not key.startswith("_")})


def differences(a: Settings, b: Settings) -> list[dict[str, Any]]:
    first, second = _flat(a), _flat(b)
    return [
        {"setting": key, "a": first.get(key), "b": second.get(key)}
        for key in dict.fromkeys([*first, *second])
        if first.get(key) != second.get(key) and key.rpartition(".")[2] not in STORAGE
    ]


def _flat(settings: Settings) -> Settings:
    """Nested settings by their dotted names. A list stays one value."""
    flat: Settings = {}
    for key, value in settings.items():
        flat |= (
            {f"{key}.{inner}": one for inner, one in _flat(value).items()} if isinstance(value, dict) else {key: value}
        )
    return flat


class Configs:
    """A setting is a key of the config, or of its `text_config`. Rope's are one setting, since they go together."""

    def __init__(self, pairing: Pairing, resized: bool) -> None:
        self._sources = pairing.sources
        skeletons = [side.skeleton for side in pairing.parameters]
        self._whole = [one.config.to_dict() for one in skeletons]
        self._a, self._b = (_settings(whole) for whole in self._whole)
        self._read = [_words(type(one).__module__) for one in skeletons]
        known = set().union(*self._read, *(_words(type(one.config).__module__) for one in skeletons))
        self.same_type = type(skeletons[0]) is type(skeletons[1])
        self._same_rope = same_rope(*skeletons)
        self.differing = [
            key
            for key in dict.fromkeys([*self._a, *self._b])
            if (last := key.rpartition(".")[2]) in known - STORAGE
            and not (INERT.search(last) or (resized and last == "vocab_size") or last.endswith("_config"))
            and not _same(self._a.get(key), self._b.get(key))
            and not (last in ROPE and self._same_rope)
        ]

    @property
    def felt(self) -> list[str]:
        """Those that are known to change the arithmetic, even where the text does not show it."""
        return [key for key in self.differing if self._counts_unseen(key)]

    def restored(self, keys: list[str]) -> Any:
        """The second source, with the reference's values for these settings."""
        whole = {key: dict(value) if key == "text_config" else value for key, value in self._whole[1].items()}
        for key in keys:
            holder, last = whole["text_config"] if "." in key else whole, key.rpartition(".")[2]
            holder[last] = self._a.get(key)
            if key not in self._a and not WINDOWS.search(last):
                del holder[last]
        return with_settings(self._sources[1], whole)

    def as_reference(self) -> Any:
        """The reference's source, with room for the other's tokens."""
        sizes = {key: self._b[key] for key in ["vocab_size"] if key in self._b and key not in self.differing}
        return with_settings(self._sources[0], self._sources[0].settings | sizes)

    def at_fault(self, weights: Weights, trials: Trials, trained: bool, own_names: Weights | None = None) -> list[str]:
        """Beside trained weights, only a setting whose old value brings the outputs closer.

        `own_names` are the same weights as the second family fuses them, if that is another way.
        """
        if not self.differing and self.same_type:
            return []

        count = max((4 if trained else 1) * WINDOW // len(trials.windows[0]), 1)

        def reading(source: Any, its: Weights = own_names or weights) -> Reading | None:
            with suppress(*UNFIT):
                return trials.reading(source, its, count)
            return None

        def is_worse(wrong: Reading | None, right: Reading) -> bool:
            if wrong is None or _same_outputs(wrong, right) or not trained:
                return wrong is None or not _same_outputs(wrong, right)
            return trials.against_reference(wrong, count).mean > trials.against_reference(right, count).mean

        found = [] if trained else self.felt
        right = reading(self.as_reference(), weights)
        if right is None or not is_worse(reading(self._sources[1]), right):
            return found
        restored = right if self.same_type else reading(self.restored(self.differing))
        if restored is None or is_worse(restored, right):
            found.append("model_type")
        for key in self.differing if restored else []:
            others = [other for other in self.differing if other != key]
            if key not in found and (not others or is_worse(reading(self.restored(others)), restored or right)):
                found.append(key)
        return found or self.differing  # none alone, but all together

    def second_ignores(self, key: str) -> bool:
        return key.rpartition(".")[2] not in self._read[1]

    def follows_from(self, key: str, missing: list[str], survey: Survey) -> bool:
        """Does this setting only say that those tensors are gone?"""
        value, blocks = self._a.get(key), len(survey.order) + len(survey.removed_blocks)
        counts_blocks = (len(value) if isinstance(value, list) else value if "layer" in key else None) == blocks
        return (bool(survey.removed_blocks) and counts_blocks) or (
            "bias" in key and any("bias" in one for one in missing)
        )

    def _counts_unseen(self, key: str) -> bool:
        last, values = key.rpartition(".")[2], (self._a.get(key), self._b.get(key))
        if WINDOWS.search(last):
            return self._window(0, key) != self._window(1, key)
        if last == "rope_parameters":
            return self._same_rope is False
        read = all(last in words for words in self._read)
        return read and (bool(ALWAYS_ARITHMETIC.search(last)) or all(_is_activation(value) for value in values))

    def _window(self, side: int, key: str) -> Any:
        """None where the model has no use for it, or no text is long enough to meet it."""
        settings = (self._a, self._b)[side]
        window, kinds = settings.get(key), settings.get(key.rpartition(".")[0] + "." * ("." in key) + "layer_types")
        used = key.rpartition(".")[2] in self._read[side] and set(kinds or [""]) != {"full_attention"}
        context = context_length(self._whole[0]) or math.inf
        return window if used and isinstance(window, int) and 0 < window < context else None

    def described(self, key: str) -> list[dict[str, Any]]:
        """Each value that differs within a setting, spelt as the config files spell it."""
        rows = differences({key: self._a.get(key)}, {key: self._b.get(key)})
        written = _flat(self._sources[0].settings)
        for row in rows:
            prefix, rope, rest = row["setting"].partition("rope_parameters.")
            if rope and not any(rope in name for name in written):  # transformers gathered them from older keys
                last = rest.rpartition(".")[2]
                alike = [name for name in written if re.search("rope|rotary", name) and written[name] == row["a"]]
                usual = prefix + (last if last in ("rope_theta", "partial_rotary_factor") else f"rope_scaling.{last}")
                row["setting"] = alike[0] if len(alike) == 1 and row["a"] is not None else usual
        return [row for row in rows if not row["setting"].endswith(".type")] or rows


def _settings(whole: Settings) -> Settings:
    inner = {f"text_config.{key}": value for key, value in (whole.get("text_config") or {}).items()}
    return {key: value for key, value in whole.items() if key != "text_config"} | inner


@cache
def _words(module: str) -> frozenset[str]:
    """A setting that a family's code never names does nothing."""
    return frozenset(re.findall(r"\w+", inspect.getsource(sys.modules[module])))


def _is_activation(value: Any) -> bool:
    return isinstance(value, str) and value in ACT2FN


def _same(a: Any, b: Any) -> bool:
    if a == b:
        return True
    if _is_activation(a) and _is_activation(b):
        x = torch.linspace(-12, 12, 97)
        return torch.allclose(ACT2FN[a](x), ACT2FN[b](x), atol=1e-5)
    # A GGUF file holds its settings in float32.
    return isinstance(a, float) and isinstance(b, float) and math.isclose(a, b, rel_tol=1e-6)


def _same_outputs(a: Reading, b: Reading) -> bool:
    first, second = (one.scores(slice(None, None, max(len(one.vectors) // 32, 1))).cpu() for one in (a, b))
    gap = output_gap(first - first.mean(1, keepdim=True), second - second.mean(1, keepdim=True))
    return gap is not None and gap <= SAME_OUTPUTS
