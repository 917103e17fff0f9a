"""A LoRA adapter merged into its base one tensor at a time, so that it scores as the adapter did in training."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from innerproduct.base.errors import listing
from innerproduct.formats.container import Checkpoint
from innerproduct.formats.lora.header import is_own_copy, read_adapter
from innerproduct.formats.lora.updates import Computed, LoraTensors
from innerproduct.formats.parameter_names import Parameters, as_parameters
from innerproduct.formats.protocol import ALL, Blocks, Contradiction, Stored, Weights, cut
from innerproduct.formats.safetensors.reader import PlainWeights
from innerproduct.formats.skeleton import skeleton_of, tied_names


class AdapterWeights(Weights):
    """Under the module's own parameter names, as is `base`. What the adapter changes is worked out in float32."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        assert checkpoint.base
        config, skeleton = read_adapter(Path(checkpoint.folder)), skeleton_of(checkpoint)
        self.base = as_parameters(checkpoint.base.format.open(checkpoint.base), checkpoint.base)
        self.own, self.adapter = PlainWeights(checkpoint.paths), self
        self.dora = bool(config.get("use_dora"))
        self._lora = LoraTensors(self.own, config, skeleton, listing(checkpoint.files))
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
        self._updates: set[str] = set()
        self._tokens: dict[str, tuple[str, Tensor]] = {}
        self.tensors: dict[str, Stored] = {}
        ties, base_ties = tied_names(skeleton), tied_names(self.base.skeleton)
        for name in self._whole.expected:
            if (tied := ties.get(name, [name]))[0] == name or name in self.base.tensors:
                self._plan(name, tied, base_ties.get(name, []))
        self.updated = [name for name in self.tensors if name in self._updates]

    def read(self, name: str, rows: slice = ALL) -> Tensor:
        holder, stored = self._starts[name]
        if not self._is_computed(name):
            return holder.read(stored, rows)
        values = holder.read(stored).to(torch.float32, copy=True)
        if name in self._tokens:
            trained, ids = self._tokens[name]
            values[ids] = self._rows.read(trained).float()
        if name in self._updates:
            values.add_(self._changes.read(name), alpha=self._factor)
            update = self._lora.updates[self._changes.origins(name)[0]]
            if update.magnitudes:
                lengths = values.norm(dim=0 if update.in_out else 1, keepdim=True)
                values *= self.own.read(update.magnitudes).float().view_as(lengths) / lengths
        return cut(values, rows)

    @property
    def contradictions(self) -> Sequence[Contradiction]:
        return self.base.contradictions

    def blocks(self, name: str, output: int) -> Blocks | None:
        holder, stored = self._starts[name]
        return None if self._is_computed(name) else holder.blocks(stored, output)

    def rescaled(self, factor: float) -> "AdapterWeights":
        """The same adapter with every scale multiplied by `factor`."""
        other = copy.copy(self)
        other._factor, other.adapter = self._factor * factor, other
        return other

    def _is_computed(self, name: str) -> bool:
        return name in self._updates or name in self._tokens

    def _placed(self, part: Computed, skeleton: Any) -> Parameters:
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
        """In training, a table and head that the base ties share their values, and each adds its own update."""
        stored_in_base = [other for other in tied_in_base if other in self.base.tensors]
        if len(stored_in_base) > 1 and not torch.equal(*map(self.base.read, stored_in_base[:2])):
            tied = tied_in_base = [name]  # transformers leaves them apart
        copies = [other for other in {*tied, *tied_in_base} if is_own_copy(self._lora.config, other.rpartition(".")[0])]
        if len(tied) > 1 and (copies or self._changes.tensors.keys() & tied):
            raise self._lora.refusal(f"it changes one of {listing(tied)} by itself, and they cannot be untied here")
        shared = [name] if copies else [name, *tied, *tied_in_base]
        starts = [(self._whole, other) for other in shared] + [(self.base, other) for other in [name, *tied_in_base]]
        start = next(((holder, other) for holder, other in starts if other in holder.tensors), None)
        if start is None:
            return  # loading names what is missing
        self._starts[name], stored = start, start[0].tensors[start[1]]
        if update := self._changes.tensors.get(name):
            if update.shape != stored.shape:
                raise self._lora.refusal(f"its update to {name} is {list(update.shape)}, not {list(stored.shape)}")
            self._updates.add(name)
        if trained := next((other for other in shared if other in self._rows.tensors), None):
            self._tokens[name] = trained, self._token_ids(trained, stored)
        self.tensors[name] = replace(stored, format="float32", grid=None) if self._is_computed(name) else stored

    def _token_ids(self, name: str, table: Stored) -> Tensor:
        ids = self._lora.config.get("trainable_token_indices")
        if isinstance(ids, dict):
            layer = self._rows.origins(name)[0].removesuffix(".weight")
            ids = next((some for target, some in ids.items() if layer.endswith(target)), None)
        valid = isinstance(ids, list) and all(isinstance(row, int) and 0 <= row < table.shape[0] for row in ids)
        if not valid or self._rows.tensors[name].shape != (len(ids or []), *table.shape[1:]):
            raise self._lora.refusal(f"its trainable_token_indices do not fit {name}")
        return torch.tensor(ids)
