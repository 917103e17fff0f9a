"""A LoRA adapter merged into its base one tensor at a time, as PEFT's merge_and_unload does it."""

import copy
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from innerproduct.base.errors import listing
from innerproduct.formats.lora.header import is_own_copy, read_adapter
from innerproduct.formats.lora.updates import Lora, Worked
from innerproduct.formats.parameter_names import Parameters, as_parameters
from innerproduct.formats.protocol import Blocks, Stored, Weights
from innerproduct.formats.safetensors.reader import PlainWeights
from innerproduct.formats.skeleton import skeleton_of
from innerproduct.sources.source import Source


class AdapterWeights:
    """Under the module's own parameter names, as is `base`. What the adapter changes is worked out in float32."""

    def __init__(self, base: Weights, source: Source) -> None:
        config, skeleton = read_adapter(Path(source.folder)), skeleton_of(source)
        self.base = as_parameters(base, source.base or source)
        self.own = PlainWeights([Path(source.folder, name) for name in source.files])
        self.dora = bool(config.get("use_dora"))
        self._lora = Lora(self.own, config, skeleton, listing(source.files))
        if not self.own.tensors:
            raise self._lora.refusal("it holds no tensors")
        self._whole, self._rows, self._changes = (
            self._placed(part, skeleton) for part in (self._lora.whole, self._lora.token_rows, self._lora.changes)
        )
        for saved in config["modules_to_save"]:
            promised = [name for name in self._whole.expected if name.rpartition(".")[0].endswith(saved)]
            if promised and not self._whole.tensors.keys() & promised:
                raise self._lora.refusal(f"it lacks {listing(promised, 3)}, which its modules_to_save promises")
        self._factor = 1.0
        self._starts: dict[str, tuple[Parameters, str]] = {}
        self._updates: dict[str, list[str]] = {}
        self._tokens: dict[str, tuple[str, Tensor]] = {}
        self.tensors: dict[str, Stored] = {}
        ties, base_ties = _ties(skeleton), _ties(self.base.skeleton)
        for name in self._whole.expected:
            if (tied := ties.get(name, [name]))[0] == name or name in self.base.tensors:
                self._plan(name, tied, base_ties.get(name, []))
        self.updated = [name for name, updates in self._updates.items() if updates]

    def read(self, name: str) -> Tensor:
        holder, stored = self._starts[name]
        if not self._is_worked(name):
            return holder.read(stored)
        values = holder.read(stored).to(torch.float32, copy=True)
        if name in self._tokens:
            rows, ids = self._tokens[name]
            values[ids] = self._rows.read(rows).float()
        for target in self._updates[name]:
            values.add_(self._changes.read(target), alpha=self._factor)
            update = self._lora.updates[self._changes.origins(target)[0]]
            if update.magnitudes:
                lengths = values.norm(dim=0 if update.in_out else 1, keepdim=True)
                values *= self.own.read(update.magnitudes).float().view_as(lengths) / lengths
        return values

    def blocks(self, name: str, output: int) -> Blocks | None:
        holder, stored = self._starts[name]
        return None if self._is_worked(name) else holder.blocks(stored, output)

    def update(self, name: str) -> Tensor:
        """scale · B @ A, in the parameter's layout."""
        return self._factor * torch.stack([self._changes.read(target) for target in self._updates[name]]).sum(0)

    def scale(self, name: str) -> float:
        return self._factor * self._lora.updates[self._changes.origins(self._updates[name][0])[0]].scale

    def rescaled(self, factor: float) -> "AdapterWeights":
        """The same adapter with every scale multiplied by `factor`."""
        other = copy.copy(self)
        other._factor *= factor
        return other

    def _is_worked(self, name: str) -> bool:
        return bool(self._updates[name]) or name in self._tokens

    def _placed(self, part: Worked, skeleton: Any) -> Parameters:
        """transformers' rules only move numbers about, so they place an update as they would its matrix."""
        placed = Parameters(part, skeleton)
        beyond_text = set(self.base.unused.values())
        if strays := [name for name, target in placed.unused.items() if target not in beyond_text]:
            raise self._lora.refusal(f"its base has no place for {listing(strays, 3)}")
        joined = [name for name in placed.tensors if len(placed.origins(name)) > 1]
        if uneven := [*placed.unjoined, *(name for name in joined if name in placed.misshapen)]:
            raise self._lora.refusal(f"it covers only a part of {listing(uneven, 3)}, which transformers holds as one")
        if joined and self.dora and part is self._lora.changes:
            raise self._lora.refusal(f"DoRA on the parts of {joined[0]} is not merged here")
        return placed

    def _plan(self, name: str, tied: list[str], tied_in_base: list[str]) -> None:
        """Tied names are one tensor to PEFT, so each of them gets what the adapter does to any."""
        in_base = [one for one in tied if one in self.base.tensors]
        if len(in_base) > 1 and not torch.equal(*map(self.base.read, in_base[:2])):
            tied = [name]  # transformers leaves them apart
        if len(tied) > 1 and any(is_own_copy(self._lora.config, one.rpartition(".")[0]) for one in tied):
            raise self._lora.refusal(f"it saves one of {listing(tied)} by itself, and they cannot be untied here")
        starts = [(self._whole, one) for one in [name, *tied]] + [(self.base, one) for one in [name, *tied_in_base]]
        start = next(((holder, one) for holder, one in starts if one in holder.tensors), None)
        if start is None:
            return  # loading names what is missing
        stored = start[0].tensors[start[1]]
        self._starts[name], self._updates[name] = start, [one for one in tied if one in self._changes.tensors]
        for target in self._updates[name]:
            if (shape := self._changes.tensors[target].shape) != stored.shape:
                raise self._lora.refusal(f"its update to {target} is {list(shape)}, not {list(stored.shape)}")
        if rows := next((one for one in tied if one in self._rows.tensors), None):
            self._tokens[name] = rows, self._token_ids(rows, stored)
        self.tensors[name] = replace(stored, format="float32", bits=None) if self._is_worked(name) else stored

    def _token_ids(self, name: str, table: Stored) -> Tensor:
        ids = self._lora.config.get("trainable_token_indices")
        if isinstance(ids, dict):
            layer = self._rows.origins(name)[0].removesuffix(".weight")
            ids = next((some for target, some in ids.items() if layer.endswith(target)), None)
        valid = isinstance(ids, list) and all(isinstance(one, int) and 0 <= one < table.shape[0] for one in ids)
        if not valid or self._rows.tensors[name].shape != (len(ids or []), *table.shape[1:]):
            raise self._lora.refusal(f"its trainable_token_indices do not fit {name}")
        return torch.tensor(ids)


def _ties(skeleton: Any) -> dict[str, list[str]]:
    """For each parameter's name, all the names of that parameter, in the module's order."""
    names = defaultdict(list)
    for name, parameter in skeleton.named_parameters(remove_duplicate=False):
        names[id(parameter)].append(name)
    return {name: tied for tied in names.values() for name in tied}
