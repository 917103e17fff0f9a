"""A checkpoint's tensors under the names of the module's own parameters, by transformers' own rules."""

import copy
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from innerproduct.formats import transformers_compat as compat
from innerproduct.formats.container import Checkpoint
from innerproduct.formats.protocol import ALL, Blocks, Contradiction, Grid, Stored, Weights, cut
from innerproduct.formats.skeleton import skeleton_of, tied_names


@dataclass
class Recipe:
    """How stored tensors make one parameter, or several at once."""

    target: str
    converter: Any  # None where only the name changes
    patterns: dict[str, str] = field(default_factory=dict)  # for each stored tensor, the converter's name for its kind


def as_parameters(weights: Weights, checkpoint: Checkpoint) -> "Parameters":
    converted = isinstance(weights, Parameters) or bool(checkpoint.base)
    return Parameters(weights, skeleton_of(checkpoint), converted)


class Parameters(Weights):
    """`tensors` holds what the module has a place for, whatever its shape. A tied name is there only if stored."""

    def __init__(self, stored: Weights, skeleton: Any, converted: bool = False) -> None:
        """`converted` says that where all names are the module's already, so are the layouts."""
        self.stored, self.skeleton = stored, skeleton
        self.recipe, self.adapter = stored.recipe, stored.adapter
        self.expected = {name: tuple(tensor.shape) for name, tensor in skeleton.state_dict().items()}
        self.tensors: dict[str, Stored] = {}
        self.unused: dict[str, str] = {}  # the stored tensors without a place, by the names that the rules give them
        self.unjoined: dict[str, list[str]] = {}  # parameters whose stored parts do not fit together
        self._recipes: dict[str, Recipe] = {}
        converted = converted and self.stored.tensors.keys() <= self.expected.keys()
        transforms = [] if converted else compat.conversion_rules(skeleton)
        for recipe in self._sort_out(transforms):
            self._describe(recipe)
        self.transforms = [transform for transform in transforms if transform.was_used()]

    def read(self, name: str, rows: slice = ALL) -> Tensor:
        if (recipe := self._recipes[name]).converter is None:
            return self.stored.read(self.origins(name)[0], rows)
        return cut(self._make(recipe, self.stored.read)[name], rows)

    def blocks(self, name: str, output: int) -> Blocks | None:
        """In a stack of matrices, `output` counts on from one matrix to the next."""
        parts = self.origins(name)
        if self._recipes[name].converter is None:
            return self.stored.blocks(parts[0], output)
        if (placed := self._placed_rows(self._recipes[name], name, self.tensors[name].shape)) is None:
            return None
        row, part = divmod(int(placed.flatten()[output]), len(parts))
        return self.stored.blocks(parts[part], row)

    @property
    def contradictions(self) -> Sequence[Contradiction]:
        return self.stored.contradictions

    def origins(self, name: str) -> list[str]:
        """The stored tensors that this parameter is made of."""
        return list(self._recipes[name].patterns)

    @property
    def missing(self) -> list[str]:
        """Parameters that are stored under none of their names."""
        absent = [name for name, tied in tied_names(self.skeleton).items() if not self.tensors.keys() & tied]
        spared = compat.may_be_missing(self.skeleton)
        return sorted(name for name in absent if not any(re.search(pattern, name) for pattern in spared))

    @property
    def misshapen(self) -> list[str]:
        return sorted(name for name, stored in self.tensors.items() if stored.shape != self.expected[name])

    def missing_parts(self, name: str) -> list[str]:
        """Of a parameter that is joined from several stored tensors, such as experts, those that are not there."""
        found = self.unjoined.get(name) or (self.origins(name) if name in self.tensors else [])
        with suppress(Exception):  # not every rule can be undone
            parts = compat.as_stored(self.skeleton, self.transforms, {name: _blank(self.expected[name])})
            if parts.keys() & found:
                return [part for part in parts if part not in found]
        return []

    def _sort_out(self, transforms: list[Any]) -> list[Recipe]:
        renamings = [rule for rule in transforms if isinstance(rule, compat.Renaming)]
        converters = [rule for rule in transforms if isinstance(rule, compat.Converter)]
        by_pattern = {pattern: converter for converter in converters for pattern in converter.source_patterns}
        prefix, recipes = self.skeleton.base_model_prefix, dict[str, Recipe]()
        for name in sorted(self.stored.tensors, key=compat.natural_order):
            target, pattern = compat.rename(name, renamings, converters, prefix, self.expected)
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
                made = self._make(recipe, lambda name: _blank(parts[name].shape))
            except Exception:
                self.unjoined[recipe.target] = list(parts)
                return
            values = sum(tensor.numel() for tensor in made.values()) or 1
            formats = "+".join(sorted({part.format for part in parts.values()}))
            size = sum(part.size for part in parts.values())
            described = {
                name: Stored(shape, formats, round(size * math.prod(shape) / values), self._grid(recipe, name, shape))
                for name, shape in ((name, tuple(tensor.shape)) for name, tensor in made.items())
            }
        for name, stored in described.items():
            if name in self.expected:
                self.tensors[name], self._recipes[name] = stored, recipe

    def _grid(self, recipe: Recipe, name: str, shape: tuple[int, ...]) -> Grid | None:
        """One that holds for all the parts. Where the rule breaks up their tiles, the whole matrix is one."""
        parts = [self.stored.tensors[part] for part in recipe.patterns]
        if not (grids := [part.grid for part in parts if part.grid]):
            return None
        rows, columns = (math.lcm(*sides) for sides in zip(*(grid.tile for grid in grids), strict=True))
        if any(part.shape[-2] % rows for part in parts) or self._placed_rows(recipe, name, shape) is None:
            rows, columns = shape[-2:]
        bound, floor = max(grid.bound for grid in grids), max(grid.floor for grid in grids)
        widest = max(grids, key=lambda grid: (grid.compensated, grid.bound))
        return replace(widest, tile=(rows, columns), bound=bound, floor=floor)

    def _placed_rows(self, recipe: Recipe, name: str, shape: tuple[int, ...]) -> Tensor | None:
        """For each row of a parameter, its stored row * parts + its part. None unless the rule moves whole rows."""
        places = {part: place for place, part in enumerate(recipe.patterns)}

        def numbered_rows(part: str) -> Tensor:
            rows = self.stored.tensors[part].shape[:-1]
            return (torch.arange(math.prod(rows)) * len(places) + places[part]).view(*rows, 1)

        with suppress(RuntimeError):
            if (placed := self._make(recipe, numbered_rows)[name]).shape == (*shape[:-1], 1):
                return placed
        return None

    def _make(self, recipe: Recipe, read: Callable[[str], Tensor]) -> dict[str, Tensor]:
        if recipe.converter is None:
            return {recipe.target: read(next(iter(recipe.patterns)))}
        converter = copy.deepcopy(recipe.converter)
        for name, pattern in recipe.patterns.items():
            converter.add_tensor(recipe.target, name, pattern, read(name))
        made = converter.convert(recipe.target, model=self.skeleton, config=self.skeleton.config)
        return {name: value[0] if isinstance(value, list) else value for name, value in made.items()}


def _blank(shape: tuple[int, ...]) -> Tensor:
    return torch.empty(shape, device="meta")
