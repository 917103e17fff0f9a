"""python -m benchmarks.grids ORIGINAL QUANTISED...

How far a real quantiser moved the tiles of each stored type, beside the bound that a comparison holds them to.
"""

import sys
from collections import defaultdict

import torch
from torch import Tensor

from benchmarks.timing import heading, row
from innerproduct.formats.parameter_names import Parameters, as_parameters
from innerproduct.formats.protocol import Grid
from innerproduct.formats.registry import open_weights
from innerproduct.sources.typed import model_entry, resolve_typed


def parameters_of(typed: str) -> Parameters:
    [source] = resolve_typed(model_entry("model", typed))
    return as_parameters(open_weights(source), source)


def tile_errors(original: Tensor, quantised: Tensor, grid: Grid) -> Tensor:
    """For each tile, max|b − a| over the floor, as a share of max|a|."""
    error, largest = (
        torch.max_pool2d(values.abs().reshape(-1, *values.shape[-2:]), grid.tile, ceil_mode=True)
        for values in (quantised - original, original)
    )
    return ((error - grid.floor).clamp(min=0) / largest).nan_to_num(0).flatten()


def main(original: str, files: list[str]) -> None:
    reference = parameters_of(original)
    heading("Error in a tile", "File", "Type", "Tiles", "Median", "Usual", "Worst", "Bound")
    for file in files:
        weights, errors = parameters_of(file), defaultdict(list)
        for name, stored in weights.tensors.items():
            if grid := stored.grid:
                found = tile_errors(reference.read(name).float(), weights.read(name), grid)
                errors[stored.format, grid.usual, grid.bound].append(found)
        for (kind, usual, bound), parts in errors.items():
            tiles = torch.cat(parts)
            figures = (float(tiles.median()), usual, float(tiles.max()), bound)
            row(file, kind, f"{len(tiles):,}", *(f"{figure:.3f}" for figure in figures))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        raise SystemExit(__doc__)
    main(sys.argv[1], sys.argv[2:])
