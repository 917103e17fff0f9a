"""What the tensors in a LoRA adapter's file mean: low-rank updates, whole tensors, and trained rows of a table."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor

from innerproduct.base.errors import UserError
from innerproduct.formats.container import ModelConfig
from innerproduct.formats.lora.header import is_among, is_targeted, plain_key
from innerproduct.formats.protocol import ALL, Stored, Weights, cut
from innerproduct.formats.skeleton import is_in_out, layer_named

PART = re.compile(r"(.+?)((?:\.base_layer)*)\.lora_(embedding_[AB]|[AB]|magnitude_vector)(?:\.weight|(\.bias))?")
TOKEN_ROWS = ".trainable_tokens_delta"


@dataclass(frozen=True)
class Update:
    scale: float
    magnitudes: str | None = None  # DoRA's tensor: the length of each output's weights after the merge
    in_out: bool = False  # an output's weights are a column


class Computed(Weights):
    """Weights that are worked out as they are read."""

    def __init__(self) -> None:
        self.tensors: dict[str, Stored] = {}
        self._makers: dict[str, Callable[[], Tensor]] = {}

    def add(self, name: str, stored: Stored, make: Callable[[], Tensor]) -> None:
        self.tensors[name], self._makers[name] = stored, make

    def read(self, name: str, rows: slice = ALL) -> Tensor:
        return cut(self._makers[name](), rows)


class LoraTensors:
    """All names are still the adapter's own, which may be those of an older transformers."""

    def __init__(self, own: Weights, config: ModelConfig, skeleton: Any, file: str) -> None:
        self.own, self.config, self.skeleton, self.file = own, config, skeleton, file
        self.whole, self.token_rows, self.changes = Computed(), Computed(), Computed()  # changes are scale · B @ A
        self.updates: dict[str, Update] = {}
        wrappers = defaultdict[tuple[str, int], dict[str, str]](dict)
        for key, stored in own.tensors.items():
            name, read = plain_key(key), partial(own.read, key)
            if found := PART.fullmatch(key):
                wrappers[found[1], found[2].count(".")][found[3] + (found[4] or "")] = key
            elif key.endswith(TOKEN_ROWS):
                self.token_rows.add(name.replace(TOKEN_ROWS, ".weight"), stored, read)
            elif ".original_module." not in key:  # the untrained copy beside a saved module
                self.whole.add(name, stored, read)
        for (layer, depth), parts in wrappers.items():
            self._add_update(layer, depth, parts)

    def refusal(self, cause: str) -> UserError:
        return UserError(
            f"{self.file} cannot be merged: {cause}. Check the adapter, and that its base is the right one."
        )

    def _add_update(self, layer: str, depth: int, parts: dict[str, str]) -> None:
        is_table = "embedding_A" in parts
        a, b = (parts.get(f"embedding_{factor}" if is_table else factor) for factor in "AB")
        if not a or not b:
            raise self.refusal(f"it lacks lora_{'B' if a else 'A'} for {layer}")
        if not len(self.own.tensors[a].shape) == len(self.own.tensors[b].shape) == 2:
            raise self.refusal(
                f"its factors for {layer} are not matrices, and LoRA on a convolution is not merged here"
            )
        if bool(self.config.get("use_dora")) != ("magnitude_vector" in parts):
            raise self.refusal(f"its config's use_dora does not agree with its tensors for {layer}")
        module = layer_named(self.skeleton, layer)
        parameter = self._targeted_parameter(layer, module, depth)
        name, stack, in_out = f"{layer}.{parameter or 'weight'}", (), is_table or is_in_out(self.skeleton, layer)
        if parameter and module.get_parameter(parameter).ndim == 3:
            stack, in_out = module.get_parameter(parameter).shape[:1], getattr(module, "is_transposed", False)

        rank = self._setting("r", "rank_pattern", name if parameter else layer)
        alpha = self._setting("lora_alpha", "alpha_pattern", name if parameter else layer)
        scale = alpha / (math.sqrt(rank) if self.config.get("use_rslora") else rank)
        (ranks, inputs), (outputs, b_ranks) = self.own.tensors[a].shape, self.own.tensors[b].shape
        if not ranks == b_ranks == rank * math.prod(stack):
            shapes = f"{[ranks, inputs]} and {[outputs, b_ranks]}"
            raise self.refusal(f"its factors for {layer} are {shapes}, where its config gives the rank {rank}")
        for key in filter(None, map(parts.get, ("magnitude_vector", "B.bias"))):
            if math.prod(self.own.tensors[key].shape) != outputs:
                raise self.refusal(f"{key} does not have one number for each of the {outputs} outputs")

        def change() -> Tensor:
            first = self.own.read(a).float().reshape(*stack, -1, inputs)  # [experts, rank, in]
            second = self.own.read(b).float().reshape(outputs, -1, *stack)  # [out, rank, experts]
            product = (second.movedim(-1, 0) if stack else second) @ first
            return (product.mT if in_out else product).mul_(scale)

        shape = (*stack, *((inputs, outputs) if in_out else (outputs, inputs)))
        self.changes.add(name, Stored(shape, "float32", 0), change)
        self.updates[name] = Update(scale, parts.get("magnitude_vector"), in_out)
        if bias := parts.get("B.bias"):
            self.changes.add(f"{layer}.bias", self.own.tensors[bias], lambda: self.own.read(bias).float() * scale)
            self.updates[f"{layer}.bias"] = Update(scale)

    def _targeted_parameter(self, layer: str, module: Any, depth: int) -> str | None:
        """PEFT wraps a layer once for each of its targeted parameters, the first innermost, and saves no names."""
        own = [name for name, _ in module.named_parameters(recurse=False)] if module else []
        targeted = [name for name in own if is_among(f"{layer}.{name}", self.config["target_parameters"])]
        if depth < len(targeted):
            return targeted[-1 - depth]
        # With ensure_weight_tying, the head shares the table's factors without being named.
        if depth or not (
            is_targeted(self.config, layer) or (module and module is self.skeleton.get_output_embeddings())
        ):
            raise self.refusal(f"it has factors for {layer}, which its config does not target")
        return None

    def _setting(self, key: str, patterns: str, name: str) -> float:
        given = self.config[patterns]
        return next((given[each] for each in given if re.match(rf"(.*\.)?({each})$", name)), self.config[key])
