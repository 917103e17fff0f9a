"""A checkpoint's tensors under the names of the module's own parameters, by transformers' own rules."""

import copy
import math
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers import core_model_loading as rules
from transformers.conversion_mapping import get_model_conversion_mapping

from innerproduct.formats.protocol import Blocks, Stored, Weights
from innerproduct.formats.skeleton import skeleton_of
from innerproduct.formats.wrappers import unwrapped
from innerproduct.sources.source import Source


@dataclass
class Recipe:
    """How stored tensors make one parameter, or several at once."""

    target: str
    converter: Any  # None where only the name changes
    patterns: dict[str, str] = field(default_factory=dict)  # for each stored tensor, the converter's name for its kind


def as_parameters(weights: Weights, source: Source) -> "Parameters":
    return Parameters(weights, skeleton_of(source), converted=isinstance(weights, Parameters) or bool(source.base))


class Parameters:
    """`tensors` holds what the module has a place for, whatever its shape. A tied name is there only if stored."""

    def __init__(self, stored: Weights, skeleton: Any, converted: bool = False) -> None:
        """`converted` says that where all names are the module's already, so are the layouts."""
        self.stored = unwrapped(stored)
        self.skeleton = skeleton
        self.expected = {name: tuple(tensor.shape) for name, tensor in skeleton.state_dict().items()}
        self.tensors: dict[str, Stored] = {}
        self.unused: dict[str, str] = {}  # the stored tensors without a place, by the names that the rules give them
        self.unjoined: dict[str, list[str]] = {}  # parameters whose stored parts do not fit together
        self._recipes: dict[str, Recipe] = {}
        converted = converted and self.stored.tensors.keys() <= self.expected.keys()
        transforms = [] if converted else get_model_conversion_mapping(skeleton)
        for recipe in self._sort_out(transforms):
            self._describe(recipe)
        self.transforms = [transform for transform in transforms if transform.was_used()]

    def read(self, name: str) -> Tensor:
        return self._make(self._recipes[name], self.stored.read)[name]

    def blocks(self, name: str, output: int) -> Blocks | None:
        """In a stack of matrices, `output` counts on from one matrix to the next."""
        parts = self.origins(name)
        if self._recipes[name].converter is None:
            return self.stored.blocks(parts[0], output)
        rows = {part: math.prod(self.stored.tensors[part].shape[:-1]) for part in parts}

        def numbered_rows(part: str) -> Tensor:
            numbers = torch.arange(rows[part]) * len(parts) + parts.index(part)
            return numbers.view(*self.stored.tensors[part].shape[:-1], 1)

        with suppress(RuntimeError):  # a rule that does not move whole rows
            placed = self._make(self._recipes[name], numbered_rows)[name]
            if placed.shape == (*self.tensors[name].shape[:-1], 1):
                row, part = divmod(int(placed.flatten()[output]), len(parts))
                return self.stored.blocks(parts[part], row)
        return None

    def origins(self, name: str) -> list[str]:
        """The stored tensors that this parameter is made of."""
        return list(self._recipes[name].patterns)

    @property
    def missing(self) -> list[str]:
        """Parameters that are stored under none of their names."""
        names = defaultdict(list)
        for name, parameter in self.skeleton.named_parameters(remove_duplicate=False):
            names[id(parameter)].append(name)
        spared = self.skeleton._keys_to_ignore_on_load_missing or []
        absent = [tied for tied in names.values() if not any(name in self.tensors for name in tied)]
        return sorted(name for tied in absent for name in tied if not any(re.search(one, name) for one in spared))

    @property
    def misshapen(self) -> list[str]:
        return sorted(name for name, stored in self.tensors.items() if stored.shape != self.expected[name])

    def missing_parts(self, name: str) -> list[str]:
        """Of a parameter that is joined from several stored tensors, such as experts, those that are not there."""
        skeleton = copy.copy(self.skeleton)
        skeleton._weight_conversions = self.transforms
        found = self.unjoined.get(name) or (self.origins(name) if name in self.tensors else [])
        with suppress(Exception):  # not every rule can be undone
            parts = rules.revert_weight_conversion(skeleton, {name: torch.empty(self.expected[name], device="meta")})
            if parts.keys() & found:
                return [part for part in parts if part not in found]
        return []

    def _sort_out(self, transforms: list[Any]) -> list[Recipe]:
        renamings = [one for one in transforms if isinstance(one, rules.WeightRenaming)]
        converters = [one for one in transforms if isinstance(one, rules.WeightConverter)]
        by_pattern = {pattern: converter for converter in converters for pattern in converter.source_patterns}
        prefix, recipes = self.skeleton.base_model_prefix, dict[str, Recipe]()
        for name in sorted(self.stored.tensors, key=rules.dot_natural_key):
            target, pattern = rules.rename_source_key(name, renamings, converters, prefix, self.expected)
            if target not in self.expected and name in self.expected:
                target, pattern = name, None
            if target not in self.expected:
                self.unused[name] = target
            elif target in recipes and (pattern is None or recipes[target].converter is None):
                self.unused[name] = name  # a second tensor for the same place
            else:
                recipes.setdefault(target, Recipe(target, by_pattern.get(pattern))).patterns[name] = pattern or name
        return list(recipes.values())

    def _describe(self, recipe: Recipe) -> None:
        parts = {name: self.stored.tensors[name] for name in recipe.patterns}
        if recipe.converter is None:
            described = {recipe.target: next(iter(parts.values()))}
        else:
            try:
                made = self._make(recipe, lambda name: torch.empty(parts[name].shape, device="meta"))
            except Exception:
                self.unjoined[recipe.target] = list(parts)
                return
            values = sum(tensor.numel() for tensor in made.values()) or 1
            described = {name: _joined(list(parts.values()), one, one.numel() / values) for name, one in made.items()}
        for name, stored in described.items():
            if name in self.expected:
                self.tensors[name], self._recipes[name] = stored, recipe

    def _make(self, recipe: Recipe, read: Callable[[str], Tensor]) -> dict[str, Tensor]:
        if recipe.converter is None:
            return {recipe.target: read(next(iter(recipe.patterns)))}
        converter = copy.deepcopy(recipe.converter)
        for name, pattern in recipe.patterns.items():
            converter.add_tensor(recipe.target, name, pattern, read(name))
        made = converter.convert(recipe.target, model=self.skeleton, config=self.skeleton.config)
        return {name: one[0] if isinstance(one, list) else one for name, one in made.items()}


def _joined(parts: list[Stored], made: Tensor, share: float) -> Stored:
    formats = "+".join(sorted({part.format for part in parts}))
    bits = min((part.bits for part in parts if part.bits is not None), default=None)
    return Stored(tuple(made.shape), formats, round(share * sum(part.size for part in parts)), bits)
